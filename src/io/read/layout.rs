//! A table's columns, as its files and folders give them, and the files that a scan of it reads.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::datatypes::{FieldRef, Schema};
use datafusion::catalog::Session;
use datafusion::common::Statistics;
use datafusion::common::{Result, plan_datafusion_err, plan_err};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::logical_expr::Expr;
use object_store::path::Path;

use super::folders::{self, Keys, may_pass};
use super::snapshot::{Snapshot, Surveyed};
use super::survey::statistics;
use super::survey::{self, Survey};

/// Given the columns of a path's folders: for each use of the path in a statement, the filters on
/// those columns that its rows must pass.
pub(crate) type Uses<'a> = dyn Fn(&[FieldRef]) -> Vec<Vec<Expr>> + Sync + 'a;

#[derive(Debug)]
pub(super) struct Layout {
    pub schema: TableSchema,
    /// The files that had a say in it.
    witnesses: Vec<(Path, Arc<Survey>)>,
}

impl Layout {
    /// Opens only the files that one of the `uses` may read. One that cannot be read has no say,
    /// and fails the scans that do not rule it out.
    pub async fn find(
        session: &dyn Session,
        files: &Snapshot,
        uses: Option<&Uses<'_>>,
    ) -> Result<Self> {
        let all: Vec<_> = (0..files.keys.len()).collect();
        let folders = folders::columns(files.keys.iter().flat_map(Keys::names), &files.keys);
        let mut wanted = all.clone();
        if let Some(uses) = uses {
            let passes = |filters: Vec<Expr>| may_pass(session, &folders, &files.keys, &filters);
            let passes: Vec<_> = uses(&folders).into_iter().map(passes).collect();
            wanted.retain(|&at| passes.iter().any(|passes| passes[at]));
        }
        let mut found = files.survey(session, &wanted).await;
        let failure = |found: &[(usize, Surveyed)]| found.iter().find_map(|it| it.1.clone().err());
        let has_columns = |(_, survey): &(usize, Surveyed)| {
            survey.as_ref().is_ok_and(|it| !it.schema.fields().is_empty())
        };
        if let Some(why) = failure(&found)
            && (folders.is_empty() || !found.iter().any(has_columns))
        {
            return plan_err!("{why}");
        }
        // Even a result without rows needs columns.
        if !found.iter().any(has_columns) {
            for &at in all.iter().rev() {
                found.extend(files.survey(session, &[at]).await);
                if found.last().is_some_and(has_columns) {
                    break;
                }
            }
        }
        // A filter on a column of the files says nothing of a folder of its name.
        if sound(&found).any(|(at, survey)| survey.rows > 0 && holds_a_key(survey, &files.keys[at]))
        {
            found = files.survey(session, &all).await;
        }
        match failure(&found).filter(|_| !found.iter().any(has_columns)) {
            Some(why) => plan_err!("{why}"),
            None => Self::of(files, &sound(&found).collect::<Vec<_>>()),
        }
    }

    fn of(files: &Snapshot, found: &[(usize, &Arc<Survey>)]) -> Result<Self> {
        let surveys: Vec<_> = found.iter().map(|&(at, it)| (files.path(at), &**it)).collect();
        let mut own = survey::columns(&surveys)?;
        let mut filled: Vec<_> = found.iter().filter(|it| it.1.rows > 0).map(|it| it.0).collect();
        if filled.is_empty() {
            // An empty part may list the columns that the other parts keep in their folders.
            filled = (0..files.keys.len()).collect();
            let keys: HashSet<_> = files.keys.iter().flat_map(Keys::names).collect();
            let rest = own.fields().iter().filter(|it| !keys.contains(it.name().as_str()));
            own = Schema::new(rest.cloned().collect::<Vec<_>>());
        }
        let names = filled.iter().flat_map(|&at| files.keys[at].names());
        let folders = folders::columns(names.filter(|name| !has(&own, name)), &files.keys);
        let schema = TableSchema::builder(Arc::new(own)).with_table_partition_cols(folders).build();
        let witnesses = found.iter().filter(|it| it.1.rows > 0);
        let witnesses = witnesses.map(|&(at, survey)| (files.path(at).clone(), survey.clone()));
        Ok(Self { schema, witnesses: witnesses.collect() })
    }

    /// The `files` that may have rows which pass the `filters`, and how many rows they have.
    pub async fn select(
        &self,
        session: &dyn Session,
        files: &Snapshot,
        filters: &[Expr],
    ) -> Result<(Vec<PartitionedFile>, Statistics)> {
        let folders = self.schema.table_partition_cols();
        let passes = may_pass(session, folders, &files.keys, filters);
        let wanted: Vec<_> = (0..passes.len()).filter(|&at| passes[at]).collect();
        let (mut parts, mut surveys) = (Vec::new(), Vec::new());
        for (at, survey) in files.survey(session, &wanted).await {
            let survey = survey.map_err(|why| plan_datafusion_err!("{why}"))?;
            if survey.rows > 0 {
                self.check(files.path(at), &files.keys[at], &survey)?;
                let values = folders.iter().map(|column| files.keys[at].value(column));
                let part = PartitionedFile::from(files.listing.files[at].meta.clone());
                parts.push(part.with_partition_values(values.collect::<Result<_>>()?));
                surveys.push(survey);
            }
        }
        Ok((parts, statistics(self.schema.table_schema(), &surveys)))
    }

    fn check(&self, path: &Path, keys: &Keys, survey: &Arc<Survey>) -> Result<()> {
        let mut own: Vec<_> = keys.names().filter(|name| !has(&survey.schema, name)).collect();
        let mut others: Vec<_> =
            self.schema.table_partition_cols().iter().map(|it| it.name().as_str()).collect();
        own.sort_unstable();
        others.sort_unstable();
        if own != others {
            return plan_err!(
                "/{path} takes the columns {own:?} from its folders, but other files take {others:?}."
            );
        }
        let place = self.witnesses.binary_search_by(|(known, _)| known.cmp(path));
        if place.is_ok_and(|at| Arc::ptr_eq(&self.witnesses[at].1, survey)) {
            return Ok(());
        }
        let origin = self.witnesses.first().map_or(path, |(origin, _)| origin);
        survey.check_fits(path, self.schema.file_schema(), origin)
    }
}

fn sound(found: &[(usize, Surveyed)]) -> impl Iterator<Item = (usize, &Arc<Survey>)> {
    found.iter().filter_map(|(at, survey)| Some((*at, survey.as_ref().ok()?)))
}

fn has(schema: &Schema, name: &str) -> bool {
    schema.fields().find(name).is_some()
}

fn holds_a_key(survey: &Survey, keys: &Keys) -> bool {
    keys.names().any(|name| has(&survey.schema, name))
}
