//! How alike workloads are, by where their time goes.

use fathomer_results::{Mode, Profile};

use crate::profile::{class_ms, totals};

/// Each line is a workload, a mode, a backend and the share of each class. `docs/figures.md` says
/// how they were measured.
const REFERENCES: &str = include_str!("references.csv");

/// One less the cosine: 0 for the same mix, and 1 for nothing in common.
pub fn distance(a: &[f64], b: &[f64]) -> f64 {
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(x, y)| x * y).sum::<f64>();
    let lengths = (dot(a, a) * dot(b, b)).sqrt();
    if lengths > 0.0 { (1.0 - dot(a, b) / lengths).max(0.0) } else { 1.0 }
}

/// Between each two profiles of one backend, over its types of operation.
pub fn distances(profiles: &[&Profile]) -> Vec<Vec<f64>> {
    let types: Vec<_> =
        profiles.iter().map(|profile| totals(profile, |site| site.name.clone())).collect();
    let names: std::collections::BTreeSet<_> =
        types.iter().flat_map(|types| types.keys()).collect();
    let times: Vec<Vec<_>> = types
        .iter()
        .map(|own| {
            names.iter().map(|&name| own.get(name).map_or(0.0, |work| work.self_ms)).collect()
        })
        .collect();
    times.iter().map(|a| times.iter().map(|b| distance(a, b)).collect()).collect()
}

#[derive(Debug, PartialEq)]
pub enum Tree {
    Leaf(usize),
    /// With the mean distance between the two sides' leaves.
    Join(Box<[Tree; 2]>, f64),
}

impl Tree {
    /// By average linkage.
    pub fn of(distances: &[Vec<f64>]) -> Option<Self> {
        let mut trees: Vec<_> = (0..distances.len()).map(Self::Leaf).collect();
        while trees.len() > 1 {
            let leaves: Vec<_> = trees.iter().map(Self::leaves).collect();
            let mean = |a: &[usize], b: &[usize]| {
                a.iter().flat_map(|&a| b.iter().map(move |&b| distances[a][b])).sum::<f64>()
                    / (a.len() * b.len()) as f64
            };
            let pairs = (0..trees.len()).flat_map(|a| (a + 1..trees.len()).map(move |b| (a, b)));
            let (height, a, b) = pairs
                .map(|(a, b)| (mean(&leaves[a], &leaves[b]), a, b))
                .min_by(|x, y| x.0.total_cmp(&y.0))?;
            let (second, first) = (trees.remove(b), trees.remove(a));
            trees.insert(a, Self::Join([first, second].into(), height));
        }
        trees.pop()
    }

    pub fn leaves(&self) -> Vec<usize> {
        match self {
            Self::Leaf(leaf) => vec![*leaf],
            Self::Join(sides, _) => sides.iter().flat_map(Self::leaves).collect(),
        }
    }

    pub fn height(&self) -> f64 {
        if let Self::Join(_, height) = self { *height } else { 0.0 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Nearest {
    pub workload: &'static str,
    pub mode: Mode,
    pub distance: f64,
}

/// The reference workload, other than `own`, whose shares of the classes are most like these.
pub fn nearest(profile: &Profile, own: &str) -> Option<Nearest> {
    let classes = class_ms(profile);
    let measure = |line: &'static str| {
        let [workload, mode, _backend, shares @ ..] = &line.split(',').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let shares: Vec<f64> =
            shares.iter().map(|share| share.parse().ok()).collect::<Option<_>>()?;
        let mode = if *mode == "train" { Mode::Train } else { Mode::Infer };
        Some(Nearest { workload, mode, distance: distance(&classes, &shares) })
    };
    let others =
        REFERENCES.lines().filter_map(measure).filter(|it| it.workload != own && it.distance < 1.0);
    others.min_by(|a, b| a.distance.total_cmp(&b.distance))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// SciPy's `linkage(pdist(points, "cosine"), "average")` joins at these heights.
    #[test]
    fn clusters_are_scipys() {
        let points = [[9.0, 1.0, 0.0], [0.0, 1.0, 5.0], [7.0, 2.0, 1.0], [1.0, 4.0, 2.0]];
        let tree = Tree::of(&points.map(|a| points.map(|b| distance(&a, &b)).to_vec())).unwrap();
        let Tree::Join(sides, top) = &tree else { panic!("{tree:?}") };
        assert_eq!(tree.leaves(), [0, 2, 1, 3]);
        for (height, expected) in [sides[0].height(), sides[1].height(), *top]
            .into_iter()
            .zip([0.023191, 0.400855, 0.743356])
        {
            assert!((height - expected).abs() < 1e-6, "{height}");
        }
    }
}
