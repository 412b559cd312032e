//! Removes whole channels: finds which of the model's tensors must lose them together, and cuts those.

mod groups;

use std::collections::{BTreeMap, BTreeSet};

use fathomer_model::{Dim, Layer, Model, ModelError};
use fathomer_tensor::Tensors;

use crate::Treatments;
use crate::prune::worth;
pub(crate) use groups::Groups;
use groups::Run;

/// The channels that each group keeps, for those that lose any.
pub(crate) type Kept = BTreeMap<usize, Vec<usize>>;

impl Groups<'_> {
    /// The places along an axis that stay.
    fn places(&self, runs: &[Run], kept: &Kept) -> Vec<usize> {
        let (mut places, mut start) = (Vec::new(), 0);
        for run in runs {
            let size = self.sizes[run.group];
            let own =
                kept.get(&self.root(run.group)).cloned().unwrap_or_else(|| (0..size).collect());
            places.extend(
                own.iter().flat_map(|channel| {
                    start + channel * run.each..start + (channel + 1) * run.each
                }),
            );
            start += size * run.each;
        }
        places
    }

    /// The weights that make the channels of each group that all of them are to lose.
    fn pruned(&self, treatments: &Treatments) -> BTreeMap<usize, Vec<&str>> {
        let mut makers = self.makers();
        makers.retain(|_, weights| weights.iter().all(|weight| treatments.of(weight).shrinks()));
        makers
    }

    pub fn shrinkable(&self, treatments: &Treatments) -> BTreeSet<String> {
        self.pruned(treatments).into_values().flatten().map(str::to_owned).collect()
    }

    /// At a share of each degree. A channel is worth its share of each learnt tensor that holds it.
    pub fn choose(
        &self,
        treatments: &Treatments,
        share: f64,
        weights: &Tensors,
        contributions: &Tensors,
    ) -> Kept {
        let choose = |(group, makers): (usize, Vec<&str>)| {
            let (target, treatment) = &treatments.0[makers[0]];
            let degree = makers.iter().map(|it| treatments.of(it).prune).fold(1.0, f64::min);
            let count = ((target.shape[0] as f64 * (1.0 - share * degree)).round() as usize).max(1);
            let mut values = vec![0.0; self.sizes[group]];
            for cut in self.cuts.iter().filter(|cut| cut.is_learnt) {
                let starts = cut.runs.iter().scan(0, |end, run| {
                    Some(std::mem::replace(end, *end + self.sizes[run.group] * run.each))
                });
                for (run, start) in
                    cut.runs.iter().zip(starts).filter(|it| self.root(it.0.group) == group)
                {
                    let (each, shape) = (
                        worth(cut.state, treatment.by, weights, contributions),
                        weights[cut.state].shape(),
                    );
                    let mut own = vec![0.0; values.len()];
                    for (at, part) in
                        each.chunks(shape[cut.axis + 1..].iter().product()).enumerate()
                    {
                        let channel = (at % shape[cut.axis]).wrapping_sub(start) / run.each;
                        own.get_mut(channel)
                            .into_iter()
                            .for_each(|sum| *sum += f64::from(part.iter().sum::<f32>()));
                    }
                    let all = own.iter().sum::<f64>().max(f64::MIN_POSITIVE);
                    values.iter_mut().zip(own).for_each(|(value, own)| *value += own / all);
                }
            }
            let mut best = Vec::from_iter(0..values.len());
            best.sort_by(|&a, &b| values[b].total_cmp(&values[a]));
            best.truncate(count);
            best.sort_unstable();
            (group, best)
        };
        self.pruned(treatments).into_iter().map(choose).collect()
    }

    /// The first channels of each group, as many as a weight that makes them has now.
    pub fn fitting(&self, outputs_of: impl Fn(&str) -> Option<usize>) -> Kept {
        let fit = |(group, makers): (usize, Vec<&str>)| {
            let count =
                outputs_of(makers[0]).filter(|count| (1..self.sizes[group]).contains(count))?;
            Some((group, (0..count).collect()))
        };
        self.makers().into_iter().filter_map(fit).collect()
    }

    pub fn cut(&self, kept: &Kept, weights: &mut Tensors) {
        for cut in &self.cuts {
            let tensor = weights.get_mut(cut.state).expect("the weights are the model's");
            *tensor = tensor.take(cut.axis, &self.places(&cut.runs, kept));
        }
    }

    pub fn shrunk(&self, kept: &Kept) -> Result<Model, ModelError> {
        self.model.edited(|editor, id, mut node| {
            match (&mut node.layer, &self.of_nodes[id.0]) {
                (&mut Layer::State(state), _) => {
                    for cut in
                        self.cuts.iter().filter(|cut| cut.state == self.model.state[state.0].name)
                    {
                        editor.state_mut(state).shape[cut.axis] =
                            self.places(&cut.runs, kept).len();
                    }
                }
                (Layer::Reshape(shape), Some((axis, runs))) => {
                    shape[*axis] = Dim::from(self.places(runs, kept).len())
                }
                _ => {}
            }
            editor.keep(node)
        })
    }
}
