//! Chooses the weights, or the blocks of them, that become zero.

use std::collections::BTreeMap;

use fathomer_tensor::{Tensor, Tensors};

use crate::{Criterion, Shape, Treatment, Treatments};

/// What each element of a weight is worth. `contributions` has those that are pruned by them.
pub(crate) fn worth(
    name: &str,
    by: Criterion,
    weights: &Tensors,
    contributions: &Tensors,
) -> Vec<f32> {
    match contributions.get(name).filter(|_| by == Criterion::Contribution) {
        Some(own) => floats(own).to_vec(),
        None => floats(&weights[name]).iter().map(|weight| weight * weight).collect(),
    }
}

pub(crate) fn floats(tensor: &Tensor) -> &[f32] {
    tensor.as_f32().expect("weights are floats")
}

/// A weight as a matrix of outputs by all the rest, cut into blocks.
struct Blocks<'a> {
    name: &'a str,
    inputs: usize,
    sides: [usize; 2],
    worth: Vec<f32>,
    /// The same, in rising order.
    sorted: Vec<f32>,
}

impl<'a> Blocks<'a> {
    fn new(name: &'a str, each: &[f32], outputs: usize, sides: [usize; 2]) -> Self {
        let inputs = each.len() / outputs;
        let count = outputs.div_ceil(sides[0]) * inputs.div_ceil(sides[1]);
        let mut blocks = Self { name, inputs, sides, worth: Vec::new(), sorted: Vec::new() };
        // The mean, so that a block at an edge is not the first to go for being small.
        let mut sums = vec![(0.0, 0.0); count];
        for (block, &worth) in blocks.of_elements(outputs).zip(each) {
            sums[block] = (sums[block].0 + worth, sums[block].1 + 1.0);
        }
        blocks.worth = sums.into_iter().map(|(sum, count)| sum / count).collect();
        blocks.sorted.clone_from(&blocks.worth);
        blocks.sorted.sort_unstable_by(f32::total_cmp);
        blocks
    }

    fn of_elements(&self, outputs: usize) -> impl Iterator<Item = usize> + use<> {
        let (inputs, [height, width]) = (self.inputs, self.sides);
        let row = move |row: usize| {
            (0..inputs).map(move |at| row / height * inputs.div_ceil(width) + at / width)
        };
        (0..outputs).flat_map(row)
    }

    /// Lee et al.'s LAMP: each block's share of the worth of those that outlast it. It rises as the
    /// worth does, ends at one in every layer, and does not depend on a layer's scale.
    fn ranks(&self) -> Vec<f32> {
        let shares = self.sorted.iter().rev().scan(0.0, |above: &mut f64, &own| {
            *above += f64::from(own);
            Some(if own > 0.0 { (f64::from(own) / *above) as f32 } else { 0.0 })
        });
        let mut ranks = Vec::from_iter(shares);
        ranks.reverse();
        ranks
    }

    /// Without so many of the least blocks, but with the greatest.
    fn mask(&self, shape: &[usize], count: usize) -> Tensor {
        let count = count.min(self.sorted.len() - 1);
        let limit = self.sorted[count];
        let mut ties = count - self.sorted.partition_point(|&worth| worth < limit);
        let mut stays = |worth: f32| {
            let is_tied = worth == limit && ties > 0;
            ties -= usize::from(is_tied);
            f32::from(worth >= limit && !is_tied)
        };
        let kept = Vec::from_iter(self.worth.iter().map(|&worth| stays(worth)));
        Tensor::f32(shape, self.of_elements(shape[0]).map(|block| kept[block]).collect())
    }
}

/// How many blocks each layer loses, so that together they lose this share.
fn shared_out(layers: &[Blocks<'_>], degree: f64) -> Vec<usize> {
    let share_of = |count: usize| (degree * count as f64).round() as usize;
    if let [only] = layers {
        return vec![share_of(only.sorted.len())];
    }
    let ranks = Vec::from_iter(layers.iter().map(Blocks::ranks));
    let mut all = ranks.concat();
    let mut left = share_of(all.len()).min(all.len() - 1);
    let limit = *all.select_nth_unstable_by(left, f32::total_cmp).1;
    let below = Vec::from_iter(ranks.iter().map(|own| own.partition_point(|&rank| rank < limit)));
    left -= below.iter().sum::<usize>().min(left);
    let count = |(own, below): (&Vec<f32>, usize)| {
        let ties = own[below..].iter().take(left).take_while(|&&rank| rank == limit).count();
        left -= ties;
        below + ties
    };
    ranks.iter().zip(below).map(count).collect()
}

/// Ones and zeros, for each weight that is pruned in blocks, at a share of its degree.
pub(crate) fn masks(
    treatments: &Treatments,
    share: f64,
    weights: &Tensors,
    contributions: &Tensors,
) -> Tensors {
    let mut pools = BTreeMap::<String, (Treatment, Vec<Blocks<'_>>)>::new();
    for (name, &(_, treatment)) in treatments.0.iter().filter(|it| it.1.1.prune > 0.0) {
        let Shape::Blocks(sides) = treatment.shape else { continue };
        let alone = treatment.is_even.then_some(name);
        let pool = format!("{:?}", (treatment.prune, treatment.by, sides, alone));
        let blocks = Blocks::new(
            name,
            &worth(name, treatment.by, weights, contributions),
            weights[name].shape()[0],
            sides,
        );
        pools.entry(pool).or_insert((treatment, Vec::new())).1.push(blocks);
    }
    let mut masks = Tensors::new();
    for (treatment, layers) in pools.values() {
        for (layer, count) in layers.iter().zip(shared_out(layers, share * treatment.prune)) {
            masks.insert(layer.name.to_owned(), layer.mask(weights[layer.name].shape(), count));
        }
    }
    masks
}
