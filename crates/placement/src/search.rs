//! Finds good layouts, by replaying each that it thinks of.

use crate::{Cluster, Forecast, Layout, Work};

const MOST_STAGES: usize = 16;
const MOST_MICRO: usize = 32;

impl Forecast {
    /// What fits comes before what is quick.
    pub fn beats(&self, other: &Self) -> bool {
        (self.excess_bytes, self.step_s) < (other.excess_bytes, other.step_s)
    }
}

/// The best layout for each number of stages that divides the ranks and leaves equal shares of the batch.
pub fn candidates(
    work: &Work,
    ranks: usize,
    batch: usize,
    cluster: &Cluster<'_>,
) -> Vec<(Layout, Forecast)> {
    let of_stages = |stages: usize| {
        let (replicas, parts) = (ranks / stages, (0..=MOST_MICRO.ilog2()).map(|power| 1 << power));
        let layouts = parts.filter(|micro| batch.is_multiple_of(replicas * micro));
        let layouts =
            layouts.map(|micro| Layout { replicas, cuts: even_cuts(work, stages), micro });
        // Without a pipeline, parts only save memory.
        let is_better = |next: &Forecast, best: &Forecast| {
            next.beats(best) && (stages > 1 || best.excess_bytes > 0.0)
        };
        layouts
            .map(|layout| settle(work, layout, batch, cluster))
            .reduce(|best, next| if is_better(&next.1, &best.1) { next } else { best })
    };
    let counts = 1..=MOST_STAGES.min(work.segments.len());
    counts.filter(|&stages| ranks.is_multiple_of(stages)).filter_map(of_stages).collect()
}

/// Stages of about equal computing.
fn even_cuts(work: &Work, stages: usize) -> Vec<usize> {
    let (last, mut sum) = (work.sizes.len() - 1, 0.0);
    let ends = Vec::from_iter(work.segments.iter().map(|it| {
        sum += it.forward_s[last] + it.backward_s[last];
        sum
    }));
    let mut previous = 0;
    let cut = |stage: usize| {
        let even = 1 + ends.partition_point(|&end| end < sum * stage as f64 / stages as f64);
        previous = even.clamp(previous + 1, ends.len() - (stages - stage));
        previous
    };
    (1..stages).map(cut).collect()
}

/// Moves one cut at a time to its best place between its neighbours, until none moves.
fn settle(
    work: &Work,
    mut layout: Layout,
    batch: usize,
    cluster: &Cluster<'_>,
) -> (Layout, Forecast) {
    let (mut best, mut has_moved) = (work.replay(&layout, batch, cluster), true);
    while std::mem::take(&mut has_moved) {
        for at in 0..layout.cuts.len() {
            let before = if at == 0 { 0 } else { layout.cuts[at - 1] };
            for place in before + 1..layout.cuts.get(at + 1).copied().unwrap_or(work.segments.len())
            {
                let old = std::mem::replace(&mut layout.cuts[at], place);
                match work.replay(&layout, batch, cluster) {
                    forecast if forecast.beats(&best) => (best, has_moved) = (forecast, true),
                    _ => layout.cuts[at] = old,
                }
            }
        }
    }
    (layout, best)
}
