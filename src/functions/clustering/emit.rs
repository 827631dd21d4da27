//! The last step of a fit: streams the labelled rows or the model, and fits small groups on the way.

use datafusion::common::{Result, internal_datafusion_err};
use pknn_kernels::clustering::{Fit, Labeler, Method};
use serde::{Deserialize, Serialize};

use super::flaws::Flaws;
use super::labelling::{Labelling, Members, RowOutput};
use super::layout::{CHUNK_PAYLOADS, SmallGroups, for_each_chunk, rows_held};
use super::run::{Groups, Tasks};
use super::tables::{ModelOutput, ModelWriter};
use crate::rows::PerRow;
use crate::rows::{Loaded, Unmatched};
use crate::runtime::{Partition, Step};

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct EmitFits {
    pub(super) function: String,
    /// None if no row is usable.
    pub(super) fits: Option<(Groups, Output)>,
    /// If the result lists the unusable rows.
    pub(super) unusable: Option<(PerRow, Unmatched)>,
}

impl EmitFits {
    /// Labels every row that was `loaded`.
    pub fn of_rows(
        function: &str,
        fits: Option<(Groups, Method)>,
        columns: PerRow,
        loaded: &Loaded,
    ) -> Self {
        let fits = fits.map(|(groups, method)| {
            let output =
                RowOutput { columns: columns.clone(), method, workspace: groups.workspace };
            (groups, Output::Rows(output))
        });
        Self {
            function: function.into(),
            fits,
            unusable: Some((columns, Unmatched::new(loaded, None))),
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Output {
    Rows(RowOutput),
    Model(ModelOutput),
}

impl Output {
    fn emit_large(&self, partition: &Partition, groups: &Groups) -> Result<()> {
        let output = match self {
            Output::Rows(output) => output,
            Output::Model(output) => {
                let mut writer = ModelWriter::new(partition, output);
                for (key, fitted) in groups.large.iter().filter(|_| partition.id.0 == 0) {
                    writer.add(key, fitted.clone())?;
                }
                return writer.flush();
            }
        };
        let (mut blocks, held, mut ready) =
            (partition.drain(CHUNK_PAYLOADS), rows_held(partition)?, None);
        for_each_chunk(partition, |group, _, chunk| {
            if chunk.rows.is_empty() {
                return Ok(());
            }
            ready.take_if(|(earlier, _)| *earlier != group);
            let (_, labeler) = ready.get_or_insert_with(|| {
                (group, Labeler::new(&groups.large[group].1.model, held[&group]))
            });
            let mut done = 0;
            while done < chunk.rows.len() {
                let payload = blocks
                    .next()
                    .ok_or_else(|| internal_datafusion_err!("a payload is gone"))??;
                let (own, rows) =
                    (done..done + payload.len(), Vec::from_iter(0..payload.len() as u32));
                let hints = chunk.hints.get(own.clone()).unwrap_or_default();
                let mut labelling = Labelling::new(partition, output, &payload);
                done = own.end;
                labelling.add(
                    labeler,
                    Members { vectors: chunk.rows.slice(own), rows: &rows, hints },
                    i64::from,
                )?;
                labelling.flush()?;
            }
            Ok(())
        })
    }

    fn emit_small(
        &self,
        partition: &Partition,
        function: &str,
        groups: SmallGroups,
        tasks: &Tasks,
    ) -> Result<Flaws> {
        let mut flaws = Flaws::default();
        for bucket in groups.drain(partition) {
            let mut bucket = bucket?;
            let (coordinates, rows): (_, Vec<_>) =
                (&bucket.rows.coordinates, (0..bucket.rows.len() as u32).collect());
            let (mut labelling, mut writer) = match self {
                Output::Rows(output) => {
                    (Some(Labelling::new(partition, output, &bucket.rows.payload)), None)
                }
                Output::Model(output) => (None, Some(ModelWriter::new(partition, output))),
            };
            let (mut group, mut widened) = (0..0, Vec::new());
            let all = coordinates.embedded(tasks.settings.metric, &mut widened);
            while group.end < rows.len() {
                partition.check_cancelled()?;
                group = group.end..coordinates.run_end(group.end..rows.len());
                let (key, vectors) = (coordinates.key(group.start), all.slice(group.clone()));
                let weights = coordinates.weights().map(|weights| &weights[group.clone()]);
                let size =
                    (group.len() as u64, weights.map_or(group.len() as f64, |it| it.iter().sum()));
                let task = tasks.of_group(function, key, size, bucket.scalings.remove(key))?;
                let fitted =
                    Fit::of_chunk(&task, vectors, &bucket.keys[group.clone()], weights, || {
                        partition.check_cancelled()
                    })?
                    .ok_or_else(|| internal_datafusion_err!("a fit has no model"))?;
                flaws.note(&task, &fitted);
                if let Some(labelling) = &mut labelling {
                    let members = Members { vectors, rows: &rows[group.clone()], hints: &[] };
                    labelling.add(&Labeler::new(&fitted.model, 0), members, i64::from)?;
                } else if let Some(writer) = &mut writer {
                    writer.add(key, fitted)?;
                }
            }
            labelling.as_mut().map(Labelling::flush).transpose()?;
            writer.as_mut().map(ModelWriter::flush).transpose()?;
        }
        Ok(flaws)
    }
}

impl Step for EmitFits {
    const NAME: &str = "EmitFitsExec";
    /// Of the small groups.
    type Report = Flaws;

    fn run(&self, partition: &Partition) -> Result<Flaws> {
        if let Some((columns, unmatched)) = &self.unusable {
            columns.emit_unmatched(partition, unmatched)?;
        }
        let Some((groups, output)) = &self.fits else { return Ok(Flaws::default()) };
        output.emit_large(partition, groups)?;
        match &groups.small {
            Some((small, tasks)) => output.emit_small(partition, &self.function, *small, tasks),
            None => Ok(Flaws::default()),
        }
    }

    fn conclude(&self, reports: Vec<Flaws>) {
        reports.into_iter().fold(Flaws::default(), Flaws::plus).warn(&self.function, true);
    }
}
