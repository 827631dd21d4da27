//! Runs `sql/tests/*.slt` under several settings, none of which may change a result.

use arrow::util::display::{ArrayFormatter, FormatOptions};
use async_trait::async_trait;
use datafusion::error::DataFusionError;
use datafusion::prelude::SessionContext;
use sqllogictest::{AsyncDB, DBOutput, DefaultColumnType, Runner};

use crate::fixtures::session;

struct Database(SessionContext);

#[async_trait]
impl AsyncDB for Database {
    type Error = DataFusionError;
    type ColumnType = DefaultColumnType;

    async fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>, DataFusionError> {
        let frame = self.0.sql(sql).await?;
        let types = vec![DefaultColumnType::Any; frame.schema().fields().len()];
        let (options, mut rows) = (FormatOptions::new().with_null("NULL"), Vec::new());
        for batch in frame.collect().await? {
            let columns =
                batch.columns().iter().map(|column| ArrayFormatter::try_new(column, &options));
            let columns = columns.collect::<Result<Vec<_>, _>>()?;
            rows.extend(
                (0..batch.num_rows())
                    .map(|row| columns.iter().map(|it| it.value(row).to_string()).collect()),
            );
        }
        Ok(if types.is_empty() {
            DBOutput::StatementComplete(0)
        } else {
            DBOutput::Rows { types, rows }
        })
    }

    async fn shutdown(&mut self) {}
}

pub async fn run_files(open: impl Fn() -> SessionContext) {
    let files: Vec<_> = glob::glob("sql/tests/*.slt").unwrap().map(Result::unwrap).collect();
    assert!(!files.is_empty());
    for file in files {
        let mut runner = Runner::new(|| std::future::ready(Ok(Database(open()))));
        runner
            .run_file_async(&file)
            .await
            .unwrap_or_else(|error| panic!("{}", error.display(false)));
    }
}

#[tokio::test]
async fn on_one_thread() {
    run_files(|| session(1, 8192)).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn on_four_threads_with_small_batches() {
    run_files(|| session(4, 61)).await;
}
