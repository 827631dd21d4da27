//! A balance model as a table. Its bins describe themselves, so it holds no list of edges.

mod read;
mod write;

use pknn_udfs::balance::Cuts;
pub(super) use read::StoredCounts;
pub(super) use write::EmitCounts;

const CATEGORY: &str = "= ";

/// None for NULL's bin.
fn describe_bin(cuts: &Cuts, bin: usize) -> Option<String> {
    match cuts {
        Cuts::Edges(edges) if bin <= edges.len() => {
            let low = edges[..bin].last().unwrap_or(&f64::NEG_INFINITY);
            Some(format!("[{low:?}, {:?})", edges.get(bin).unwrap_or(&f64::INFINITY)))
        }
        Cuts::Categories(names) => names.get(bin).map(|name| format!("{CATEGORY}{name}")),
        _ => None,
    }
}

/// The cuts whose bins have just these descriptions, if there are any.
fn parse_bins<'a>(descriptions: impl Iterator<Item = &'a str> + Clone) -> Option<Cuts> {
    let names = descriptions.clone().map(|text| text.strip_prefix(CATEGORY).map(String::from));
    if let Some(mut names) = names.collect::<Option<Vec<_>>>() {
        names.sort();
        return Some(Cuts::Categories(names));
    }
    let lows = descriptions.map(|text| text.strip_prefix('[')?.split_once(',')?.0.parse().ok());
    let mut edges = lows.collect::<Option<Vec<f64>>>()?;
    edges.retain(|edge| edge.is_finite());
    edges.sort_by(f64::total_cmp);
    Some(Cuts::Edges(edges))
}
