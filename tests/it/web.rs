//! URLs, against a web server on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};

use crate::command::{failure, pknn, stdout_of, success};
use crate::workers::{WorkerProcess, coordinator};

/// Serves `bytes` to a GET of exactly `target`, as a store serves a presigned URL.
fn serve(target: String, bytes: Vec<u8>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        // A client may hang up once it has the headers.
        listener.incoming().flatten().for_each(|socket| drop(answer(socket, &target, &bytes)));
    });
    format!("http://{address}")
}

fn answer(mut socket: TcpStream, target: &str, bytes: &[u8]) -> std::io::Result<()> {
    let lines = BufReader::new(&socket).lines().map_while(Result::ok);
    let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let range = request.iter().find_map(|line| line.strip_prefix("range: bytes=")?.split_once('-'));
    let range = range.map(|(first, last)| [first, last].map(|it| it.parse::<usize>().unwrap()));
    let (status, body) = match range {
        _ if request.first() != Some(&format!("GET {target} HTTP/1.1")) => {
            ("403 No".into(), &[][..])
        }
        Some([first, last]) => (
            format!("206 Part\r\ncontent-range: bytes {first}-{last}/{}", bytes.len()),
            &bytes[first..=last],
        ),
        None => ("200 OK".into(), bytes),
    };
    write!(
        socket,
        "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n",
        body.len()
    )?;
    socket.write_all(body)
}

#[test]
fn a_url_is_used_whole_and_its_signature_is_not_shown() {
    let (folder, workers) = (tempfile::tempdir().unwrap(), [WorkerProcess::start(&[])]);
    let sum = |input: &str| format!("SELECT sum(id * neighbor_id) AS s FROM pknn({input}, 2)");
    let expected = stdout_of(&["--format", "csv", "-c", &sum("random_points(50, 2)")]);
    for ending in ["parquet", "csv"] {
        let path = folder.path().join(format!("a.{ending}"));
        stdout_of(&[
            "-c",
            &format!("COPY (SELECT * FROM random_points(50, 2)) TO '{}'", path.display()),
        ]);
        let target = format!("/day%3D1/a%231.{ending}?Key=a%2Fb&Signature=secret");
        let root = serve(target.clone(), std::fs::read(path).unwrap());
        let sql = sum(&format!("'{root}{}'", target.replace("%23", "#")));
        assert_eq!(stdout_of(&["--format", "csv", "-c", &sql]), expected);
        assert_eq!(success(coordinator(&workers, &sql).output().unwrap()), expected);
        let error = failure(pknn(&["-c", &sql.replace("secret", "secret2")]).output().unwrap());
        assert!(error.contains("403") && !error.contains("secret"), "{error}");
    }
}
