//! How much memory this process may use: the machine's, or less under a control group.

use std::fs::read_to_string;
use std::path::{Path, PathBuf};

/// None if the system does not say.
pub(super) fn allowed_bytes() -> Option<u64> {
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    let machine = Some(system.total_memory()).filter(|&bytes| bytes > 0);
    // sysinfo reads only the root group, which is the process's own in a container, but not under
    // systemd or Slurm.
    let read = |name| read_to_string(Path::new("/proc/self").join(name)).unwrap_or_default();
    machine.into_iter().chain(group_limit(&read("cgroup"), &read("mountinfo"))).min()
}

/// The least limit on the process's groups and their ancestors. See cgroups(7).
fn group_limit(memberships: &str, mounts: &str) -> Option<u64> {
    let mounts: Vec<_> = mounts.lines().filter_map(Mount::parse).collect();
    let mut limits = Vec::new();
    for membership in memberships.lines() {
        let [_, controllers, group] = membership.splitn(3, ':').collect::<Vec<_>>()[..] else {
            continue;
        };
        let version = match controllers {
            "" => Version::Two,
            _ if has_memory(controllers) => Version::One,
            _ => continue,
        };
        for mount in mounts.iter().filter(|mount| mount.version == version) {
            // A container may see its own group as the top, under a name that it cannot follow.
            let below = Path::new(group).strip_prefix(&mount.root).unwrap_or(Path::new(""));
            limits.extend(below.ancestors().filter_map(|it| version.limit(&mount.at.join(it))));
        }
    }
    limits.into_iter().min()
}

fn has_memory(controllers: &str) -> bool {
    controllers.split(',').any(|name| name == "memory")
}

#[derive(Clone, Copy, PartialEq)]
enum Version {
    One,
    Two,
}

impl Version {
    fn limit(self, group: &Path) -> Option<u64> {
        // Each file, and what precedes the number on its line.
        let sources = match self {
            // The second includes the ancestors that a container hides.
            Self::One => {
                [("memory.limit_in_bytes", ""), ("memory.stat", "hierarchical_memory_limit ")]
            }
            // Above the second, a process is slowed to a crawl.
            Self::Two => [("memory.max", ""), ("memory.high", "")],
        };
        let limits = sources.into_iter().filter_map(|(file, key)| {
            let text = read_to_string(group.join(file)).ok()?;
            text.lines().find_map(|line| line.strip_prefix(key)?.parse().ok())
        });
        limits.min()
    }
}

/// Shows the groups from `root` down in the folder `at`.
struct Mount {
    version: Version,
    root: PathBuf,
    at: PathBuf,
}

impl Mount {
    /// A line of `mountinfo`. See proc(5).
    fn parse(line: &str) -> Option<Self> {
        let (place, kind) = line.split_once(" - ")?;
        let version = match kind.split(' ').collect::<Vec<_>>()[..] {
            ["cgroup2", ..] => Version::Two,
            ["cgroup", _, options] if has_memory(options) => Version::One,
            _ => return None,
        };
        let mut paths =
            place.split(' ').skip(3).map(|it| it.replace(r"\040", " ").replace(r"\134", r"\"));
        Some(Self { version, root: paths.next()?.into(), at: paths.next()?.into() })
    }
}

#[cfg(test)]
mod tests {
    use super::group_limit;

    const V1: &str = "cgroup cgroup rw,memory";
    const V2: &str = "cgroup2 cgroup2 rw,nsdelegate";

    fn limit(memberships: &str, kind: &str, root: &str, files: &[(&str, &str)]) -> Option<u64> {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = folder.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, format!("{text}\n")).unwrap();
        }
        let at = folder.path().display();
        let mounts = format!(
            "21 1 8:1 / / rw - ext4 /dev/sda1 rw\n30 21 0:26 {root} {at} rw shared:4 - {kind}\n"
        );
        group_limit(memberships, &mounts)
    }

    #[test]
    fn version_2_takes_the_least_of_the_group_and_its_ancestors() {
        let of = |files| limit("0::/user.slice/job:1.scope\n", V2, "/", files);
        let (own, parent) = ("user.slice/job:1.scope/memory.max", "user.slice/memory.max");
        let (unlimited, inner) = ([(own, "max"), ("other/memory.max", "1")], [(own, "500")]);
        let (outer, high) = ([(own, "500"), (parent, "300")], [("user.slice/memory.high", "200")]);
        assert_eq!(of(&unlimited), None);
        assert_eq!([of(&inner), of(&outer), of(&high)], [Some(500), Some(300), Some(200)]);
    }

    #[test]
    fn version_1_follows_the_memory_controller() {
        let files = [
            ("slurm/job/step/memory.limit_in_bytes", "9223372036854771712"),
            ("slurm/job/memory.limit_in_bytes", "700"),
            ("other/memory.limit_in_bytes", "1"),
        ];
        let memberships = "5:cpu,cpuacct:/other\n4:memory:/slurm/job/step\n0::/other\n";
        assert_eq!(limit(memberships, V1, "/", &files), Some(700));
    }

    #[test]
    fn a_container_sees_its_group_as_the_top() {
        let files = [
            ("memory.limit_in_bytes", "900"),
            ("memory.stat", "cache 5\nhierarchical_memory_limit 800"),
            ("job/memory.limit_in_bytes", "400"),
        ];
        assert_eq!(limit("4:memory:/docker/a\n", V1, "/docker/a", &files), Some(800));
        assert_eq!(limit("4:memory:/docker/a/job\n", V1, "/docker/a", &files), Some(400));
        assert_eq!(limit("0::/\n", V2, "/", &[("memory.max", "600")]), Some(600));
    }
}
