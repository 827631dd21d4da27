//! An owner's rules: which queries it takes, and how often.

use std::time::{Instant, SystemTime};

use arrow::temporal_conversions::timestamp_s_to_datetime;
use parking_lot::Mutex;
use pknn_udfs::federation::{MAX_EXPONENT, Method};

use super::Refusal;
use super::columns::is_same_name;
use super::files::{MAX_ANSWER_BYTES, MethodName, OwnerFile};
use super::holdings::Holdings;
use super::identity::Identity;
use super::messages::{Description, Terms, check_point, roster};

pub(super) struct Owner {
    pub file: OwnerFile,
    pub identity: Identity,
    pub holdings: Holdings,
    /// The queries that it may still take, as of an instant.
    allowance: Mutex<(f64, Instant)>,
}

impl Owner {
    pub fn new(file: OwnerFile, identity: Identity, holdings: Holdings) -> Self {
        Self { file, identity, holdings, allowance: Mutex::new((f64::INFINITY, Instant::now())) }
    }

    pub fn describe(&self) -> Description {
        let columns = self.file.share.iter().cloned().zip(self.holdings.types.iter().cloned());
        Description {
            columns: columns.collect(),
            crs: self.holdings.crs.clone(),
            row_bytes: self.file.row_bytes,
        }
    }

    /// Returns the positions of the query's columns among the shared ones.
    pub fn admit(&self, terms: &Terms) -> Result<Vec<usize>, Refusal> {
        let (&Terms { k, row_bytes, .. }, file) = (terms, &self.file);
        if terms.roster != roster(&file.owners) {
            return Err("its file lists other owners, or lists them in another order".into());
        }
        if terms.geometry != file.geometry() {
            return Err(format!("it measures {:?} by {:?}", file.features, file.metric));
        }
        check_point(&terms.geometry, &terms.point)?;
        if !file.methods.contains(&MethodName::of(terms.method)) {
            let other = if terms.method == Method::Exact { "approximate" } else { "exact" };
            return Err(format!("its methods allow only method => '{other}'"));
        }
        if !(1..=file.max_k).contains(&k) {
            return Err(format!("k is {k}, and its max_k is {}", file.max_k));
        }
        if !(file.row_bytes..=MAX_ANSWER_BYTES / k).contains(&row_bytes) {
            return Err(format!("it cannot send {k} rows of {row_bytes} bytes"));
        }
        if let Method::Approximate { exponent, .. } = terms.method
            && !(exponent > 0.0 && exponent <= MAX_EXPONENT)
        {
            return Err(format!("the exponent cannot be {exponent}"));
        }
        let mut columns = Vec::new();
        for name in &terms.columns {
            match file.share.iter().position(|shared| is_same_name(shared, name)) {
                Some(at) if !columns.contains(&at) => columns.push(at),
                Some(_) => return Err(format!("the column {name:?} is asked for twice")),
                None => return Err(format!("it does not share the column {name:?}")),
            }
        }
        self.count_query().map(|()| columns)
    }

    /// A second's queries may come at once.
    fn count_query(&self) -> Result<(), Refusal> {
        let (rate, mut allowance) = (self.file.queries_per_second, self.allowance.lock());
        let now = Instant::now();
        let left = (allowance.0 + rate * (now - allowance.1).as_secs_f64()).min(rate.max(1.0));
        if left < 1.0 {
            return Err(format!("its queries_per_second is {rate}. Try again later"));
        }
        *allowance = (left - 1.0, now);
        Ok(())
    }
}

pub(super) fn log_event(querier: &str, event: std::fmt::Arguments) {
    let seconds = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    let time = timestamp_s_to_datetime(seconds as i64).unwrap_or_default();
    log::info!(target: "pknn", "{time} UTC: '{querier}' {event}");
}
