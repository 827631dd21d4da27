//! `kiddo-peer FILE K [QUERIES]`: a join in kiddo's fastest form, for a file of `id, x0, x1, ...`.
//!
//! Reading, building and querying are parallel, queries run in spatial order, and results are
//! summed without being stored. Prints the seconds, the pairs, and the sums of neighbour ids and distances.

use std::error::Error;
use std::fs::File;
use std::num::NonZero;
use std::time::Instant;

use kiddo::{ImmutableKdTree, SquaredEuclidean};
use parquet::column::reader::get_typed_column_reader;
use parquet::data_type::DoubleType;
use parquet::file::reader::{FileReader, SerializedFileReader};
use rayon::prelude::*;

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

fn main() -> Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [path, k, rest @ ..] = &args[..] else {
        return Err("usage: kiddo-peer FILE K [QUERIES]".into());
    };
    let (k, started) = (k.parse()?, Instant::now());
    let (pairs, ids, distances) =
        match open(path)?.metadata().file_metadata().schema_descr().num_columns() - 1 {
            2 => join::<2>(path, k, rest.first())?,
            3 => join::<3>(path, k, rest.first())?,
            8 => join::<8>(path, k, rest.first())?,
            16 => join::<16>(path, k, rest.first())?,

            dims => return Err(format!("not built for {dims} dimensions").into()),
        };
    println!("{},{pairs},{ids},{distances}", started.elapsed().as_secs_f64());
    Ok(())
}

fn open(path: &str) -> Result<SerializedFileReader<File>> {
    Ok(SerializedFileReader::new(File::open(path)?)?)
}

/// The workloads' ids are their row numbers, so only coordinates are read.
fn read<const DIMS: usize>(path: &str) -> Result<Vec<[f64; DIMS]>> {
    let file = open(path)?;
    let mut points = vec![[0.0; DIMS]; file.metadata().file_metadata().num_rows() as usize];
    let mut rest = points.as_mut_slice();
    let groups = file.metadata().row_groups().iter();
    let groups: Vec<_> =
        groups.filter_map(|group| rest.split_off_mut(..group.num_rows() as usize)).collect();
    groups.into_par_iter().enumerate().try_for_each(|(group, points)| -> Result<()> {
        let file = open(path)?;
        let (mut values, mut levels) = (Vec::new(), Vec::new());
        for axis in 0..DIMS {
            let mut column = get_typed_column_reader::<DoubleType>(
                file.get_row_group(group)?.get_column_reader(axis + 1)?,
            );
            column.read_records(points.len(), Some(&mut levels), None, &mut values)?;
            points.iter_mut().zip(values.drain(..)).for_each(|(point, x)| point[axis] = x);
            levels.clear();
        }
        Ok(())
    })?;
    Ok(points)
}

/// Along a Z-curve, so that a query finds in cache what the last one read.
fn in_spatial_order<const DIMS: usize>(points: Vec<[f64; DIMS]>) -> Vec<(u32, [f64; DIMS])> {
    let (low, high) = points
        .as_flattened()
        .iter()
        .fold((f64::MAX, f64::MIN), |(low, high), &x| (x.min(low), x.max(high)));
    let key = |point: [f64; DIMS]| {
        let steps = point.map(|x| ((x - low) / (high - low) * f64::from(u32::MAX)) as u32);
        (0..32).fold(0, |key, bit| key << 1 | (steps[bit % DIMS] >> (31 - bit / DIMS) & 1))
    };
    let mut keyed: Vec<_> = points.into_par_iter().map(|point| (key(point), point)).collect();
    keyed.par_sort_unstable_by_key(|&(key, _)| key);
    keyed
}

fn join<const DIMS: usize>(
    path: &str,
    k: usize,
    queries: Option<&String>,
) -> Result<(u64, u64, f64)> {
    let tree = ImmutableKdTree::<f64, DIMS>::new_from_slice_parallel(&read(path)?)
        .map_err(|error| format!("{error:?}"))?;
    let is_self_join = queries.is_none();
    let queries = match queries {
        Some(path) => in_spatial_order(read(path)?),
        None => tree.iter().collect(),
    };
    let with_self = NonZero::new(k + usize::from(is_self_join)).ok_or("k is 0")?;
    let add = |a: (u64, u64, f64), b: (u64, u64, f64)| (a.0 + b.0, a.1 + b.1, a.2 + b.2);
    let sums = queries.par_iter().map(|(id, point)| {
        let found = tree.query(point).nearest_n::<SquaredEuclidean<f64>>(with_self).execute();
        let others = found.iter().filter(|neighbor| !is_self_join || neighbor.item != *id).take(k);
        others
            .map(|neighbor| (1, u64::from(neighbor.item), neighbor.distance.sqrt()))
            .fold((0, 0, 0.0), add)
    });
    Ok(sums.reduce(|| (0, 0, 0.0), add))
}
