//! Object stores, by one in memory that has the faults and habits of real ones.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use async_trait::async_trait;
use datafusion::prelude::SessionContext;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, ObjectStoreExt, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
    UploadPart,
};
use pknn::{Security, Worker};
use tokio::sync::Notify;

use crate::cluster::coordinator_of;
use crate::fixtures::{error_of, run, session};

#[derive(Debug, Default)]
struct State {
    objects: InMemory,
    open_uploads: AtomicUsize,
    copies: AtomicUsize,
    completing: Notify,
}

/// It cannot complete an upload under `k=13`, nor delete under `k=locked`. As on Azure, a copy
/// is empty at first.
#[derive(Clone, Debug, Default)]
struct Store(Arc<State>);

fn refused() -> Error {
    Error::Generic { store: "test", source: "refused".into() }
}

#[derive(Debug)]
struct Upload(Box<dyn MultipartUpload>, Store, Path);

#[async_trait]
impl MultipartUpload for Upload {
    fn put_part(&mut self, part: PutPayload) -> UploadPart {
        self.0.put_part(part)
    }

    async fn complete(&mut self) -> Result<PutResult> {
        if self.2.as_ref().contains("k=13") {
            return Err(refused());
        }
        self.1.0.completing.notify_one();
        tokio::time::sleep(Duration::from_millis(5)).await;
        let outcome = self.0.complete().await;
        self.1.0.open_uploads.fetch_sub(1, SeqCst);
        outcome
    }

    async fn abort(&mut self) -> Result<()> {
        self.1.0.open_uploads.fetch_sub(1, SeqCst);
        self.0.abort().await
    }
}

impl fmt::Display for Store {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Store")
    }
}

#[async_trait]
impl ObjectStore for Store {
    async fn put_opts(&self, at: &Path, bytes: PutPayload, how: PutOptions) -> Result<PutResult> {
        self.0.objects.put_opts(at, bytes, how).await
    }

    async fn put_multipart_opts(
        &self,
        at: &Path,
        how: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.0.open_uploads.fetch_add(1, SeqCst);
        let upload = self.0.objects.put_multipart_opts(at, how).await?;
        Ok(Box::new(Upload(upload, self.clone(), at.clone())))
    }

    async fn get_opts(&self, at: &Path, how: GetOptions) -> Result<GetResult> {
        self.0.objects.get_opts(at, how).await
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        let allowed = |path: Path| match path.as_ref().contains("k=locked") {
            true => Err(refused()),
            false => Ok(path),
        };
        self.0.objects.delete_stream(paths.map(move |path| allowed(path?)).boxed())
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.0.objects.list(prefix)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.0.objects.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, _: CopyOptions) -> Result<()> {
        self.0.copies.fetch_add(1, SeqCst);
        self.0.objects.put(to, PutPayload::new()).await?;
        let (state, from, to) = (self.0.clone(), from.clone(), to.clone());
        tokio::spawn(async move {
            tokio::time::sleep(Duration::from_millis(50)).await;
            state.objects.copy(&from, &to).await
        });
        Ok(())
    }
}

impl Store {
    fn added_to(&self, ctx: SessionContext) -> SessionContext {
        ctx.register_object_store(&"mock://lake".parse().unwrap(), Arc::new(self.clone()));
        ctx
    }

    /// With their versions.
    async fn objects(&self) -> Vec<ObjectMeta> {
        assert_eq!(self.0.open_uploads.load(SeqCst), 0);
        self.list(None).try_collect().await.unwrap()
    }
}

fn partitioned(key: &str, rows: usize) -> String {
    format!(
        "COPY (SELECT value AS id, 0 AS part, {key} AS k FROM range({rows})) TO 'mock://lake/out/'
        STORED AS PARQUET PARTITIONED BY (part, k) OPTIONS (mode 'overwrite')"
    )
}

#[tokio::test]
async fn a_failure_keeps_the_old_objects_and_success_copies_none() {
    let store = Store::default();
    let ctx = store.added_to(session(1, 100));
    // With the smaller buffer, a file is uploaded in parts while the query runs.
    for buffer in [10 << 20, 64] {
        run(&ctx, &format!("SET datafusion.execution.objectstore_writer_buffer_size = {buffer}"))
            .await;
        for target in ["a.csv", "a.parquet", "a.json.gz", "a.arrow", "folder.csv/"] {
            let copy = |zero| {
                format!(
                    "COPY (SELECT value AS id, 1 / (value - {zero}) AS x FROM range(5000))
                    TO 'mock://lake/{target}' OPTIONS (mode 'overwrite')"
                )
            };
            run(&ctx, &copy(9999)).await;
            let before = store.objects().await;
            assert!(error_of(&ctx, &copy(4900)).await.contains("Divide by zero"));
            assert_eq!(store.objects().await, before, "{target}");
            let read = format!("SELECT count(*) FROM kmeans('mock://lake/{target}', 1)");
            assert_eq!(run(&ctx, &read).await.numbers(), [[Some(5000.0)]]);
        }
    }
    assert_eq!(store.0.copies.load(SeqCst), 0);
}

#[tokio::test]
async fn a_store_that_refuses_midway_keeps_one_whole_table() {
    let store = Store::default();
    let ctx = store.added_to(session(1, 100));
    run(&ctx, &partitioned("'locked'", 1)).await;
    let before = store.objects().await;
    for rows in [20, 3] {
        assert!(error_of(&ctx, &partitioned("value", rows)).await.contains("refused"));
        assert_eq!(store.objects().await, before);
    }
    // Once this one is deleted, there is no way back.
    store.put(&"out/part=1/a.csv".into(), "id\n1\n".into()).await.unwrap();
    assert!(error_of(&ctx, &partitioned("value", 3)).await.contains("old ones remain"));
    assert_eq!(store.objects().await.len(), 4);
}

#[tokio::test]
async fn a_query_dropped_while_publishing_publishes_everything() {
    let (store, sql) = (Store::default(), partitioned("value + 20", 40));
    let ctx = store.added_to(session(1, 100));
    tokio::select! {
        _ = run(&ctx, &sql) => panic!("nothing was completed"),
        () = store.0.completing.notified() => {}
    }
    let finished = async {
        while store.0.open_uploads.load(SeqCst) > 0 {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), finished).await.unwrap();
    assert_eq!(store.objects().await.len(), 40);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_coordinator_waits_for_the_copies_of_workers_files() {
    let store = Store::default();
    let worker = Worker::bind("127.0.0.1:0".parse().unwrap(), Security::default()).await.unwrap();
    let ctx = store.added_to(coordinator_of(&[worker.url().unwrap()]));
    let copy = "COPY (SELECT * FROM pknn(random_points(500, 2), 2)) TO 'mock://lake/out/'
        STORED AS PARQUET OPTIONS (mode 'overwrite')";
    let twice = async {
        run(&ctx, copy).await;
        run(&ctx, copy).await;
    };
    let host = store.added_to(session(2, 100));
    tokio::select! {
        () = twice => {}
        stopped = worker.serve(&host) => panic!("{stopped:?}"),
    }
    assert!(store.0.copies.load(SeqCst) > 0);
    assert!(store.objects().await.iter().all(|it| it.location.extension() == Some("parquet")));
    let read = "SELECT count(*) FROM lof('mock://lake/out/', 1, features => 'distance')";
    assert_eq!(run(&host, read).await.numbers(), [[Some(1000.0)]]);
}
