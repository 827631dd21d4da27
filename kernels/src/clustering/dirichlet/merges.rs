//! Proposes merges from one pass's overlaps, and judges them by the next pass's sums.

use super::component::{Component, Expected};
use super::prior::Prior;

/// Each cluster proposes to merge with this many others.
const PARTNERS: usize = 3;
/// Clusters are linked if they overlap in this share of the smaller.
const LINKING_SHARE: f64 = 0.05;
const LEAST_SIZE: f64 = 0.001;

fn merged<C: Component>(expected: &Expected<C>, members: &[usize]) -> C {
    let first = expected.clusters[members[0]].clone();
    members[1..].iter().fold(first, |all, &member| all.merged(&expected.clusters[member]))
}

/// Disjoint proposals that raise the bound, best first. Whole groups get their turn when no pair
/// does: one blob in many pieces may gain only by becoming whole.
pub(super) fn accept<'a, C: Component>(
    prior: &Prior,
    expected: &Expected<C>,
    proposals: &'a [Vec<usize>],
) -> Vec<&'a [usize]> {
    let sizes: Vec<_> = expected.clusters.iter().map(C::size).collect();
    let apart: Vec<_> = (expected.clusters.iter().zip(&expected.entropies))
        .map(|(cluster, entropy)| cluster.evidence(prior) + entropy)
        .collect();
    let sticks = prior.stick_bound(sizes.clone());
    let gains = proposals.iter().zip(&expected.joint_entropies).map(|(members, entropy)| {
        let cluster = merged(expected, members);
        let others = (0..sizes.len()).filter(|at| !members.contains(at)).map(|at| sizes[at]);
        let together = cluster.evidence(prior)
            + entropy
            + prior.stick_bound(others.chain([cluster.size()]).collect());
        (together - sticks - members.iter().map(|&at| apart[at]).sum::<f64>(), &members[..])
    });
    let mut gains: Vec<_> = gains.filter(|&(gain, _)| gain > 0.0).collect();
    if gains.iter().any(|(_, members)| members.len() == 2) {
        gains.retain(|(_, members)| members.len() == 2);
    }
    gains.sort_by(|a, b| b.0.total_cmp(&a.0));

    let (mut is_taken, mut accepted) = (vec![false; sizes.len()], Vec::new());
    for (_, members) in gains {
        if members.iter().all(|&member| !is_taken[member]) {
            members.iter().for_each(|&member| is_taken[member] = true);
            accepted.push(members);
        }
    }
    accepted
}

/// The clusters after the `accepted` merges, largest first, and the next proposals.
pub(super) fn regroup<C: Component>(
    expected: &Expected<C>,
    accepted: &[&[usize]],
) -> (Vec<C>, Vec<Vec<usize>>) {
    let alone =
        (0..expected.clusters.len()).filter(|at| !accepted.iter().any(|it| it.contains(at)));
    let sets = accepted.iter().map(|members| members.to_vec()).chain(alone.map(|at| vec![at]));
    let mut sets: Vec<_> = sets.map(|members| (merged(expected, &members), members)).collect();
    sets.retain(|(cluster, _)| cluster.size() >= LEAST_SIZE);
    sets.sort_by(|a, b| b.0.size().total_cmp(&a.0.size()));
    let (clusters, sets): (Vec<_>, Vec<_>) = sets.into_iter().unzip();
    let overlap = |a: usize, b: usize| -> f64 {
        sets[a].iter().flat_map(|&a| sets[b].iter().map(move |&b| expected.overlap(a, b))).sum()
    };

    let mut proposals = Vec::new();
    for a in 0..sets.len() {
        let mut partners: Vec<_> =
            (0..sets.len()).filter(|&b| b != a).map(|b| (overlap(a, b), b)).collect();
        partners.sort_by(|a, b| b.0.total_cmp(&a.0));
        proposals.extend(partners.iter().take(PARTNERS).map(|&(_, b)| vec![a.min(b), a.max(b)]));
    }
    proposals.sort();
    proposals.dedup();
    let is_linked = |a: usize, b: usize| {
        overlap(a, b) > LINKING_SHARE * clusters[a].size().min(clusters[b].size())
    };
    proposals
        .extend(linked_groups(sets.len(), is_linked).into_iter().filter(|group| group.len() > 2));
    (clusters, proposals)
}

fn linked_groups(count: usize, is_linked: impl Fn(usize, usize) -> bool) -> Vec<Vec<usize>> {
    let (mut left, mut groups): (Vec<_>, _) = ((0..count).collect(), Vec::new());
    while let Some(first) = left.pop() {
        let (mut group, mut visited) = (vec![first], 0);
        while let Some(&member) = group.get(visited) {
            group.extend(left.extract_if(.., |other| is_linked(member, *other)));
            visited += 1;
        }
        groups.push(group);
    }
    groups
}
