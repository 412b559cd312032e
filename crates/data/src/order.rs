//! Which samples go into which batch: the held-out tenth, length buckets and shuffled epochs.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use rand::Rng;
use rand::seq::SliceRandom;

use crate::images::WINDOW;
use crate::samples::{Lengths, stream};

/// Each bucket's shape is compiled, so there are few.
const MAX_BUCKETS: usize = 6;
const LENGTH_STEP: usize = 4;
/// Prefetching threads can be an epoch or two apart.
const CACHED_EPOCHS: usize = 4;

/// Whether a group, of so many, is in the held-out tenth. One is drawn from each ten in a row, so
/// that data sorted by class is split evenly and data that cycles through its classes is too.
pub(crate) fn is_held_out(group: usize, groups: usize) -> bool {
    groups > 1
        && group % 10
            == stream("held out", [group as u64 / 10, 0, 0]).random_range(0..groups.min(10))
}

/// Samples sorted into a few shapes, each of which holds those before it.
pub(crate) struct Buckets {
    shapes: Vec<Lengths>,
    of_sample: Vec<u8>,
}

impl Buckets {
    pub fn new(lengths: &[Lengths]) -> Self {
        let rounded = |lengths: &Lengths| lengths.map(|n| n.max(1).next_multiple_of(LENGTH_STEP));
        let longer = |lengths: &Lengths| rounded(lengths)[0].max(rounded(lengths)[1]);
        let mut counts = BTreeMap::new();
        for lengths in lengths {
            *counts.entry(longer(lengths)).or_default() += 1;
        }
        let edges = cheapest_edges(&counts.into_iter().collect::<Vec<_>>());
        let mut shapes = vec![[0; 2]; edges.len()];
        let of_sample = lengths.iter().map(|lengths| {
            let bucket = edges.partition_point(|&edge| edge < longer(lengths));
            for shape in &mut shapes[bucket..] {
                *shape = [0, 1].map(|axis| shape[axis].max(rounded(lengths)[axis]));
            }
            bucket as u8
        });
        Self { of_sample: of_sample.collect(), shapes }
    }

    /// The smallest shape that holds all these samples.
    pub fn shape(&self, samples: &[usize]) -> Lengths {
        let bucket = samples.iter().map(|&sample| self.of_sample[sample]).max();
        self.shapes[usize::from(bucket.unwrap_or(0))]
    }

    /// Keeps the order within a bucket.
    pub fn sort(&self, samples: &mut [usize]) {
        samples.sort_by_key(|&sample| self.of_sample[sample]);
    }
}

/// The lengths to pad to that waste the least, given each length's count in rising order.
fn cheapest_edges(counts: &[(usize, usize)]) -> Vec<usize> {
    let mut before = vec![0];
    for (_, count) in counts {
        before.push(before[before.len() - 1] + count);
    }
    // The cost and the edges of the best way to cover the first so many lengths.
    let mut best = vec![(usize::MAX, Vec::new()); counts.len() + 1];
    best[0].0 = 0;
    for _ in 0..MAX_BUCKETS {
        for end in (1..=counts.len()).rev() {
            let edge = counts[end - 1].0;
            let cost = |at: usize| best[at].0.saturating_add((before[end] - before[at]) * edge);
            let start = (0..end).min_by_key(|&start| cost(start)).unwrap_or(0);
            best[end] = (cost(start), [&best[start].1[..], &[edge]].concat());
        }
    }
    best.swap_remove(counts.len()).1
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Epoch {
    pub samples: usize,
    pub batch: usize,
    pub bucketed: bool,
    pub seed: u64,
    pub number: u64,
}

impl Epoch {
    /// Whole batches, side by side. A batch larger than the dataset repeats it.
    /// `blocks` are the runs of samples that are fetched together.
    fn order(self, buckets: Option<&Buckets>, blocks: &[Range<usize>]) -> Vec<usize> {
        let random = &mut stream("epoch", [self.seed, self.number, 0]);
        let mut order = Vec::new();
        while order.len() < self.batch {
            let mut blocks = blocks.to_vec();
            blocks.shuffle(random);
            for window in blocks.chunks(WINDOW) {
                let start = order.len();
                order.extend(window.iter().cloned().flatten());
                order[start..].shuffle(random);
            }
        }
        // Dropping the partial batch before bucketing gives rare lengths their share.
        order.truncate((self.samples / self.batch).max(1) * self.batch);
        let Some(buckets) = buckets else { return order };
        buckets.sort(&mut order);
        let mut batches: Vec<_> = order.chunks(self.batch).collect();
        batches.shuffle(random);
        batches.concat()
    }
}

/// The orders of the last few epochs.
#[derive(Default)]
pub(crate) struct Epochs(Mutex<Vec<(Epoch, Arc<Vec<usize>>)>>);

impl Epochs {
    pub fn order(
        &self,
        epoch: Epoch,
        buckets: Option<&Buckets>,
        blocks: &[Range<usize>],
    ) -> Arc<Vec<usize>> {
        let mut cached = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, order)) = cached.iter().find(|(known, _)| *known == epoch) {
            return order.clone();
        }
        let order = Arc::new(epoch.order(buckets, blocks));
        cached.insert(0, (epoch, order.clone()));
        cached.truncate(CACHED_EPOCHS);
        order
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn a_tenth_is_held_out_of_sorted_and_of_cycling_classes() {
        let held: Vec<_> = (0..1000).filter(|&group| is_held_out(group, 1000)).collect();
        assert!(held.iter().map(|group| group / 10).eq(0..100));
        assert_eq!(held.iter().map(|group| group % 10).collect::<BTreeSet<_>>().len(), 10);
        for groups in 1..=10 {
            let held = (0..groups).filter(|&group| is_held_out(group, groups)).count();
            assert_eq!(held, usize::from(groups > 1));
        }
    }

    #[test]
    fn the_rarest_close_lengths_share_a_bucket() {
        let counts = [(4, 9), (8, 9), (12, 1), (16, 9), (20, 9), (24, 9), (400, 1)];
        assert_eq!(cheapest_edges(&counts), [4, 8, 16, 20, 24, 400]);
        assert_eq!(cheapest_edges(&counts[..2]), [4, 8]);
    }

    #[test]
    fn bucketed_epochs_repeat_no_sample_and_fit_it_in_one_of_few_shapes() {
        for seed in 0..20 {
            let random = &mut stream("test", [seed, 0, 0]);
            let (samples, batch) = (random.random_range(20..400), random.random_range(1..20));
            let lengths: Vec<Lengths> =
                (0..samples).map(|_| [90, 40].map(|most| random.random_range(0..most))).collect();
            let buckets = Buckets::new(&lengths);
            let epoch = Epoch { samples, batch, bucketed: true, seed, number: 0 };
            let order = epoch.order(Some(&buckets), std::slice::from_ref(&(0..samples)));
            assert_eq!(order.iter().collect::<BTreeSet<_>>().len(), samples / batch * batch);
            let mut shapes = BTreeSet::new();
            for rows in order.chunks(batch) {
                let shape = buckets.shape(rows);
                assert!(rows.iter().all(|&r| (0..2).all(|axis| lengths[r][axis] <= shape[axis])));
                shapes.insert(shape);
            }
            assert!(shapes.len() <= MAX_BUCKETS && (shapes.len() > 1 || samples < 3 * batch));
        }
    }
}
