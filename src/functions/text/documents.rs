//! A document is a row's payload, one column of which is the text.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use datafusion::catalog::Session;
use datafusion::error::Result;
use pknn_kernels::points::SparseMatrix;
use pknn_kernels::text::{Tokenizer, Vectorizer, Words};
use pknn_udfs::Side;
use serde::{Deserialize, Serialize};

use crate::rows::PerRow;
use crate::rows::{BLOCK_BYTES, Payload, Reading, Source};
use crate::runtime::{Partition, Workspace};

/// A text, its words and the counts of its terms, if few of those repeat.
const TEXT_COPIES: usize = 20;

/// An input of documents.
#[derive(Debug)]
pub(super) struct Corpus {
    pub source: Source,
    /// If the result is the rows.
    pub per_row: Option<PerRow>,
    /// The position of the text in the payload.
    pub text: usize,
    /// How many columns of the payload a result may need.
    pub shown_columns: usize,
}

impl Corpus {
    /// `columns` are those that the query uses, if the result is the rows.
    pub async fn plan(
        session: &dyn Session,
        side: &Side,
        columns: Option<&[usize]>,
    ) -> Result<Self> {
        let (per_row, kept) = columns.map(|columns| PerRow::plan(side, columns)).unzip();
        let (mut kept, column) = (kept.unwrap_or_default(), side.layout.features.columns()[0]);
        let shown_columns = 1 + kept.len();
        let text =
            kept.iter().position(|&other| other == column).map_or(shown_columns, |at| 1 + at);
        kept.extend((text == shown_columns).then_some(column));
        let (input, layout) = side.select(&kept)?;
        let reading = Reading {
            keeps_unmatched: per_row.is_some(),
            copies: TEXT_COPIES,
            ..Reading::plain(side, layout)
        };
        Ok(Self {
            source: Source::plan(session, &input, reading).await?,
            per_row,
            text,
            shown_columns,
        })
    }

    /// For `EXPLAIN`.
    pub fn setting(&self) -> (&'static str, String) {
        ("text", self.source.reading.feature_names.concat())
    }
}

/// Visits every row of a column of strings, or of lists of them. A NULL has no words.
pub(super) fn for_each_document(
    texts: &ArrayRef,
    tokenizer: &mut Tokenizer,
    mut visit: impl FnMut(&Words),
) {
    if let Some(texts) = texts.as_string_opt::<i64>() {
        return texts.iter().for_each(|text| visit(tokenizer.split(text.unwrap_or_default())));
    }
    for row in 0..texts.len() {
        let tokens = texts.is_valid(row).then(|| match texts.as_list_opt::<i64>() {
            Some(lists) => lists.value(row),
            None => texts.as_fixed_size_list().value(row),
        });
        visit(
            tokenizer
                .take(tokens.iter().flat_map(|tokens| tokens.as_string::<i64>().iter().flatten())),
        );
    }
}

/// Takes `blocks` a few at a time, so that idle threads can help a partition that has read most of them.
pub(super) fn waves(
    mut blocks: impl Iterator<Item = Result<Payload>>,
    at_once: usize,
) -> impl Iterator<Item = Result<Vec<Payload>>> {
    let waves =
        std::iter::repeat_with(move || blocks.by_ref().take(at_once).collect::<Result<Vec<_>>>());
    waves.take_while(|wave| !wave.as_ref().is_ok_and(Vec::is_empty))
}

/// Turns documents into vectors.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Weighing {
    pub vectorizer: Arc<Vectorizer>,
    pub text: usize,
    pub workspace: Workspace,
}

impl Weighing {
    /// Visits the `blocks` in order, each with a row for every document.
    pub fn for_each_block(
        &self,
        partition: &Partition,
        blocks: impl Iterator<Item = Result<Payload>>,
        mut visit: impl FnMut(Payload, SparseMatrix) -> Result<()>,
    ) -> Result<()> {
        let weigh = |payload: Payload| {
            let mut tokenizer = Tokenizer::new(&self.vectorizer.splitting);
            let mut rows = SparseMatrix::with_capacity(self.vectorizer.dims, 0);
            for_each_document(&payload.0[self.text], &mut tokenizer, |words| {
                self.vectorizer.push(words, &mut rows)
            });
            partition.advance(payload.len());
            Ok((payload, rows))
        };
        let at_once = (self.workspace.wave_bytes() / BLOCK_BYTES).clamp(1, 4 * partition.threads());
        for wave in waves(blocks, at_once) {
            partition
                .compute_each(wave?, weigh)?
                .into_iter()
                .try_for_each(|(payload, rows)| visit(payload, rows))?;
        }
        Ok(())
    }
}

/// The rows that have a known term, and the others.
pub(super) fn usable_and_not(rows: &SparseMatrix) -> (Vec<u32>, Vec<u32>) {
    let rows = rows.view();
    (0..rows.len() as u32).partition(|&row| !rows.row(row as usize).axes.is_empty())
}

/// A partition's workspace, with room for a model of so many bytes.
pub(super) fn room_for(bytes: usize) -> Workspace {
    Workspace(Workspace::LEAST.0 + bytes)
}
