//! `--plot`, read back from its SVG.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::command::{pknn, success};

struct Picture(String);

impl Picture {
    fn of(sql: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        success(pknn(&["--plot", "a.svg", "-c", sql]).current_dir(&folder).output().unwrap());
        Self(fs::read_to_string(folder.path().join("a.svg")).unwrap())
    }

    fn says(&self, text: &str) -> bool {
        self.0.lines().any(|line| line == text)
    }

    /// Each mark's pixel column and colour, from left to right. The legend's samples are larger.
    fn marks(&self) -> Vec<(i32, &str)> {
        let marks = self.0.lines().filter(|it| it.starts_with("<circle") && it.contains("r=\"3\""));
        let mut marks = Vec::from_iter(marks.map(|line| {
            let value = |key| line.split_once(key).unwrap().1.split('"').nth(1).unwrap();
            (value(" cx=").parse().unwrap(), value(" fill="))
        }));
        marks.sort();
        marks
    }
}

#[test]
fn a_join_is_drawn_at_each_row_s_own_place() {
    for [x, y] in [["lon", "lat"], ["east", "north"]] {
        let rows = format!("(SELECT id, id AS {x}, id * id AS {y} FROM random_points(9, 1))");
        let picture =
            Picture::of(&format!("SELECT * FROM pknn({rows}, 1, keep => ['{x}', '{y}'])"));
        assert!(picture.says(x) && picture.says(y) && !picture.0.contains("neighbor"));
    }
    let trips = "SELECT 1 AS pickup_lon, 2 AS dropoff_lon, 3 AS dropoff_lat, 4 AS pickup_lat";
    let picture = Picture::of(trips);
    assert!(picture.says("pickup_lon") && picture.says("pickup_lat"));
}

#[test]
fn each_group_s_cluster_has_a_colour() {
    // Three groups of two clusters of two rows.
    let rows = "(SELECT id, id / 4 AS g, id / 2 * 100 + id % 2 * 9.0 AS x, 0.0 AS y FROM random_points(12, 1))";
    let fit = format!("({rows}, 2, partition_by => 'g', features => ['x', 'y'])");
    for sql in [
        format!("SELECT * FROM kmeans{fit}"),
        format!("SELECT * FROM kmeans({rows}, model => kmeans_fit{fit})"),
        format!("SELECT x, y, cluster_id FROM kmeans{fit} k WHERE x >= 0 ORDER BY x LIMIT 99"),
        format!(
            "SELECT * FROM dbscan({rows}, 10, min_samples => 2, partition_by => 'G', prefix => 'd_')"
        ),
        format!("CREATE TABLE k AS SELECT * FROM kmeans{fit}; SELECT * FROM k"),
    ] {
        let picture = Picture::of(&sql);
        let colours = Vec::from_iter(picture.marks().into_iter().map(|(_, colour)| colour));
        assert!(colours.len() == 12 && colours.chunks(2).all(|pair| pair[0] == pair[1]), "{sql}");
        assert_eq!(BTreeSet::from_iter(colours).len(), 6, "{sql}");
        assert!(picture.says("2, 1 (2)") && picture.says("x"), "{sql}");
    }
}

#[test]
fn rows_across_the_date_line_are_one_piece() {
    // Evenly spaced on the globe, they must be so in the picture.
    for (name, values) in [
        ("lon", "170, 175, 180, -175, -170"),
        ("lon", "350, 355, 0, 5, 10"),
        ("lon", "-170, -136, -102, -68, -34, 0, 34, 68, 102, 136, 170"),
        ("x", "-170, -160, -150, -140, -130"),
    ] {
        let picture = Picture::of(&format!("SELECT unnest([{values}]) AS {name}, 0 AS lat"));
        let marks = picture.marks();
        let steps = Vec::from_iter(marks.windows(2).map(|pair| pair[1].0 - pair[0].0));
        assert!(steps.len() >= 4 && steps.iter().all(|it| (it - steps[0]).abs() <= 1), "{values}");
    }
    let pacific = Picture::of("SELECT unnest([170, -170]) AS lon, 0 AS lat");
    assert!(pacific.says("174") && pacific.says("-174") && !pacific.says("186"));
    assert!(Picture::of("SELECT unnest([170, -170]) AS x, 1000 AS y").says("0"));
}

#[test]
fn a_private_picture_behind_a_link_stays_so() {
    let folder = tempfile::tempdir().unwrap();
    let (old, link) = (folder.path().join("old.svg"), folder.path().join("link.svg"));
    fs::write(&old, "").unwrap();
    fs::set_permissions(&old, fs::Permissions::from_mode(0o600)).unwrap();
    symlink(&old, &link).unwrap();
    success(pknn(&["--plot", link.to_str().unwrap(), "-c", "SELECT 1, 2"]).output().unwrap());
    let drawn = fs::metadata(&old).unwrap();
    assert!(link.is_symlink() && drawn.len() > 0 && drawn.permissions().mode() & 0o777 == 0o600);
}

#[test]
fn an_order_is_drawn_as_bars_and_a_tree_as_an_icicle() {
    let rows = "(SELECT value AS id, value % 2 AS g, value / 20 * 1000.0 + value * value % 23 AS x FROM range(60))";
    let bars = |picture: &Picture| {
        picture.0.lines().filter(|it| it.starts_with("<rect") && !it.contains("#FFFFFF")).count()
    };
    let order = Picture::of(&format!(
        "SELECT position, reachability FROM optics({rows}, partition_by => 'g')"
    ));
    assert!(order.says("reachability") && bars(&order) == 60);
    // The root, two sets of rows that part from the third, and the three.
    let tree = Picture::of(&format!(
        "SELECT * FROM hdbscan_tree({rows}, 15, min_samples => 2, features => 'x')"
    ));
    assert!(tree.says("distance") && (4..=5).contains(&bars(&tree)));
}

#[test]
fn shapes_are_drawn_with_the_pairs_that_lead_to_them() {
    let base = "(SELECT st_geomfromtext(column1) AS geometry FROM (VALUES ('POLYGON((0 0,4 0,4 4,0 0))'), ('LINESTRING(9 0,9 9)')))";
    let count = |picture: &Picture, element: &str, colour: &str| {
        picture.0.lines().filter(|it| it.starts_with(element) && it.contains(colour)).count()
    };
    let shapes = Picture::of(&format!("SELECT * FROM {base}"));
    assert_eq!((count(&shapes, "<polygon", ""), shapes.marks().len()), (1, 0));
    let places = "(SELECT st_point(value + 5, 2) AS geometry FROM range(3))";
    let pairs = Picture::of(&format!(
        "SELECT * FROM pknn_join({places}, {base}, 1, keep => 'geometry', nearest_point => true)"
    ));
    assert_eq!((count(&pairs, "<polyline", "#DC7828"), pairs.marks().len()), (3, 3));
}
