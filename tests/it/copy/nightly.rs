//! The nightly recipe, through the command.

use std::fs;
use std::path::Path;

use super::{file_names, ids_by_folder};
use crate::command::{pknn, success};

#[test]
fn one_day_runs_again_without_doubling_or_touching_the_others() {
    let folder = tempfile::tempdir().unwrap();
    let recipe = Path::new("sql/nightly_places.sql").canonicalize().unwrap();
    let run = |args: &[&str]| {
        let output = pknn(&[&["--format", "csv"], args].concat()).current_dir(&folder).output();
        let output = output.unwrap();
        assert!(!String::from_utf8_lossy(&output.stderr).contains("warning"), "{output:?}");
        success(output)
    };
    let night =
        |day| run(&["--set", &format!("DAY=2026-02-0{day}"), "-f", recipe.to_str().unwrap()]);
    // A tenth of the places keeps it quick.
    let sample = format!(
        "COPY (SELECT * FROM 'data/points.parquet' WHERE id % 10 = 0) TO '{}/data/points.parquet'",
        folder.path().display()
    );
    success(pknn(&["-c", &sample]).output().unwrap());
    let text = fs::read_to_string(&recipe).unwrap();
    run(&[
        "-c",
        text.lines()
            .find_map(|line| line.strip_prefix("--   COPY"))
            .map(|it| format!("COPY{it}"))
            .unwrap()
            .as_str(),
    ]);

    let (places, nearest) = (folder.path().join("places"), folder.path().join("nearest"));
    let others = || {
        let files = [1, 3].map(|day| fs::read_dir(nearest.join(format!("day=2026-02-0{day}"))));
        let files = files.into_iter().flat_map(Result::unwrap).map(|file| file.unwrap().path());
        files
            .map(|path| (fs::read(&path).unwrap(), path))
            .collect::<std::collections::BTreeSet<_>>()
    };
    let check = || {
        let (places, nearest) = (ids_by_folder(&places), ids_by_folder(&nearest));
        assert_eq!(nearest.len(), 3);
        for (day, ids) in nearest {
            let thrice = places.get(&day).into_iter().flatten().flat_map(|&id| [id; 3]);
            assert!(ids.into_iter().eq(thrice), "{day}");
        }
    };
    for day in 1..=3 {
        night(day);
    }
    let before = others();
    night(2);
    check();

    // Against the spherical law of cosines, over every pair of the day.
    let wrong = "WITH p AS (SELECT id, radians(lon) AS x, radians(lat) AS y FROM 'places/day=2026-02-02/'),
        brute AS (SELECT a.id, 6371008.8 * acos(max(sin(a.y) * sin(b.y) + cos(a.y) * cos(b.y) * cos(a.x - b.x))) AS metres
            FROM p a, p b WHERE a.id <> b.id AND a.id % 9 = 0 GROUP BY a.id)
        SELECT count(*) > 50 AND max(abs(metres - distance)) < 1 AS agrees
        FROM brute JOIN 'nearest/' USING (id) WHERE rank = 1";
    assert_eq!(run(&["-c", wrong]), "agrees\ntrue\n");

    // The day is corrected, and then withdrawn.
    for kept in ["lat > 40", "false"] {
        let day = "'places/day=2026-02-02/'";
        run(&[
            "-c",
            &format!("COPY (SELECT * FROM {day} WHERE {kept}) TO {day} OPTIONS (mode 'overwrite')"),
        ]);
        night(2);
        check();
    }
    assert!(others() == before);
    assert!(file_names(&nearest).iter().all(|name| name.ends_with(".parquet")));
}
