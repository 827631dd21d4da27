//! Boxes, and the balanced trees that are made of them. On a plane the third axis is 0.

use std::array::from_fn;

use super::vector::Vector;

#[derive(Clone, Copy, Debug)]
pub(super) struct Bounds {
    pub low: Vector,
    pub high: Vector,
}

#[inline(always)]
pub(super) fn greater(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}

impl Bounds {
    #[inline(always)]
    pub fn at(point: Vector) -> Self {
        Self { low: point, high: point }
    }

    #[inline(always)]
    pub fn read(&[a, b, c, x, y, z]: &[f64; 6]) -> Self {
        Self { low: [a, b, c], high: [x, y, z] }
    }

    pub fn numbers(self) -> [f64; 6] {
        from_fn(|at| if at < 3 { self.low[at] } else { self.high[at - 3] })
    }

    #[inline(always)]
    pub fn with(self, other: Self) -> Self {
        Self {
            low: from_fn(|axis| {
                if self.low[axis] < other.low[axis] { self.low[axis] } else { other.low[axis] }
            }),
            high: from_fn(|axis| greater(self.high[axis], other.high[axis])),
        }
    }

    #[inline(always)]
    pub fn padded(self, margin: f64) -> Self {
        Self { low: self.low.map(|x| x - margin), high: self.high.map(|x| x + margin) }
    }

    /// The square of the least length between them. It rounds no higher for any larger box.
    #[inline(always)]
    pub fn square_to(self, other: Self) -> f64 {
        let gap = |axis: usize| {
            greater(
                greater(self.low[axis] - other.high[axis], other.low[axis] - self.high[axis]),
                0.0,
            )
        };
        let [x, y, z] = from_fn(gap);
        x * x + y * y + z * z
    }

    #[inline(always)]
    pub fn girth(self) -> f64 {
        (0..3).map(|axis| self.high[axis] - self.low[axis]).sum()
    }

    /// The least and the greatest product of one of its points with `direction`.
    #[inline(always)]
    pub fn along(self, direction: Vector) -> [f64; 2] {
        (0..3).fold([0.0; 2], |[least, most], axis| {
            let [a, b] = [self.low[axis] * direction[axis], self.high[axis] * direction[axis]];
            [least - greater(-a, -b), most + greater(a, b)]
        })
    }
}

/// Covers some consecutive leaves. A tree's nodes are stored each before its two subtrees.
#[derive(Clone, Copy, Debug)]
pub(super) struct Node {
    pub at: u32,
    pub first: u32,
    pub leaves: u32,
}

impl Node {
    pub fn root(leaves: usize) -> Self {
        Self { at: 0, first: 0, leaves: leaves as u32 }
    }

    #[inline(always)]
    pub fn is_leaf(self) -> bool {
        self.leaves == 1
    }

    #[inline(always)]
    pub fn children(self) -> [Self; 2] {
        let half = self.leaves / 2;
        [
            Self { at: self.at + 1, first: self.first, leaves: half },
            Self { at: self.at + 2 * half, first: self.first + half, leaves: self.leaves - half },
        ]
    }

    /// Its children, each with its `square`, the lesser first.
    #[inline(always)]
    pub fn nearer_first(self, square: impl Fn(Self) -> f64) -> [(f64, Self); 2] {
        let [left, right] = self.children();
        let [a, b] = [(square(left), left), (square(right), right)];
        if b.0 < a.0 { [b, a] } else { [a, b] }
    }

    /// Visits the leaves to which a path leads that it `enters` all along.
    pub fn visit(self, enters: &impl Fn(Self) -> bool, leaf: &mut impl FnMut(usize)) {
        match enters(self) {
            true if self.is_leaf() => leaf(self.first as usize),
            true => self.children().into_iter().for_each(|child| child.visit(enters, leaf)),
            false => {}
        }
    }
}

/// Orders leaves so that those of each node lie together.
pub(super) fn arrange<T>(leaves: &mut [(Bounds, T)]) {
    /// So many tell the widest axis well enough.
    const SAMPLE: usize = 32;
    if leaves.len() <= 2 {
        return;
    }
    let center = |bounds: &Bounds, axis: usize| bounds.low[axis] + bounds.high[axis];
    let sample = leaves.iter().step_by(leaves.len().div_ceil(SAMPLE));
    let spread =
        sample.map(|it| Bounds::at(from_fn(|axis| center(&it.0, axis)))).reduce(Bounds::with);
    let width = |axis: &usize| spread.map_or(0.0, |it| it.high[*axis] - it.low[*axis]);
    let (axis, half) =
        ((0..3).max_by(|a, b| width(a).total_cmp(&width(b))).unwrap_or(0), leaves.len() / 2);
    leaves.select_nth_unstable_by(half, |a, b| center(&a.0, axis).total_cmp(&center(&b.0, axis)));
    let (left, right) = leaves.split_at_mut(half);
    arrange(left);
    arrange(right);
}

/// Writes the boxes of the tree over one or more `leaves`, and returns the root's.
pub(super) fn build<T>(leaves: &[(Bounds, T)], nodes: &mut [[f64; 6]]) -> Bounds {
    let (half, (own, beneath)) = (leaves.len() / 2, nodes.split_at_mut(1));
    let bounds = match leaves {
        [leaf] => leaf.0,
        _ => build(&leaves[..half], beneath)
            .with(build(&leaves[half..], &mut beneath[2 * half - 1..])),
    };
    own[0] = bounds.numbers();
    bounds
}

/// A tree that owns its boxes.
pub(super) struct Tree<T> {
    nodes: Vec<[f64; 6]>,
    pub leaves: Vec<T>,
}

impl<T> Tree<T> {
    pub fn new(mut leaves: Vec<(Bounds, T)>) -> Self {
        let mut nodes = vec![[0.0; 6]; (2 * leaves.len()).saturating_sub(1)];
        if !leaves.is_empty() {
            arrange(&mut leaves);
            build(&leaves, &mut nodes);
        }
        Self { nodes, leaves: leaves.into_iter().map(|it| it.1).collect() }
    }

    pub fn root(&self) -> Option<Node> {
        (!self.leaves.is_empty()).then(|| Node::root(self.leaves.len()))
    }

    #[inline(always)]
    pub fn bounds(&self, node: Node) -> Bounds {
        Bounds::read(&self.nodes[node.at as usize])
    }

    /// Visits the leaves whose boxes meet this one.
    pub fn meeting(&self, bounds: Bounds, mut visit: impl FnMut(&T)) {
        let enters = |node| self.bounds(node).square_to(bounds) == 0.0;
        self.root()
            .into_iter()
            .for_each(|root| root.visit(&enters, &mut |leaf| visit(&self.leaves[leaf])));
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.nodes) + size_of_val(&*self.leaves)
    }
}
