//! One layer in seeded, awkward sizes that can be made smaller: what `fathomer check` tries.

mod layers;

use std::cell::RefCell;
use std::ops::RangeInclusive;

use fathomer_model::{Builder, DType, Dim, INFER, Init, Model, ModelError, Optimiser, Var};
use fathomer_tensor::{Tensor, Tensors};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

pub use layers::{Kind, kinds};

/// Its gradient is that of the input which it is added to.
const OFFSET: &str = "_offset";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Size {
    pub name: String,
    pub value: usize,
    least: usize,
}

/// Has the entry point `infer`, and `train` if the layer has a gradient. Each gives `y`.
#[derive(Clone)]
pub struct Probe {
    pub kind: Kind,
    pub sizes: Vec<Size>,
    pub model: Model,
    pub weights: Tensors,
    pub batch: Tensors,
    seed: u64,
    trial: u64,
}

impl Probe {
    /// Trial 0 has the commonest settings. Odd trials have equal values and exact zeros.
    pub fn new(kind: Kind, seed: u64, trial: u64) -> Result<Self, ModelError> {
        Self::with_sizes(kind, (seed, trial), &[])
    }

    fn with_sizes(
        kind: Kind,
        (seed, trial): (u64, u64),
        given: &[Size],
    ) -> Result<Self, ModelError> {
        let builder = Builder::new(&kind.name());
        let draft = Draft {
            b: &builder,
            given,
            seed,
            trial,
            sizes: RefCell::default(),
            batch: RefCell::default(),
        };
        let y = kind.build(&draft);
        if y.ty().dtype == DType::F32 {
            let upstream =
                draft.input("upstream", &draft.shape_of(y), |random| random.random_range(0.5..1.5));
            let axes = Vec::from_iter(0..y.ty().rank());
            builder.entry(INFER, &[("y", y)]);
            builder.train(
                &[("y", y)],
                if axes.is_empty() { y * upstream } else { (y * upstream).sum(&axes) },
                Optimiser::sgd(1.0, 0.0),
            );
        } else {
            builder.entry(INFER, &[("y", y.cast(DType::F32))]);
        }
        let (mut random, sizes, batch) =
            (draft.random("weights"), draft.sizes.take(), draft.batch.take());
        let model = builder.finish()?;
        let mut weights = model.initial_weights(seed);
        // A norm's first scale and statistics do nothing.
        let of_layer = weights
            .iter_mut()
            .filter(|(name, _)| !name.ends_with(OFFSET))
            .filter_map(|(_, tensor)| tensor.as_f32_mut());
        of_layer
            .filter(|values| values.iter().all(|value| *value == values[0]))
            .flatten()
            .for_each(|value| *value += 0.5 * random.random::<f32>());
        Ok(Self { kind, sizes, model, weights, batch, seed, trial })
    }

    /// Each way to make one size smaller, the boldest first.
    pub fn reductions(&self) -> Vec<Size> {
        let of = |size: &Size| {
            let mut values =
                vec![size.least, size.least.midpoint(size.value), size.value.saturating_sub(1)];
            values.dedup();
            values.retain(|value| (size.least..size.value).contains(value));
            Vec::from_iter(values.into_iter().map(|value| Size { value, ..size.clone() }))
        };
        self.sizes.iter().flat_map(of).collect()
    }

    /// Of several changes to one size, the first holds.
    pub fn reduced(&self, changes: &[Size]) -> Result<Self, ModelError> {
        Self::with_sizes(self.kind, (self.seed, self.trial), &[changes, &self.sizes].concat())
    }
}

/// Makes a probe's sizes and inputs as its layer asks for them.
struct Draft<'b> {
    b: &'b Builder,
    given: &'b [Size],
    seed: u64,
    trial: u64,
    sizes: RefCell<Vec<Size>>,
    batch: RefCell<Tensors>,
}

impl<'b> Draft<'b> {
    /// By name, so that changing one size leaves the others' draws alone.
    fn random(&self, name: &str) -> ChaCha8Rng {
        let mut random = ChaCha8Rng::seed_from_u64(self.seed);
        random.set_stream(
            name.bytes().fold(self.trial, |hash, byte| {
                hash.wrapping_mul(0x100_0000_01b3) ^ u64::from(byte)
            }),
        );
        random
    }

    fn sized(&self, name: &str, range: RangeInclusive<usize>, drawn: usize) -> usize {
        let value = self
            .given
            .iter()
            .find(|size| size.name == name)
            .map_or(drawn, |size| size.value)
            .clamp(*range.start(), *range.end());
        let mut sizes = self.sizes.borrow_mut();
        if sizes.iter().all(|size| size.name != name) {
            sizes.push(Size { name: name.to_owned(), value, least: *range.start() });
        }
        value
    }

    fn size(&self, name: &str, range: RangeInclusive<usize>) -> usize {
        let least =
            if self.trial == 0 { (range.start() + 1).min(*range.end()) } else { *range.start() };
        self.sized(name, range.clone(), self.random(name).random_range(least..=*range.end()))
    }

    /// A size whose least value is the usual one.
    fn setting(&self, name: &str, range: RangeInclusive<usize>) -> usize {
        if self.trial == 0 {
            self.sized(name, range.clone(), *range.start())
        } else {
            self.size(name, range)
        }
    }

    fn flag(&self, name: &str) -> bool {
        self.setting(name, 0..=1) == 1
    }

    /// The last axis is long enough for a vector kernel's tail.
    fn shape(&self, least_axes: usize) -> Vec<usize> {
        let axes = self.size("axes", least_axes..=4);
        (0..axes)
            .rev()
            .map(|from_end| {
                self.size(
                    &format!("size {from_end} from the end"),
                    1..=if from_end == 0 { 19 } else { 4 },
                )
            })
            .collect()
    }

    fn shape_of(&self, x: Var<'_>) -> Vec<usize> {
        x.ty().shape.iter().map(Dim::factor).collect()
    }

    fn declare(&self, name: &str, tensor: Tensor) -> Var<'b> {
        let input = self.b.input(
            name,
            tensor.dtype(),
            tensor.shape().iter().map(|&size| size.into()).collect(),
        );
        self.batch.borrow_mut().insert(name.to_owned(), tensor);
        input
    }

    fn drawn<T>(&self, name: &str, shape: &[usize], draw: impl Fn(&mut ChaCha8Rng) -> T) -> Vec<T> {
        let mut random = self.random(name);
        (0..shape.iter().product()).map(|_| draw(&mut random)).collect()
    }

    fn input(&self, name: &str, shape: &[usize], draw: impl Fn(&mut ChaCha8Rng) -> f32) -> Var<'b> {
        self.declare(name, Tensor::f32(shape, self.drawn(name, shape, draw)))
    }

    /// An input whose gradient is wanted.
    fn within(&self, name: &str, shape: &[usize], range: RangeInclusive<f32>) -> Var<'b> {
        let has_ties = self.sized("ties", 0..=1, self.trial as usize % 2) == 1;
        let draw = |random: &mut ChaCha8Rng| {
            Some(random.random_range(range.clone()))
                .map(|value| if has_ties { (value * 2.0).round() / 2.0 } else { value })
        };
        self.input(name, shape, |random| draw(random).unwrap_or_default())
            + self.b.parameter(&format!("{name}{OFFSET}"), shape, Init::Constant(0.0))
    }

    fn floats(&self, name: &str, shape: &[usize]) -> Var<'b> {
        self.within(name, shape, -2.0..=2.0)
    }

    fn integers(&self, name: &str, shape: &[usize], range: RangeInclusive<usize>) -> Var<'b> {
        self.declare(
            name,
            Tensor::i64(
                shape,
                self.drawn(name, shape, |random| random.random_range(range.clone()) as i64),
            ),
        )
    }

    fn bools(&self, name: &str, shape: &[usize]) -> Var<'b> {
        self.declare(name, Tensor::bool(shape, self.drawn(name, shape, |random| random.random())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_probe_is_sound_however_it_is_shrunk() {
        for (kind, trial) in kinds().flat_map(|kind| (0..8).map(move |trial| (kind, trial))) {
            let mut probe = Probe::new(kind, 3, trial)
                .unwrap_or_else(|error| panic!("{}: {error}", kind.name()));
            assert_eq!(probe.reduced(&[]).unwrap().batch, probe.batch);
            while let Some(change) = probe.reductions().first() {
                probe = probe
                    .reduced(std::slice::from_ref(change))
                    .unwrap_or_else(|error| panic!("{}: {error}", kind.name()));
            }
            assert!(
                probe.batch.values().all(|tensor| tensor.shape().iter().product::<usize>() <= 8),
                "{}",
                kind.name()
            );
        }
    }
}
