//! Owners as processes, and `federated_knn` against them.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Output;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Float64Array, Int64Array, RecordBatch, StructArray};
use arrow::datatypes::{DataType, Field, Schema};
use tempfile::TempDir;

use crate::command::{failure, pknn, stdout_of, success};
use crate::fixtures::{error_of, run, session, write_parquet};
use crate::workers::{WorkerProcess, signal};

const NAMES: [&str; 3] = ["a", "b", "c"];
/// With a place that is not usable, and many that are equal.
const ROWS: &str = "(SELECT id, CASE WHEN id > 0 THEN round(x0 / 20) END AS x, round(x1 / 20) AS y,
    CASE WHEN id % 5 > 0 THEN 'né ' || id END AS note, id * 7 AS secret FROM random_points(3000, 2))";

struct Trial {
    folder: TempDir,
    owners: Vec<WorkerProcess>,
}

impl Trial {
    fn empty() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), owners: Vec::new() }
    }

    /// Has each owner's rows, and nothing else yet.
    fn new() -> Self {
        let trial = Self::empty();
        for (at, name) in NAMES.iter().enumerate() {
            let copy =
                format!("COPY (SELECT * FROM {ROWS} WHERE id % 3 = {at}) TO '{name}.parquet'");
            success(trial.run(&["-c", &copy]));
        }
        trial
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn run(&self, args: &[&str]) -> Output {
        pknn(args).current_dir(&self.folder).output().unwrap()
    }

    fn init(&self, names: &[&str], flags: &[&str]) -> Output {
        self.init_on("x,y", "id,note", names, flags)
    }

    fn init_on(&self, features: &str, share: &str, names: &[&str], flags: &[&str]) -> Output {
        let owners = names.iter().map(|name| format!("--owner={name},127.0.0.1:0,{name}.parquet"));
        let mut command =
            pknn(&["federation", "init", ".", "--features", features, "--share", share]);
        command.args(owners).args(flags).current_dir(&self.folder).output().unwrap()
    }

    fn edit(&self, name: &str, old: &str, new: &str) {
        let text = fs::read_to_string(self.path(name)).unwrap();
        assert!(text.contains(old), "{name} lacks {old}");
        fs::write(self.path(name), text.replacen(old, new, 1)).unwrap();
    }

    fn start(mut self) -> Self {
        for name in NAMES {
            let mut command = pknn(&["owner", "--config"]);
            let owner = WorkerProcess::spawn(command.arg(self.path(name).join("owner.toml")));
            self.edit("federation.toml", "127.0.0.1:0", &owner.url);
            self.owners.push(owner);
        }
        self
    }

    fn started(flags: &[&str]) -> Self {
        let trial = Self::new();
        success(trial.init(&NAMES, flags));
        trial.start()
    }

    fn call(&self, arguments: &str) -> String {
        format!("federated_knn('{}', {arguments})", self.path("federation.toml").display())
    }

    async fn agrees_with_the_join(&self, metric: &str) {
        let ctx = session(2, 8192);
        let queries = (0..12).map(async |at| {
            let (x, y, k) = (4 * at, 50 - 3 * at, 1 + 9 * at);
            let call = self.call(&format!("[{x}, {y}], {k}, method => 'exact'"));
            let join = format!(
                "pknn_join((SELECT {x} AS x, {y} AS y), {ROWS}, {k}, features => ['x', 'y'], metric => '{metric}')"
            );
            let whole = format!(
                "SELECT rank, distance FROM {call} f JOIN {ROWS} r ON f.id = r.id AND (f.note IS NOT DISTINCT FROM r.note)
                 AND distance = distance([r.x, r.y], [{x}, {y}], '{metric}')"
            );
            let expected = run(&ctx, &format!("SELECT rank, distance FROM {join}")).await.numbers();
            assert_eq!(run(&ctx, &whole).await.numbers(), expected);
            let approximate = self.call(&format!("[{x}, {y}], {k}, method => 'approximate'"));
            let count = run(&ctx, &format!("SELECT count(DISTINCT id) FROM {approximate}")).await;
            assert_eq!(count.numbers(), [[Some(f64::from(k))]]);
        });
        futures::future::join_all(queries).await;
    }
}

#[tokio::test]
async fn concurrent_exact_queries_equal_the_join_on_the_union() {
    for metric in ["euclidean", "haversine"] {
        let trial = Trial::started(&["--metric", metric]);
        trial.agrees_with_the_join(metric).await;
        trial.owners[1]
            .log
            .wait_for("'querier' asks for [\"id\", \"note\"] of 10 rows near [4.0, 47.0]");
    }
}

#[tokio::test]
async fn files_of_version_1_still_serve() {
    serve_the_sample("v1").await;
}

#[tokio::test]
async fn files_of_version_2_still_serve() {
    serve_the_sample("v2").await;
}

async fn serve_the_sample(version: &str) {
    let (trial, sample) =
        (Trial::new(), Path::new("tests/stored").join(version).join("federation"));
    let files =
        NAMES.iter().flat_map(|name| [format!("{name}/owner.toml"), format!("{name}/key.pem")]);
    for file in files.chain(["federation.toml".into(), "key.pem".into()]) {
        fs::create_dir_all(trial.path(&file).parent().unwrap()).unwrap();
        fs::copy(sample.join(&file), trial.path(&file)).unwrap();
    }
    trial.start().agrees_with_the_join("euclidean").await;
}

#[tokio::test]
async fn an_owner_decides_what_it_gives_and_may_make_its_own_key() {
    let trial = Trial::new();
    success(trial.run(&["federation", "keygen", "b"]));
    success(trial.init(&NAMES, &["--certificate", "b=b/certificate.pem"]));
    for file in ["key.pem", "federation.toml", "a/key.pem", "b/key.pem", "b/owner.toml"] {
        assert_eq!(fs::metadata(trial.path(file)).unwrap().permissions().mode() & 0o777, 0o600);
    }
    trial.edit("b/owner.toml", "max_k = 1024", "max_k = 3");
    trial.edit("b/owner.toml", ", \"note\"", "");
    trial.edit("b/owner.toml", ", \"exact\"", "");
    let (trial, ctx) = (trial.start(), session(1, 8192));
    for (arguments, expected) in [
        ("[0, 0], 4, rounds => 2", "owner 'b' refuses: k is 4, and its max_k is 3"),
        ("[0, 0, 0], 1, exponent => 2", "one number for each of"),
        ("[0, 0], 1", "method => 'exact' returns the true k nearest rows, but reveals"),
        (
            "[0, 0], 1, method => 'exact'",
            "owner 'b' refuses: its methods allow only method => 'approximate'",
        ),
        ("[0, NULL], 1", "point cannot be"),
        ("[0, 0], 1, method => 'exact', rounds => 2", "takes no rounds"),
    ] {
        let error = error_of(&ctx, &format!("SELECT * FROM {}", trial.call(arguments))).await;
        assert!(error.contains(expected), "{error}");
    }
    let output = trial.run(&[
        "--format",
        "csv",
        "-c",
        &format!("SELECT * FROM {}", trial.call("[0, 0], 3, exponent => 2")),
    ]);
    assert!(String::from_utf8_lossy(&output.stderr).contains("owner 'b' does not share it"));
    assert!(success(output).starts_with("id,rank,distance\n"));
}

#[test]
fn a_frozen_or_dead_owner_fails_the_query_by_name() {
    let mut trial = Trial::started(&[]);
    let sql = format!("SELECT * FROM {}", trial.call("[0, 0], 3, method => 'exact'"));
    trial.edit("federation.toml", "timeout_seconds = 10.0", "timeout_seconds = 3");
    signal(&trial.owners[2].process, "STOP");
    let error = failure(trial.run(&["-c", &sql]));
    assert!(error.contains("owner 'c'") && error.contains("not answered within 3s"), "{error}");
    signal(&trial.owners[2].process, "CONT");
    success(trial.run(&["-c", &sql]));
    drop(trial.owners.remove(1));
    let error = failure(trial.run(&["-c", &sql]));
    assert!(error.contains("owner 'b'") && error.contains("cannot be reached"), "{error}");
}

#[test]
fn a_wrong_setup_is_refused_and_leaves_no_file() {
    let trial = Trial::new();
    for (names, flags, expected) in [
        (&["a", "b"][..], &[][..], "fewer than three owners"),
        (&["a", "b", "A"], &[], "two owners are named"),
        (&["a", "b", "../c"], &[], "cannot be named"),
        (&NAMES, &["--share", "rank"], "two columns named 'rank'"),
        (&NAMES, &["--certificate", "a=Cargo.toml"], "cannot use Cargo.toml"),
    ] {
        let error = failure(trial.init(names, flags));
        assert!(error.contains(expected) && !trial.path("key.pem").exists(), "{error}");
    }
    success(trial.init(&["a", "b"], &["--allow-fewer-than-three-owners"]));
    assert!(failure(trial.init(&NAMES, &[])).contains("exists"));
    for (old, new, expected) in [
        ("three_owners = true", "three_owners = false", "fewer than three owners"),
        ("format_version = 2", "format_version = 3", "reads up to 2"),
        ("[\"approximate\", \"exact\"]", "[]", "must not be empty"),
        ("max_k = ", "maxk = ", "unknown field `maxk`"),
        ("row_bytes = 256", "row_bytes = 16", "row_bytes is 16"),
        ("\"note\"", "\"notes\"", "cannot share 'notes'"),
        ("\"key.pem\"", "\"../key.pem\"", "not the key of this party's certificate"),
    ] {
        trial.edit("a/owner.toml", old, new);
        let error = failure(trial.run(&["--quiet", "owner", "--config", "a/owner.toml"]));
        assert!(error.contains(expected), "{error}");
        trial.edit("a/owner.toml", new, old);
    }
}

/// Points of GeoArrow's layout, whose one row is at (1, 2).
fn write_point(path: &Path, crs: &str) {
    let axes = [("x", 1.0), ("y", 2.0)]
        .map(|(name, value)| (name, Arc::new(Float64Array::from(vec![value])) as ArrayRef));
    let points = StructArray::try_from(axes.to_vec()).unwrap();
    let field = Field::new("place", points.data_type().clone(), true);
    let field =
        pknn_udfs::geometry::mark_geometry(field, "point", format!(r#"{{"crs": "{crs}"}}"#));
    let schema = Schema::new(vec![field, Field::new("id", DataType::Int64, false)]);
    let columns = vec![Arc::new(points) as ArrayRef, Arc::new(Int64Array::from(vec![1]))];
    write_parquet(path, &RecordBatch::try_new(Arc::new(schema), columns).unwrap(), 1);
}

#[test]
fn an_integer_beside_another_owner_s_float_keeps_its_digits_or_fails() {
    let trial = Trial::empty();
    for (x, (name, id)) in NAMES.iter().zip(["1::REAL", "16777217", "9007199254740993"]).enumerate()
    {
        let copy = format!("COPY (SELECT {id} AS id, {x} AS x, 0 AS y) TO '{name}.parquet'");
        success(trial.run(&["-c", &copy]));
    }
    success(trial.init_on("x,y", "id", &NAMES, &[]));
    let trial = trial.start();
    let ask = |k: usize| {
        let call = trial.call(&format!("[0, 0], {k}, method => 'exact'"));
        trial.run(&["--format", "csv", "-c", &format!("SELECT id FROM {call} ORDER BY id")])
    };
    assert_eq!(success(ask(2)), "id\n1.0\n16777217.0\n");
    assert!(failure(ask(3)).contains("'id' is an integer at one owner"));
}

#[test]
fn owners_in_different_systems_are_named() {
    let trial = Trial::empty();
    for (name, crs) in NAMES.iter().zip(["EPSG:32631", "EPSG:32631", "EPSG:32632"]) {
        write_point(&trial.path(&format!("{name}.parquet")), crs);
    }
    success(trial.init_on("place", "id", &NAMES, &[]));
    let trial = trial.start();
    let sql = format!("SELECT * FROM {}", trial.call("[0, 0], 1, method => 'exact'"));
    let error = failure(trial.run(&["-c", &sql]));
    assert!(["'a'", "32631", "'c'", "32632"].iter().all(|it| error.contains(it)), "{error}");
}

#[test]
fn degrees_take_haversine_and_ambiguous_features_ask() {
    let init = |features: &str, systems: &[&str]| {
        let trial = Trial::empty();
        for (name, crs) in NAMES.iter().zip(systems) {
            write_point(&trial.path(&format!("{name}.parquet")), crs);
        }
        let output = trial.init_on(features, "id", &NAMES, &[]);
        fs::read_to_string(trial.path("federation.toml")).unwrap_or_else(|_| failure(output))
    };
    let (flat, round, asks) = ("\"euclidean\"", "\"haversine\"", "Pass --metric haversine");
    for (features, systems, expected) in [
        ("x,y", &[][..], flat),
        ("place", &["EPSG:32631"], flat),
        ("place", &[], asks),
        ("lon,lat", &[], round),
        ("place", &["OGC:CRS84", "EPSG:4326"], round),
        ("place", &["EPSG:4326", "EPSG:32631"], asks),
        ("place", &["EPSG:3857"], asks),
        ("lon,lat,age", &[], asks),
    ] {
        let found = init(features, systems);
        assert!(found.contains(expected), "{features} in {systems:?}: {found}");
    }
}

#[tokio::test]
async fn degrees_in_a_point_keep_the_order_of_the_features() {
    let trial = Trial::empty();
    for (name, row) in NAMES.iter().zip(["0,80,100", "1,80,104", "2,82,100"]) {
        fs::write(trial.path(&format!("{name}.csv")), format!("id,lat,lon\n{row}\n")).unwrap();
        success(
            trial.run(&["-c", &format!("COPY (SELECT * FROM '{name}.csv') TO '{name}.parquet'")]),
        );
    }
    success(trial.init_on("lat,lon", "id", &NAMES, &[]));
    let trial = trial.start();
    let call = trial.call("[80, 100], 2, method => 'exact'");
    let found = run(&session(1, 8192), &format!("SELECT id, round(distance, 1) FROM {call}")).await;
    assert_eq!(found.numbers(), [[Some(0.0), Some(0.0)], [Some(1.0), Some(77_220.1)]]);
}

/// `init` opens no socket.
#[test]
fn beyond_loopback_init_makes_no_owner_s_key() {
    let folder = tempfile::tempdir().unwrap();
    let run =
        |line: &str| pknn(&Vec::from_iter(line.split(' '))).current_dir(&folder).output().unwrap();
    let init = |to: &str, address: &str, more: &str| {
        run(&format!(
            "federation init {to} --features=x,y --share=id --owner=a,localhost:1,a.csv --owner=b,[::1]:1,b.csv --owner=c,{address},c.csv{more}"
        ))
    };
    success(init("trial", "127.0.0.2:1", ""));
    for name in NAMES {
        success(run(&format!("federation keygen {name}")));
    }
    let own = NAMES.map(|name| format!(" --certificate={name}={name}/certificate.pem"));
    for address in ["c.invalid:1", "0.0.0.0:1", "192.0.2.1:1"] {
        let error = failure(init("real", address, &own[2]));
        assert!(error.ends_with("pass --certificate a=a.pem --certificate b=b.pem\n"), "{error}");
    }
    let foreign = rcgen::generate_simple_self_signed(["a.invalid".to_owned()]).unwrap();
    fs::write(folder.path().join("foreign.pem"), foreign.cert.pem()).unwrap();
    let error = failure(init("real", "127.0.0.1:1", " --certificate=a=foreign.pem"));
    assert!(error.contains("pknn federation keygen") && !folder.path().join("real").exists());

    success(init("real", "c.invalid:1", &own.concat()));
    let keys = crate::copy::file_names(&folder.path().join("real"));
    assert_eq!(keys.iter().filter(|name| name.ends_with("key.pem")).count(), 1, "{keys:?}");
}

#[test]
fn the_manual_s_walk_through_runs() {
    let (page, folder) =
        (fs::read_to_string("docs/federation.md").unwrap(), tempfile::tempdir().unwrap());
    std::os::unix::fs::symlink(fs::canonicalize("data").unwrap(), folder.path().join("data"))
        .unwrap();
    let blocks: Vec<_> =
        page.split("```sh").skip(1).map(|it| it.split("```").next().unwrap()).collect();
    let wait = "for _ in $(seq 600); do [ $(grep -c listening log) = 3 ] && break; sleep 0.1; done";
    let mut script = format!("exec 2>log; {}\n{wait}\n{}", blocks[0], blocks[1]);
    let free = [(); 3].map(|()| std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    for (port, listener) in (7201..).zip(free) {
        script = script
            .replace(&format!("127.0.0.1:{port}"), &listener.local_addr().unwrap().to_string());
    }
    let programs = Path::new(env!("CARGO_BIN_EXE_pknn")).parent().unwrap().display();
    let path = format!("{programs}:{}", std::env::var("PATH").unwrap());
    let mut bash = std::process::Command::new("bash");
    let output = success(
        bash.args(["-c", &script]).env("PATH", path).current_dir(&folder).output().unwrap(),
    );
    let nearest = "SELECT id FROM 'data/points.parquet' ORDER BY distance([lon, lat], [10.75, 59.91], 'haversine') LIMIT 1";
    let nearest = stdout_of(&["--format", "csv", "-c", nearest]);
    let log = fs::read_to_string(folder.path().join("log")).unwrap();
    assert!(
        output.contains(nearest.lines().last().unwrap()) && output.contains("| 5 "),
        "{output}{log}"
    );
}
