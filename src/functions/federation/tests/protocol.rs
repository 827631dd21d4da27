//! What honest parties get, and what they show.

use std::collections::{BTreeSet, HashSet};

use pknn_kernels::random::Draws;
use pknn_udfs::federation::Method;

use super::{Federation, IDS_PER_OWNER, approximate};
use crate::common::to_bytes;
use crate::functions::federation::messages::{Ask, Reply};
use crate::functions::federation::querier::Querier;

#[tokio::test]
async fn the_toy_example_finds_seven_in_one_round_and_eight_in_two() {
    let squares = [[0, 1, 1, 2, 2, 2, 4, 4], [0, 1, 1, 1, 1, 5, 5, 8], [1, 1, 2, 2, 5, 8, 8, 8]];
    let rows = squares.map(|list| list.map(|square| [f64::from(square).sqrt(), 0.0]).to_vec());
    let federation = Federation::new(&rows).await;
    for (method, expected) in [(approximate(1), 7), (approximate(2), 8), (Method::Exact, 8)] {
        let found = federation.nearest([0.0, 0.0], 8, method).await;
        let right = found.iter().filter(|(_, distance)| *distance <= 1.0).count();
        assert_eq!((found.len(), right), (8, expected), "{method:?}");
    }
}

#[tokio::test]
async fn empty_and_short_owners_ties_and_duplicates_give_the_right_number_of_rows() {
    for seed in 0..40 {
        let mut draws = Draws::new(seed, 0, 0);
        let mut below = |limit: usize| (draws.uniform() * limit as f64) as usize;
        let (side, unit) = ([1, 3, 1000][below(3)], [1.0, 1e-140, 1e140][below(3)]);
        let rows: Vec<Vec<_>> = (0..3 + below(4))
            .map(|_| {
                let len = [0, 1, below(8), below(60)][below(4)];
                (0..len).map(|_| [(); 2].map(|()| below(side) as f64 * unit)).collect()
            })
            .collect();
        let distance = |[x, y]: &[f64; 2]| (x * x + y * y).sqrt();
        let mut all: Vec<_> = rows.iter().flatten().map(distance).collect();
        all.sort_by(f64::total_cmp);
        let federation = Federation::new(&rows).await;
        for method in [approximate(1), approximate(1 + below(20)), Method::Exact] {
            let k = 1 + below(40);
            let found = federation.nearest([0.0, 0.0], k, method).await;
            let ids: HashSet<_> = found.iter().map(|(id, _)| id).collect();
            assert_eq!([found.len(), ids.len()], [k.min(all.len()); 2], "seed {seed}, {method:?}");
            for (&(id, reported), &exact) in found.iter().zip(&all) {
                let row = &rows[(id / IDS_PER_OWNER - 1) as usize][(id % IDS_PER_OWNER) as usize];
                assert!(
                    reported == distance(row) && (method != Method::Exact || reported == exact)
                );
            }
        }
    }
}

#[tokio::test]
async fn the_querier_receives_nothing_in_the_clear_and_the_same_sizes_from_all() {
    let line = |from: f64| (0..20).map(|at| [from + f64::from(at) / 7.0, 0.0]).collect::<Vec<_>>();
    // The second gives every row, and the third none. Neither is an end of the carry chain.
    let federation = Federation::new(&[line(1e9), line(0.5), Vec::new(), line(2e9)]).await;
    for method in [approximate(1), approximate(4), Method::Exact] {
        let (mut links, terms) = (federation.links(), federation.terms([0.0, 0.0], 12, method));
        let rows = Querier::new(&mut links).query(&terms).await.unwrap();
        let ids = (0..12).map(|at| (2 * IDS_PER_OWNER + at).to_string().into_bytes());
        let distances = line(0.5).into_iter().map(|[x, _]| x.to_le_bytes().to_vec());
        let secrets: Vec<_> = ids.chain(distances).collect();
        let holds = |bytes: &[u8], part: &[u8]| bytes.windows(part.len()).any(|it| it == part);
        assert!(secrets[..24].iter().all(|secret| holds(&rows.concat(), secret)));

        let (mut sizes, mut words) = (Vec::new(), BTreeSet::new());
        for link in &links {
            let replies: Vec<_> = link.record.iter().map(|(_, it)| to_bytes(it).unwrap()).collect();
            assert!(!secrets.iter().any(|secret| holds(&replies.concat(), secret)));
            sizes.push(replies.iter().map(Vec::len).collect::<Vec<_>>());
            for (request, reply) in &link.record {
                let (Reply::Term(term) | Reply::Took { taken: term, .. }) = reply else {
                    assert!(matches!((&request.ask, reply), (Ask::Open(_), Reply::Opened(_))));
                    continue;
                };
                assert!(term.words().all(|word| words.insert(word)), "a mask is used twice");
            }
        }
        assert_eq!(sizes[1], sizes[2]);
        // Counts, logarithms and weights are all within 2⁸⁹ of zero.
        assert!(words.iter().all(|word| word.cast_signed().unsigned_abs() > 1 << 89));
        let ones: u32 = words.iter().map(|word| word.count_ones()).sum();
        assert!((f64::from(ones) / words.len() as f64 - 64.0).abs() < 1.0);
    }
}
