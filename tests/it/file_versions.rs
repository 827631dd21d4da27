//! A file that is replaced while a statement runs gives one version's rows, or an error.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use datafusion::physical_plan::collect;
use datafusion::prelude::SessionContext;
use object_store::memory::InMemory;
use object_store::{ObjectStore, ObjectStoreExt};
use url::Url;

use crate::cluster::coordinator_of;
use crate::fixtures::{error_of, run, session};
use crate::workers::{WorkerProcess, urls};

const ENDINGS: [&str; 4] = ["parquet", "csv", "json", "arrow"];

/// Versions differ in their values alone.
async fn bytes_of_version(version: u8, ending: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(format!("a.{ending}"));
    let rows = format!("SELECT value AS id, {version}.5 AS x FROM range(4)");
    run(&session(1, 8192), &format!("COPY ({rows}) TO '{}'", path.display())).await;
    fs::read(path).unwrap()
}

/// With the old file's time, as `rsync` may leave it.
fn rename_over(path: &Path, bytes: &[u8]) {
    let (new, time) = (path.with_extension("new"), path.metadata().unwrap().modified().unwrap());
    let mut file = File::create(&new).unwrap();
    file.write_all(bytes).unwrap();
    file.set_modified(time).unwrap();
    fs::rename(new, path).unwrap();
}

async fn check(ctx: &SessionContext, path: &str, ending: &str, replace: impl AsyncFn(Vec<u8>)) {
    let sql = format!("SELECT sum(x) FROM lof('{path}', 1)");
    let plan = ctx.sql(&sql).await.unwrap().create_physical_plan().await.unwrap();
    replace(bytes_of_version(2, ending).await).await;
    let error = collect(plan, ctx.task_ctx()).await.unwrap_err().to_string();
    assert!(error.contains(&format!("a.{ending}, the file changed")), "{error}");
    assert_eq!(run(ctx, &sql).await.numbers(), [[Some(10.0)]]);
}

#[tokio::test]
async fn a_local_file_that_is_renamed_over() {
    for ending in ENDINGS {
        let (ctx, folder) = (session(2, 8192), tempfile::tempdir().unwrap());
        let path = folder.path().join(format!("a.{ending}"));
        fs::write(&path, bytes_of_version(1, ending).await).unwrap();
        check(&ctx, path.to_str().unwrap(), ending, async |bytes| rename_over(&path, &bytes)).await;
    }
}

#[tokio::test]
async fn a_file_that_workers_read() {
    let (workers, folder) = ([WorkerProcess::start(&[])], tempfile::tempdir().unwrap());
    let path = folder.path().join("a.parquet");
    fs::write(&path, bytes_of_version(1, "parquet").await).unwrap();
    let replace = async |bytes| fs::write(&path, bytes).unwrap();
    check(&coordinator_of(&urls(&workers)), path.to_str().unwrap(), "parquet", replace).await;
}

#[tokio::test]
async fn an_object_that_is_replaced() {
    for ending in ENDINGS {
        let (ctx, store) = (session(2, 8192), Arc::new(InMemory::new()));
        let registered: Arc<dyn ObjectStore> = store.clone();
        ctx.register_object_store(&Url::parse("s3://lake").unwrap(), registered);
        let name = object_store::path::Path::parse(format!("t#1/a.{ending}")).unwrap();
        let put = async |bytes: Vec<u8>| drop(store.put(&name, bytes.into()).await.unwrap());
        put(bytes_of_version(1, ending).await).await;
        check(&ctx, "s3://lake/t#1/", ending, put).await;
    }
}

#[tokio::test]
async fn a_table_format_above_a_stores_folder_is_found() {
    let (ctx, store) = (session(2, 8192), Arc::new(InMemory::new()));
    ctx.register_object_store(&Url::parse("s3://lake").unwrap(), store.clone());
    for name in ["t/data/day=1/a.csv", "t/metadata/v1.metadata.json"] {
        store.put(&name.into(), "x\n1\n".into()).await.unwrap();
    }
    for path in ["", "t", "t/data/day=1/"] {
        let error = error_of(&ctx, &format!("SELECT * FROM lof('s3://lake/{path}', 1)")).await;
        assert!(error.contains("/t is an Iceberg table"), "{error}");
    }
}
