//! What a column's name says of it.

use std::collections::HashMap;

const LONGITUDE: &[&str] = &["lon", "lng", "long", "longitude"];
const LATITUDE: &[&str] = &["lat", "latitude"];

/// In lower case. A word ends at a sign or a digit, or before a capital, as in `pickupLat`.
fn words(name: &str) -> Vec<String> {
    let letters: Vec<char> = name.chars().collect();
    let continues = |a: &char, b: &char| {
        a.is_alphabetic() && b.is_alphabetic() && !(a.is_lowercase() && b.is_uppercase())
    };
    let words = letters.chunk_by(continues).filter(|word| word[0].is_alphanumeric());
    words.map(|word| String::from_iter(word).to_lowercase()).collect()
}

fn has_word(name: &str, wanted: &[&str]) -> bool {
    words(name).iter().any(|word| wanted.contains(&word.as_str()))
}

pub fn is_longitude(name: &str) -> bool {
    has_word(name, LONGITUDE) && !has_word(name, LATITUDE)
}

pub fn is_latitude(name: &str) -> bool {
    has_word(name, LATITUDE) && !has_word(name, LONGITUDE)
}

pub(crate) fn is_in_radians(name: &str) -> bool {
    has_word(name, &["rad", "radian", "radians"])
}

/// The positions of each longitude and its latitude, whose names are otherwise the same.
pub(crate) fn longitudes_and_latitudes(names: &[impl AsRef<str>]) -> Vec<[usize; 2]> {
    let names: Vec<_> = names.iter().map(|name| name.as_ref().to_lowercase()).collect();
    let positions: HashMap<_, _> = names.iter().zip(0..).collect();
    let latitude_of = |name: &str| {
        let places = LONGITUDE.iter().flat_map(|word| name.match_indices(word));
        let mut partners = places.flat_map(|(at, word)| {
            let (before, after) = (&name[..at], &name[at + word.len()..]);
            LATITUDE.iter().map(move |latitude| format!("{before}{latitude}{after}"))
        });
        partners.find_map(|partner| positions.get(&partner).copied())
    };
    names.iter().enumerate().filter_map(|(at, name)| Some([at, latitude_of(name)?])).collect()
}

/// Of two features. None if their names do not say.
pub fn is_latitude_first(names: &[impl AsRef<str>]) -> Option<bool> {
    let [a, b] = names else { return None };
    let (a, b) = (a.as_ref(), b.as_ref());
    match longitudes_and_latitudes(&[a, b]).first() {
        Some(&[longitude, _]) => Some(longitude == 1),
        None if is_longitude(a) || is_latitude(b) => Some(false),
        None => (is_latitude(a) || is_longitude(b)).then_some(true),
    }
}

/// Such as `lat`, `y` or `x0`.
pub(crate) fn is_coordinate(name: &str) -> bool {
    let axis = name.trim_end_matches(|it: char| it.is_ascii_digit());
    is_longitude(name)
        || is_latitude(name)
        || ["x", "y", "z"].iter().any(|it| it.eq_ignore_ascii_case(axis))
}

/// The positions of a longitude and its latitude or else of `x`, `y` and any `z`, in their order.
pub(crate) fn place_among(names: &[&str]) -> Option<Vec<usize>> {
    let axis = |axis: &str| names.iter().position(|name| name.eq_ignore_ascii_case(axis));
    let mut place = match longitudes_and_latitudes(names).first() {
        Some(pair) => pair.to_vec(),
        None => [axis("x")?, axis("y")?].into_iter().chain(axis("z")).collect(),
    };
    place.sort_unstable();
    Some(place)
}

/// Whether its values name rows, and measure nothing. pandas calls a nameless index `Unnamed: 0`.
pub(crate) fn is_key(name: &str) -> bool {
    match &words(name)[..] {
        [] => name.is_empty(),
        [only] => only == "id" || only == "index",
        [.., last] => last == "id" || last == "key" || name.starts_with("Unnamed: "),
    }
}

/// The keys that our functions add, with any prefix.
pub(crate) fn is_added_key(name: &str) -> bool {
    ["cluster_id", "topic_id", "term_id", "neighbor_id"].iter().any(|key| name.ends_with(key))
}

/// The columns that our functions add, each with one that always comes with it.
const OUTPUTS: [(&str, &str); 15] = [
    ("silhouette", "silhouette"),
    ("log_likelihood", "cluster_id"),
    ("log_likelihood", "topic_id"),
    ("k_distance", "lrd"),
    ("lrd", "lof"),
    ("lof", "lof"),
    ("is_core", "cluster_id"),
    ("distance", "cluster_id"),
    ("memberships", "cluster_id"),
    ("probability", "cluster_id"),
    ("topic_weights", "topic_id"),
    ("rank", "neighbor_id"),
    ("distance", "neighbor_id"),
    ("duplicate_of", "distance"),
    ("distance", "duplicate_of"),
];

/// As those, but tables have such columns of their own, so a name alone says nothing.
const COMMON_OUTPUTS: [(&str, &str); 5] = [
    ("outlier_score", "core_distance"),
    ("core_distance", "outlier_score"),
    ("position", "reachability"),
    ("reachability", "core_distance"),
    ("core_distance", "reachability"),
];

/// Whether some function adds a column of just this name.
pub(crate) fn is_output(name: &str) -> bool {
    OUTPUTS
        .iter()
        .map(|(output, _)| *output)
        .chain(["part"])
        .any(|it| it.eq_ignore_ascii_case(name))
}

/// Whether a column that is not text is a result by its name alone, as it must be in CSV.
pub fn is_result(name: &str) -> bool {
    // With a prefix, a `body_part` may well be given.
    ["part", "rank"].contains(&name)
        || ["cluster_id", "topic_id", "is_core"].iter().any(|it| name.ends_with(it))
}

/// Whether a column with the mark of an added one is a result, and no pandas index.
pub fn is_result_if_marked(name: &str) -> bool {
    let mut names = OUTPUTS
        .iter()
        .chain(&COMMON_OUTPUTS)
        .flat_map(|&(output, companion)| [output, companion])
        .chain(["part", "prediction", "nearest_point"]);
    name.starts_with("neighbor_") || names.any(|it| name.ends_with(it))
}

/// Whether the table's other columns show that a function added this one, with any prefix.
pub(crate) fn is_output_beside(name: &str, has_column: impl Fn(&str) -> bool) -> bool {
    let accompanied = OUTPUTS.iter().chain(&COMMON_OUTPUTS).any(|(output, companion)| {
        name.strip_suffix(output).is_some_and(|prefix| match output == companion {
            true => prefix.is_empty() || prefix.ends_with('_'),
            false => has_column(&format!("{prefix}{companion}")),
        })
    });
    accompanied || (name.starts_with("neighbor_") && has_column("neighbor_id"))
}

/// By the exact name or, failing that, in any case.
pub fn position_of<'a>(
    name: &str,
    mut names: impl Iterator<Item = &'a String> + Clone,
) -> Option<usize> {
    let exact = names.clone().position(|other| other == name);
    exact.or_else(|| names.position(|other| other.to_lowercase() == name.to_lowercase()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn degrees_share_all_of_their_names_but_the_axis() {
        for names in [
            ["lon", "lat"],
            ["Longitude", "LAT"],
            ["pickup_lng", "pickup_lat"],
            ["decimalLongitude", "decimalLatitude"],
            ["INTPTLON", "INTPTLAT"],
            ["long2", "lat2"],
        ] {
            assert_eq!(longitudes_and_latitudes(&names), [[0, 1]], "{names:?}");
            assert_eq!(longitudes_and_latitudes(&[names[1], names[0]]), [[1, 0]], "{names:?}");
        }
        for names in [["long_jump", "lat_pulldown"], ["lon", "latency"], ["lon1", "lat2"]] {
            assert!(longitudes_and_latitudes(&names).is_empty(), "{names:?}");
        }
    }

    #[test]
    fn keys_end_in_a_word_for_one() {
        let keys = ["user_id", "userId", "CustomerID", "Order ID", "o_key", "index", "Unnamed: 0"];
        assert!(keys.into_iter().all(is_key));
        assert!(!["acid", "key", "heat_index", "idle", "monkey", "%"].into_iter().any(is_key));
    }
}
