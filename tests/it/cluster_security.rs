//! Tokens, TLS and versions.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use datafusion_distributed::GetWorkerInfoRequest;
use datafusion_distributed::grpc::{BoxCloneSyncChannel, create_worker_client};
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Endpoint, Server};

use crate::command::{failure, pknn, success};
use crate::fixtures::{error_of, session};
use crate::workers::{WorkerProcess, coordinator};

const QUERY: &str = "SELECT count(*) AS n FROM pknn(random_points(5000, 2), 2)";
const TOKEN: &str = "a-token-for-this-test";

#[test]
fn workers_with_a_token_and_tls_serve_only_those_who_have_both() {
    let folder = tempfile::tempdir().unwrap();
    let file = |name: &str, text: &str| {
        std::fs::write(folder.path().join(name), text).unwrap();
        folder.path().join(name).to_str().unwrap().to_owned()
    };
    let [own, other] =
        [(); 2].map(|()| rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap());
    let (certificate, key) =
        (file("cert.pem", &own.cert.pem()), file("key.pem", &own.signing_key.serialize_pem()));
    let token = file("token", &format!("{TOKEN}\r\n"));
    let workers = [(); 2].map(|()| {
        WorkerProcess::start(&[
            "--tls-cert",
            &certificate,
            "--tls-key",
            &key,
            "--token-file",
            &token,
        ])
    });
    let call = |sql: &str, token: Option<&str>, authority: &str| {
        let mut command = coordinator(&workers, sql);
        command
            .args(["-q", "--tls-ca", authority])
            .envs(token.map(|token| ("PKNN_TOKEN", token)))
            .output()
            .unwrap()
    };

    assert_eq!(success(call(QUERY, Some(TOKEN), &certificate)), "n\n10000\n");
    let shown = success(call(
        &format!("EXPLAIN ANALYZE VERBOSE {QUERY}; SHOW ALL"),
        Some(TOKEN),
        &certificate,
    ));
    assert!(
        !shown.contains(TOKEN) && workers.iter().all(|worker| !worker.log.so_far().contains(TOKEN))
    );
    for token in [None, Some("another-token")] {
        let expected = format!(
            "error: worker {} refuses this coordinator: the token is missing or wrong.\n",
            workers[0].url
        );
        assert_eq!(failure(call(QUERY, token, &certificate)), expected);
    }
    let message = failure(call(QUERY, Some(TOKEN), &file("other.pem", &other.cert.pem())));
    assert!(message.contains("certificate"), "{message}");
    assert!(failure(coordinator(&workers, QUERY).output().unwrap()).contains("--tls-ca"));
}

/// As a user whose `HOME`, and perhaps `XDG_RUNTIME_DIR`, is there.
fn as_user(mut command: Command, home: &Path, runtime: Option<&Path>) -> Command {
    command.env("HOME", home).env_remove("XDG_RUNTIME_DIR");
    command.envs(runtime.map(|folder| ("XDG_RUNTIME_DIR", folder)));
    command
}

#[test]
fn by_default_workers_serve_only_the_user_who_started_them() {
    let [home, runtime, stranger] = [(); 3].map(|()| tempfile::tempdir().unwrap());
    let (home, runtime) = (home.path(), runtime.path());
    let missing = home.join("missing");
    for (runtime, file) in [
        (Some(runtime), runtime.join("pknn_token")),
        (None, home.join(".pknn_token")),
        (Some(&*missing), home.join(".pknn_token")),
    ] {
        let worker = || as_user(WorkerProcess::command(&[]), home, runtime);
        let workers = std::thread::scope(|scope| {
            [(); 2]
                .map(|()| scope.spawn(|| WorkerProcess::spawn(&mut worker())))
                .map(|it| it.join().unwrap())
        });
        assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
        let call = |home, runtime| {
            as_user(coordinator(&workers, QUERY), home, runtime).arg("-q").output().unwrap()
        };
        assert_eq!(success(call(home, runtime)), "n\n10000\n");
        for other in [stranger.path(), &missing] {
            assert!(failure(call(other, None)).contains("the token is missing or wrong"));
        }
    }
    fs::set_permissions(home.join(".pknn_token"), fs::Permissions::from_mode(0o644)).unwrap();
    for (home, expected) in [(home, "another user may know it"), (&missing, "--token-file")] {
        let error = failure(as_user(WorkerProcess::command(&[]), home, None).output().unwrap());
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
#[ignore = "needs openssl"]
fn a_certificate_of_openssl_s_defaults_gets_the_command_that_makes_a_good_one() {
    let folder = tempfile::tempdir().unwrap();
    let call_with = |openssl: &str| {
        success(Command::new("sh").args(["-c", openssl]).current_dir(&folder).output().unwrap());
        let mut worker =
            WorkerProcess::command(&["--tls-cert", "worker.pem", "--tls-key", "worker.key"]);
        let workers = [WorkerProcess::spawn(worker.current_dir(&folder))];
        let mut coordinator = coordinator(&workers, QUERY);
        coordinator.args(["-q", "--tls-ca", "worker.pem"]).current_dir(&folder).output().unwrap()
    };
    let plain = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=127.0.0.1 -keyout worker.key -out worker.pem";
    for (more, flaw) in [("", "CA:TRUE"), ("-addext basicConstraints=CA:FALSE", "this host")] {
        let error = failure(call_with(&format!("{plain} {more}")));
        assert!(error.contains(flaw), "{error}");
        assert_eq!(success(call_with(error.split('`').nth(1).unwrap())), "n\n10000\n");
    }
}

/// Both are refused before any socket is opened.
#[test]
fn beyond_loopback_a_token_and_tls_are_required() {
    let worker =
        pknn(&["worker", "--listen", "0.0.0.0:0"]).env("PKNN_TOKEN", TOKEN).output().unwrap();
    assert!(failure(worker).contains("needs a token (PKNN_TOKEN or --token-file) and TLS"));
    let client = pknn(&["--workers", "http://0.0.0.0:1", "-c", "SELECT 1"]).output().unwrap();
    assert!(failure(client).contains("unencrypted"));
}

#[test]
fn an_empty_token_or_a_secret_in_a_url_is_refused() {
    assert!(
        failure(WorkerProcess::command(&[]).env("PKNN_TOKEN", " ").output().unwrap())
            .contains("not empty")
    );
    let message = failure(
        pknn(&["--workers", "http://me:secret@127.0.0.1:1", "-c", "SELECT 1"]).output().unwrap(),
    );
    assert!(message.contains("http://HOST:PORT") && !message.contains("secret"), "{message}");
}

#[tokio::test(flavor = "multi_thread")]
async fn different_versions_refuse_each_other_by_name() {
    let ours = concat!("'pknn ", env!("CARGO_PKG_VERSION"), "'");
    let connections = TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap();
    let (ctx, url) = (session(1, 8192), format!("http://{}", connections.local_addr().unwrap()));
    let old_worker =
        datafusion_distributed::Worker::default().with_version("pknn 0.0.1").into_worker_server();
    tokio::spawn(Server::builder().add_service(old_worker).serve_with_incoming(connections));
    pknn::use_workers(&ctx, &[&url], pknn::Security::default()).unwrap();
    let error = error_of(&ctx, QUERY).await;
    assert!(
        error
            .contains(&format!("worker {url} runs 'pknn 0.0.1', but this coordinator runs {ours}")),
        "{error}"
    );

    let worker = WorkerProcess::start(&["--insecure"]);
    let channel = Endpoint::from_shared(worker.url.clone()).unwrap().connect_lazy();
    let old_coordinator =
        tower::util::MapRequest::new(channel, |mut request: http::Request<tonic::body::Body>| {
            request.headers_mut().insert("x-pknn-version", "pknn 0.0.1".parse().unwrap());
            request
        });
    let answer = create_worker_client(BoxCloneSyncChannel::new(old_coordinator))
        .get_worker_info(GetWorkerInfoRequest {})
        .await;
    let error = answer.err().unwrap().to_string();
    assert!(
        error.contains(&format!("the worker runs {ours}, but its caller runs 'pknn 0.0.1'")),
        "{error}"
    );
}
