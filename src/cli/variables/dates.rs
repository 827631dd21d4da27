//! A whole number where a date or time is wanted. SQL would count 20260201 days from 1970.

use arrow::compute::kernels::cast_utils::string_to_timestamp_nanos;
use arrow::datatypes::DataType;
use datafusion::common::{DataFusionError, Result, plan_datafusion_err};

use super::values::Variable;

/// A year alone has four digits, so a smaller number spells no date.
const LEAST_SPELLING: u64 = 1000;
/// September 2001. Any smaller count of seconds is more likely a date in some other form.
const LEAST_UNIX_TIME: u64 = 1_000_000_000;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Wanted {
    Date,
    Timestamp,
    Time,
}

impl Wanted {
    pub fn by_type(data_type: &DataType) -> Option<Self> {
        match data_type {
            DataType::Date32 | DataType::Date64 => Some(Self::Date),
            DataType::Timestamp(..) => Some(Self::Timestamp),
            DataType::Time32(_) | DataType::Time64(_) => Some(Self::Time),
            _ => None,
        }
    }

    /// Of the functions that take either a text or a count.
    pub fn by_function(name: &str) -> Option<Self> {
        match name {
            "to_date" => Some(Self::Date),
            "to_time" => Some(Self::Time),
            _ => (name.starts_with("to_timestamp") || name == "to_unixtime")
                .then_some(Self::Timestamp),
        }
    }
}

impl Variable {
    /// The text to convert in the number's place, or none if the number is a count.
    pub fn read_as(&self, wanted: Wanted) -> Result<Option<String>> {
        let Some(number) = self.value.parse::<u64>().ok().filter(|&it| it >= LEAST_SPELLING) else {
            return Ok(None);
        };
        match (self.spelled_time(), self.value.len(), wanted) {
            (Some(time), 8, Wanted::Date) => Ok(Some(time[.."2026-02-01".len()].into())),
            // With ten digits it is a Unix time as well.
            (Some(time), 8 | 12 | 14, Wanted::Timestamp) => Ok(Some(time)),
            (None, _, Wanted::Timestamp) if number >= LEAST_UNIX_TIME => Ok(None),
            _ => Err(self.ambiguous()),
        }
    }

    /// In ISO 8601, if the digits are `YYYYMMDD[hh[mm[ss]]]`.
    pub fn spelled_time(&self) -> Option<String> {
        let is_recent = self.value.starts_with("19") || self.value.starts_with("20");
        if !(is_recent && self.value.is_ascii() && [8, 10, 12, 14].contains(&self.value.len())) {
            return None;
        }
        let digits = format!("{:0<14}", self.value);
        let [month, day, hour, minute, second] = [4, 6, 8, 10, 12].map(|at| &digits[at..at + 2]);
        let time = format!("{}-{month}-{day}T{hour}:{minute}:{second}", &digits[..4]);
        string_to_timestamp_nanos(&time).is_ok().then_some(time)
    }

    pub fn ambiguous(&self) -> DataFusionError {
        let Self { name, value } = self;
        plan_datafusion_err!(
            "${name} is the number {value}, which as a date or time would count from 1970. Give its form, as in to_date('${name}', '%Y%m%d') or to_timestamp('${name}', '%Y%m%d%H%M'), or write ${name}::BIGINT if it is such a count."
        )
    }
}
