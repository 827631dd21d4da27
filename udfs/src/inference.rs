//! Chooses the features of a call that names none, or says why the choice is the user's.

use arrow::datatypes::{DataType, Field};
use datafusion::common::{Result, plan_err};

use crate::columns::{Columns, is_added, is_folder, value_type, why_not_numeric};
use crate::features::{is_any_vector, item_of};
use crate::names::{
    is_coordinate, is_key, is_output, is_output_beside, longitudes_and_latitudes, place_among,
};
use crate::{Clues, Features};

/// The columns that have no other call.
struct Candidates<'a> {
    columns: &'a Columns<'a>,
    free: Vec<usize>,
}

impl Columns<'_> {
    /// `taken` are the columns that have another call.
    pub fn free(&self, taken: &[usize]) -> Vec<usize> {
        let mut free = self.positions(|field| {
            !is_added(field)
                && !is_folder(field)
                && !is_key(field.name())
                && !field.name().starts_with("__index_level_")
        });
        free.retain(|at| !taken.contains(at));
        free
    }

    pub fn inferred_features(&self, taken: &[usize], clues: &Clues) -> Result<Features> {
        let candidates = Candidates { columns: self, free: self.free(taken) };
        candidates.refuse_outputs(clues)?;
        match candidates.which(is_any_vector)[..] {
            [] => candidates.scalars(clues),
            [at] => self.vector(at),
            ref several => candidates.refuse(
                &format!("{} are all vectors or geometries", self.list(several)),
                &several.chunks(1).collect::<Vec<_>>(),
            ),
        }
    }
}

fn is_number(field: &Field) -> bool {
    value_type(field).is_numeric()
}

fn is_boolean(field: &Field) -> bool {
    *value_type(field) == DataType::Boolean
}

/// A UUID or the like has a type of its own.
fn may_be_wkb(field: &Field) -> bool {
    value_type(field).is_binary() && field.extension_type_name().is_none()
}

/// Text that is probably meant as a coordinate.
fn is_misread(field: &Field) -> bool {
    why_not_numeric(field).is_some() || is_coordinate(field.name()) && value_type(field).is_string()
}

/// Such as an embedding that still has its batch's axis, or a list of bits.
fn is_almost_a_vector(field: &Field) -> bool {
    let item = item_of(field.data_type());
    item.is_some_and(|item| is_number(item) || is_boolean(item) || is_almost_a_vector(item))
}

impl Candidates<'_> {
    fn which(&self, wanted: impl Fn(&Field) -> bool) -> Vec<usize> {
        self.free.iter().copied().filter(|&at| wanted(&self.columns.fields[at])).collect()
    }

    fn names(&self, positions: &[usize]) -> Vec<&str> {
        positions.iter().map(|&at| self.columns.fields[at].name().as_str()).collect()
    }

    /// Those of the `positions` that are named as the axes of a place.
    fn place(&self, positions: &[usize]) -> Option<Vec<usize>> {
        Some(place_among(&self.names(positions))?.into_iter().map(|at| positions[at]).collect())
    }

    /// Whether `chosen` has one of the first two axes of a place without the other.
    fn splits_a_place(&self, chosen: &[usize]) -> bool {
        let names = self.names(&self.free);
        let axis = |axis: &str| names.iter().position(|name| name.eq_ignore_ascii_case(axis));
        let mut pairs = longitudes_and_latitudes(&names);
        pairs.extend(axis("x").zip(axis("y")).map(<[usize; 2]>::from));
        pairs.iter().any(|&[a, b]| chosen.contains(&self.free[a]) != chosen.contains(&self.free[b]))
    }

    /// Offers those of the `choices` that would be measured rightly.
    fn refuse<T>(&self, why: &str, choices: &[&[usize]]) -> Result<T> {
        let (function, argument) = (self.columns.function, self.columns.naming.features);
        let sound = choices.iter().filter(|it| !it.is_empty() && !self.splits_a_place(it));
        let offers = sound.map(|choice| {
            let has_degrees = !longitudes_and_latitudes(&self.names(choice)).is_empty();
            let needs_scale = choice.len() > 2 && has_degrees && self.columns.infers_metric;
            let scale = if needs_scale { ", standardize => true" } else { "" };
            format!("{argument} => {}{scale}", self.columns.list(choice))
        });
        match offers.collect::<Vec<_>>().join(" or ") {
            offers if offers.is_empty() => {
                plan_err!("{function}: cannot choose {argument}: {why}.")
            }
            offers => plan_err!("{function}: cannot choose {argument}: {why}.\nPass {offers}."),
        }
    }

    /// A stored result that has lost its marks would be measured by its own scores.
    fn refuse_outputs(&self, clues: &Clues) -> Result<()> {
        let is_ours = |field: &Field| {
            let has_column = |name: &str| self.columns.fields.find(name).is_some();
            (clues.reads_text_files && is_output(field.name()))
                || is_output_beside(field.name(), has_column)
        };
        let (vectors, numbers) = (self.which(is_any_vector), self.which(is_number));
        let all = if vectors.is_empty() { &numbers } else { &vectors };
        let (ours, mut others): (Vec<_>, Vec<_>) =
            all.iter().partition(|&&at| is_ours(&self.columns.fields[at]));
        if ours.is_empty() {
            return Ok(());
        }
        if others.is_empty() {
            others = self.which(|field| is_number(field) && !is_ours(field));
        }
        let why = format!("{} may be the results of an earlier call", self.columns.list(&ours));
        self.refuse(&why, &[&others, all])
    }

    fn scalars(&self, clues: &Clues) -> Result<Features> {
        let (columns, numbers) = (self.columns, self.which(is_number));
        if let Some(&at) = clues.text_vectors.iter().find(|at| self.free.contains(at)) {
            let why = format!("'{}' holds vectors as text", columns.fields[at].name());
            return self.refuse(&why, &[&[at], &numbers]);
        }
        if let Some(&at) = self.which(is_misread).first() {
            let (name, field) = (columns.fields[at].name(), &columns.fields[at]);
            let why = why_not_numeric(field)
                .map_or(". Cast it in a subquery".into(), |why| format!(", since {why}"));
            let others = if is_coordinate(name) { &[] } else { &numbers[..] };
            return self.refuse(&format!("'{name}' holds text{why}"), &[others]);
        }
        if let Some(&at) = self.which(is_almost_a_vector).first() {
            let field = &columns.fields[at];
            let why = format!(
                "'{}' holds {}, which may be a vector. To measure by it, make it one list of numbers in a subquery, as flatten() or a cast does",
                field.name(),
                field.data_type()
            );
            return self.refuse(&why, &[&numbers]);
        }
        let place = self.place(&numbers).filter(|place| *place == numbers);
        let booleans = self.which(is_boolean);
        if columns.measures && !booleans.is_empty() && place.is_none() {
            let why = format!("{} hold booleans, which may be features", columns.list(&booleans));
            return self
                .refuse(&why, &[&numbers, &self.which(|it| is_number(it) || is_boolean(it))]);
        }
        let untyped = self.which(|field| field.data_type().is_null());
        if numbers.is_empty() {
            return self.without_numbers(untyped);
        }
        if self.splits_a_place(&numbers) && !untyped.is_empty() {
            return self.refuse(&format!("{} hold only NULLs", columns.list(&untyped)), &[]);
        }
        let (integers, fractions): (Vec<_>, Vec<_>) =
            numbers.iter().partition(|&&at| value_type(&columns.fields[at]).is_integer());
        let is_degrees =
            place.is_some() && !longitudes_and_latitudes(&self.names(&numbers)).is_empty();
        if !integers.is_empty() && !fractions.is_empty() && !is_degrees {
            let why = format!(
                "{} hold integers, which may be labels or counts, beside the fractional {}",
                columns.list(&integers),
                columns.list(&fractions)
            );
            return self.refuse(&why, &[&fractions, &numbers]);
        }
        if let Some(&at) = self.which(may_be_wkb).first() {
            let why =
                format!("the binary column '{}' may be a geometry", columns.fields[at].name());
            return self.refuse(&why, &[&[at], &numbers]);
        }
        Ok(Features::Scalars(numbers))
    }

    /// A text file without rows has columns of no type, and any of them gives its empty result.
    fn without_numbers(&self, untyped: Vec<usize>) -> Result<Features> {
        let (columns, argument) = (self.columns, self.columns.naming.features);
        match (self.place(&untyped), untyped.first()) {
            (Some(place), _) => Ok(Features::Scalars(place)),
            (None, Some(&first)) => Ok(Features::Vector(first)),
            (None, None) => self.refuse(
                &format!(
                    "none of {} is a numeric column to measure by. Pass {argument} => [...]",
                    columns.list(&columns.positions(|_| true))
                ),
                &[],
            ),
        }
    }
}
