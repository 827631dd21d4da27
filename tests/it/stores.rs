//! URLs, against SeaweedFS's S3 gateway on loopback.

use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use tempfile::TempDir;

use crate::command::{failure, pknn, stdout_of, success};
use crate::workers::{WorkerProcess, coordinator};

const IDENTITIES: &str = r#"{"identities": [
    {"name": "anonymous", "actions": ["Read"]},
    {"name": "test", "credentials": [{"accessKey": "test", "secretKey": "test-secret"}], "actions": ["Admin", "Read", "Write", "List"]}]}"#;

struct Server {
    process: Child,
    endpoint: String,
    _folder: TempDir,
}

impl Server {
    fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("s3.json"), IDENTITIES).unwrap();
        let names = ["s3", "master", "volume", "filer"]
            .map(|it| [format!("-{it}.port"), format!("-{it}.port.grpc")]);
        let free = [(); 8].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let ports = free.map(|listener| listener.local_addr().unwrap().port());
        let process = Command::new(std::env::var("PKNN_WEED").unwrap())
            .args([
                "server",
                "-dir=.",
                "-ip=127.0.0.1",
                "-ip.bind=127.0.0.1",
                "-master.telemetry=false",
            ])
            .args(["-master.volumeSizeLimitMB=32", "-volume.max=30", "-volume.minFreeSpace=0"])
            .args([
                "-s3",
                "-s3.config=s3.json",
                "-s3.port.iceberg=0",
                "-s3.localSocket=s3.sock",
                "-filer.localSocket=filer.sock",
            ])
            .args(
                names.as_flattened().iter().zip(ports).map(|(name, port)| format!("{name}={port}")),
            )
            .current_dir(&folder)
            .stderr(Stdio::null())
            .stdout(Stdio::null())
            .spawn();
        Self {
            process: process.unwrap(),
            endpoint: format!("http://127.0.0.1:{}", ports[0]),
            _folder: folder,
        }
    }

    fn configure(&self, mut command: Command) -> Command {
        command.env_clear().envs([
            ("AWS_ENDPOINT_URL", self.endpoint.as_str()),
            ("AWS_ALLOW_HTTP", "true"),
            ("AWS_REGION", "us-east-1"),
            ("AWS_ACCESS_KEY_ID", "test"),
            ("AWS_SECRET_ACCESS_KEY", "test-secret"),
        ]);
        command
    }

    fn command(&self, sql: &str) -> Command {
        self.configure(pknn(&["--quiet", "--format", "csv", "-c", sql]))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[test]
#[ignore = "needs PKNN_WEED, the path of SeaweedFS's weed"]
fn s3_holds_inputs_results_and_checkpoints() {
    let server = Server::start();
    let run = |sql: &str| success(server.command(sql).output().unwrap());
    let (rows, sums) =
        ("random_points(5000, 2)", "SELECT count(*) AS n, sum(id * neighbor_id) AS s FROM");
    // Its first write makes the bucket.
    let upload = format!("COPY (SELECT * FROM {rows}) TO 's3://lake/in/é a.parquet'");
    let is_up = || server.command(&upload).output().unwrap().status.success();
    assert!((0..120).any(|_| is_up() || {
        std::thread::sleep(Duration::from_millis(500));
        false
    }));
    run(&format!("COPY (SELECT * FROM {rows}) TO 's3://lake/text/a.csv'"));

    let expected = stdout_of(&["--format", "csv", "-c", &format!("{sums} pknn({rows}, 3)")]);
    let web = format!("{}/lake/text/a.csv", server.endpoint);
    for path in ["s3://lake/in/", "s3://lake/in/é a.parquet", "s3://lake/*/*.csv", &web] {
        assert_eq!(run(&format!("{sums} pknn('{path}', 3)")), expected, "{path}");
    }

    let workers =
        [(); 2].map(|()| WorkerProcess::spawn(&mut server.configure(WorkerProcess::command(&[]))));
    let copy =
        "COPY (SELECT * FROM pknn('s3://lake/in/', 3)) TO 's3://lake/out/' STORED AS PARQUET";
    success(server.configure(coordinator(&workers, copy)).output().unwrap());
    assert_eq!(run(&format!("{sums} 's3://lake/out/'")), expected);

    assert!(failure(server.command(copy).output().unwrap()).contains("already holds data"));
    let again = format!("{copy} OPTIONS (mode 'overwrite')");
    success(server.configure(coordinator(&workers, &again)).output().unwrap());
    assert_eq!(run(&format!("{sums} 's3://lake/out/'")), expected);
    run(&again);
    assert_eq!(run(&format!("{sums} 's3://lake/out/'")), expected);

    let broken = "COPY (SELECT 1 / (value - 90000) FROM range(99999)) TO 's3://lake/text/a.csv'";
    assert!(failure(server.command(broken).output().unwrap()).contains("Divide by zero"));
    assert_eq!(run(&format!("{sums} pknn('s3://lake/text/a.csv', 3)")), expected);

    // In three parts.
    run("COPY (SELECT repeat('x', 999) AS t FROM range(22000)) TO 's3://lake/large.tsv'");
    assert_eq!(run("SELECT sum(length(t)) AS n FROM 's3://lake/large.tsv'"), "n\n21978000\n");

    let keyed =
        "COPY (SELECT * FROM (VALUES (1, 'a/é 5%'), (2, NULL)) t(id, k)) TO 's3://lake/keyed/'
        PARTITIONED BY (k) OPTIONS (mode 'overwrite')";
    run(&format!("{keyed}; {keyed}"));
    assert_eq!(run("SELECT * FROM 's3://lake/keyed/' ORDER BY id"), "id,k\n1,a/é 5%\n2,\n");

    let fit = |k| {
        format!(
            "SELECT size FROM kmeans_fit('s3://lake/in/', {k}, checkpoint => 's3://lake/fit/') ORDER BY 1"
        )
    };
    assert_eq!(run(&fit(3)), run(&fit(3)));
    assert!(
        failure(server.command(&fit(4)).output().unwrap())
            .contains("the checkpoint in 's3://lake/fit/'")
    );

    let missing = failure(
        server.command("SELECT * FROM pknn('s3://lake/none.parquet', 3)").output().unwrap(),
    );
    assert!(missing.contains("no such file"), "{missing}");
    let denied =
        failure(server.command(&fit(3)).env("AWS_SECRET_ACCESS_KEY", "wrong").output().unwrap());
    assert!(denied.contains("403") && !denied.contains("wrong"), "{denied}");
}
