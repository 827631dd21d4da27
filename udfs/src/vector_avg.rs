//! `vector_avg`: the mean of some vectors, axis by axis.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, ListArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, FieldRef, Float64Type, UInt64Type};
use datafusion::common::{Result, ScalarValue, exec_datafusion_err, exec_err, plan_err};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Signature, Volatility,
};

use crate::SparseColumn;
use crate::clustering::MAX_SPARSE_DIMS;
use crate::features::is_vector;
use crate::sparse::is_sparse;

pub(crate) fn function() -> Arc<AggregateUDF> {
    Arc::new(VectorAvg(Signature::any(1, Volatility::Immutable)).into())
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct VectorAvg(Signature);

impl AggregateUDFImpl for VectorAvg {
    fn name(&self) -> &str {
        "vector_avg"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, given: &[DataType]) -> Result<DataType> {
        match &given[0] {
            kind if is_vector(kind) || is_sparse(kind) || kind.is_null() => {
                Ok(DataType::new_list(DataType::Float64, true))
            }
            other => plan_err!("vector_avg takes lists of numbers or sparse vectors, not {other}."),
        }
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let field = |part, kind| Arc::new(Field::new(format!("{}[{part}]", call.name), kind, true));
        Ok(vec![field("sums", call.return_type().clone()), field("rows", DataType::UInt64)])
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        if call.is_distinct {
            return plan_err!("vector_avg takes no DISTINCT. Use SELECT DISTINCT in a subquery.");
        }
        Ok(Box::new(Sums::default()))
    }
}

#[derive(Debug, Default)]
struct Sums {
    by_axis: Vec<f64>,
    rows: u64,
}

impl Sums {
    /// Counts more `rows` of this length, and returns the sums that they go to.
    fn admit(&mut self, dims: usize, rows: u64) -> Result<&mut [f64]> {
        if dims > MAX_SPARSE_DIMS {
            return exec_err!(
                "vector_avg: vectors of size {dims} are too wide. The limit is {MAX_SPARSE_DIMS}."
            );
        }
        if self.rows == 0 {
            self.by_axis = vec![0.0; dims];
        } else if dims != self.by_axis.len() {
            return exec_err!(
                "vector_avg: the vectors differ in length: one has {} numbers, and another {dims}.",
                self.by_axis.len()
            );
        }
        self.rows += rows;
        Ok(&mut self.by_axis)
    }

    /// Leaves out a NULL, and a list that holds one.
    fn add_lists(&mut self, column: &ArrayRef, rows_of: impl Fn(usize) -> u64) -> Result<()> {
        let lists = cast(column, &DataType::new_large_list(DataType::Float64, true))?;
        for (row, list) in lists.as_list::<i64>().iter().enumerate() {
            let Some(list) = list.filter(|list| list.null_count() == 0) else { continue };
            let sums = self.admit(list.len(), rows_of(row))?;
            sums.iter_mut()
                .zip(list.as_primitive::<Float64Type>().values())
                .for_each(|(sum, x)| *sum += x);
        }
        Ok(())
    }

    fn divided_by(&self, count: f64) -> ScalarValue {
        let values = (self.rows > 0).then(|| self.by_axis.iter().map(|sum| Some(sum / count)));
        ScalarValue::List(Arc::new(ListArray::from_iter_primitive::<Float64Type, _, _>([values])))
    }
}

impl Accumulator for Sums {
    fn update_batch(&mut self, columns: &[ArrayRef]) -> Result<()> {
        if !is_sparse(columns[0].data_type()) {
            return self.add_lists(&columns[0], |_| 1);
        }
        let (column, mut entries) = (SparseColumn::new(&columns[0])?, Vec::new());
        for row in 0..column.rows() {
            let size = column
                .read(row, &mut entries)
                .map_err(|why| exec_datafusion_err!("vector_avg: {why}."))?;
            if let Some(dims) = size {
                let sums = self.admit(dims, 1)?;
                entries.iter().for_each(|&(axis, x)| sums[axis as usize] += x);
            }
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.add_lists(&states[0], |row| states[1].as_primitive::<UInt64Type>().value(row))
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![self.divided_by(1.0), self.rows.into()])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        Ok(self.divided_by(self.rows as f64))
    }

    fn size(&self) -> usize {
        size_of_val(self) + size_of_val(&*self.by_axis)
    }
}
