//! A small network written out by hand, in which faults can be planted.

use std::cell::Cell;
use std::mem::discriminant;

use fathomer_backends::{Fault, FaultKind};
use fathomer_model::{BATCH, Builder, DType, INFER, Method, Model, Optimiser, shape};
use fathomer_tensor::{Tensor, Tensors};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::check::subject::{Question, Subject, loss_key};

pub const ROWS: usize = 16;
const INPUTS: usize = 6;
const HIDDEN: usize = 64;
const OUTPUTS: usize = 3;
const KEEP: f64 = 0.75;

pub fn model(optimiser: Optimiser) -> Model {
    let b = Builder::new("toy");
    let x = b.input("x", DType::F32, shape![BATCH, INPUTS]);
    let y = x.linear("fc1", HIDDEN).relu().dropout("dropout", 1.0 - KEEP).linear("fc2", OUTPUTS);
    b.entry(INFER, &[("y", y)]);
    b.train(&[("y", y)], y.square().sum(&[0, 1]), optimiser);
    b.finish().unwrap()
}

#[derive(Clone, Copy, Debug)]
pub enum Bug {
    /// Not a bug: it computes in f64.
    OtherRounding,
    /// Not a bug either: on the case's own weights, one ReLU's gradient goes the other way.
    OneFlip,
    HiddenGradientTimes(f64),
    InputsReversed,
    LossIsMean,
    NoDropout,
    DropoutAtInference,
    EpsilonInsideRoot,
    NoClipping,
    NoWeightDecay,
    StepsKeepOldGradients,
    StepsReuseFirstBatch,
    Edit(Edit),
}

/// Changes each answer that has the key.
#[derive(Clone, Copy, Debug)]
pub struct Edit {
    pub key: &'static str,
    pub change: fn(&mut Tensors, &str),
}

pub struct Toy<'a> {
    model: &'a Model,
    weights: &'a Tensors,
    trains: bool,
    bug: Option<Bug>,
    random: ChaCha8Rng,
    asked: &'a Cell<usize>,
}

impl<'a> Toy<'a> {
    pub fn new(
        model: &'a Model,
        weights: &'a Tensors,
        trains: bool,
        bug: Option<Bug>,
        asked: &'a Cell<usize>,
    ) -> Self {
        Self { model, weights, trains, bug, random: ChaCha8Rng::seed_from_u64(7), asked }
    }

    fn has(&self, bug: Bug) -> bool {
        self.bug.is_some_and(|own| discriminant(&own) == discriminant(&bug))
    }

    /// `a[rows, inner] · b[inner, columns]`, where each is given as a function of its indices.
    fn product(
        &self,
        [rows, inner, columns]: [usize; 3],
        a: impl Fn(usize, usize) -> f64,
        b: impl Fn(usize, usize) -> f64,
    ) -> Vec<f64> {
        let round = |x: f64| if self.has(Bug::OtherRounding) { x } else { f64::from(x as f32) };
        let element = |i, j| (0..inner).fold(0.0, |sum, k| round(sum + a(i, k) * b(k, j)));
        (0..rows * columns).map(|at| element(at / columns, at % columns)).collect()
    }

    fn pass(&self, weights: &Tensors, batch: usize, draws: &Tensors) -> Tensors {
        let [w1, b1, w2, b2] =
            ["fc1.weight", "fc1.bias", "fc2.weight", "fc2.bias"].map(|name| weights[name].to_f64());
        let x = |row: usize, k: usize| {
            let k = if self.has(Bug::InputsReversed) { INPUTS - 1 - k } else { k };
            f64::sin(((batch * ROWS + row) * INPUTS + k).pow(2) as f64)
        };
        let mask = draws.get("dropout").filter(|_| !self.has(Bug::NoDropout)).map(Tensor::to_f64);
        let scale = |at: usize| mask.as_ref().map_or(1.0, |mask| mask[at] / KEEP);
        let add = |sums: Vec<f64>, bias: &[f64]| -> Vec<f64> {
            sums.iter().zip(bias.iter().cycle()).map(|(sum, bias)| sum + bias).collect()
        };
        let z = add(self.product([ROWS, INPUTS, HIDDEN], x, |k, j| w1[j * INPUTS + k]), &b1);
        let h = |row: usize, j: usize| z[row * HIDDEN + j].max(0.0) * scale(row * HIDDEN + j);
        let y = add(self.product([ROWS, HIDDEN, OUTPUTS], h, |j, o| w2[o * HIDDEN + j]), &b2);

        let weight = if self.has(Bug::LossIsMean) { 1.0 / y.len() as f64 } else { 1.0 };
        let dy = |row: usize, o: usize| 2.0 * weight * y[row * OUTPUTS + o];
        let dh = self.product([ROWS, OUTPUTS, HIDDEN], dy, |o, j| w2[o * HIDDEN + j]);
        let flips = self.has(Bug::OneFlip) && weights == self.weights;
        let flipped = (0..z.len()).find(|&at| flips && scale(at) > 0.0);
        let factor =
            if let Some(Bug::HiddenGradientTimes(factor)) = self.bug { factor } else { 1.0 };
        let dz = |j: usize, row: usize| {
            let at = row * HIDDEN + j;
            factor * dh[at] * scale(at) * f64::from((z[at] > 0.0) != (flipped == Some(at)))
        };
        let (dy, one) = (|o, row| dy(row, o), |_, _| 1.0);
        let tensors = [
            ("loss", &[][..], vec![weight * y.iter().map(|y| y * y).sum::<f64>()]),
            ("layer/fc1", &[ROWS, HIDDEN], z.clone()),
            ("layer/fc2", &[ROWS, OUTPUTS], y.clone()),
            ("output/y", &[ROWS, OUTPUTS], y.clone()),
            (
                "gradient/fc2.weight",
                &[OUTPUTS, HIDDEN],
                self.product([OUTPUTS, ROWS, HIDDEN], dy, h),
            ),
            ("gradient/fc2.bias", &[OUTPUTS], self.product([OUTPUTS, ROWS, 1], dy, one)),
            ("gradient/fc1.weight", &[HIDDEN, INPUTS], self.product([HIDDEN, ROWS, INPUTS], dz, x)),
            ("gradient/fc1.bias", &[HIDDEN], self.product([HIDDEN, ROWS, 1], dz, one)),
        ];
        let narrow = |values: Vec<f64>| values.into_iter().map(|value| value as f32).collect();
        tensors.map(|(key, shape, values)| (key.into(), Tensor::f32(shape, narrow(values)))).into()
    }

    /// Takes `steps` updates, on gradients that may depend on the step and the current weights.
    fn descend(
        &self,
        start: &Tensors,
        steps: usize,
        mut gradients: impl FnMut(usize, &Tensors) -> Vec<f64>,
    ) -> Tensors {
        let optimiser = self.model.optimiser.as_ref().unwrap();
        let rate = optimiser.groups[0].learning_rate;
        let decay =
            if self.has(Bug::NoWeightDecay) { 0.0 } else { optimiser.groups[0].weight_decay };
        let mut weights = start.clone();
        let mut moments = vec![(0.0, 0.0); self.model.parameter_count()];
        for step in 0..steps {
            let gradients = gradients(step, &weights);
            let norm = gradients.iter().map(|g| g * g).sum::<f64>().sqrt();
            let limit = optimiser.clip_norm.filter(|_| !self.has(Bug::NoClipping));
            let clip = limit.map_or(1.0, |limit| (limit / norm).min(1.0));
            let elements = weights.values_mut().filter_map(Tensor::as_f32_mut).flatten();
            for ((w, g), (m, v)) in elements.zip(gradients).zip(&mut moments) {
                let g = clip * g + decay * f64::from(*w);
                let direction = match optimiser.method {
                    Method::Sgd { momentum, .. } => {
                        *m = momentum * *m + g;
                        *m
                    }
                    Method::RmsProp { .. } => unreachable!("no toy uses it"),
                    Method::Adam { beta1, beta2, epsilon } => {
                        (*m, *v) =
                            (beta1 * *m + (1.0 - beta1) * g, beta2 * *v + (1.0 - beta2) * g * g);
                        let unbiased = |x: f64, beta: f64| x / (1.0 - beta.powi(step as i32 + 1));
                        let (m, v) = (unbiased(*m, beta1), unbiased(*v, beta2));
                        match self.has(Bug::EpsilonInsideRoot) {
                            true => m / (v + epsilon).sqrt(),
                            false => m / (v.sqrt() + epsilon),
                        }
                    }
                };
                *w -= (rate * direction) as f32;
            }
        }
        weights.into_iter().map(|(name, weight)| (format!("weight/{name}"), weight)).collect()
    }

    fn steps(&self, start: &Tensors, draws: &[Tensors]) -> Tensors {
        let mut answer = Tensors::new();
        let mut old = vec![0.0; self.model.parameter_count()];
        let weights = self.descend(start, draws.len(), |step, weights| {
            let batch = if self.has(Bug::StepsReuseFirstBatch) { 0 } else { step };
            let pass = self.pass(if self.trains { weights } else { start }, batch, &draws[step]);
            answer.insert(loss_key(step + 1), pass["loss"].clone());
            answer.insert("output/y".to_owned(), pass["output/y"].clone());
            let new = weights.keys().flat_map(|name| pass[&format!("gradient/{name}")].to_f64());
            let kept = f64::from(self.has(Bug::StepsKeepOldGradients));
            old = new.zip(&old).map(|(new, old)| new + kept * old).collect();
            old.clone()
        });
        answer.into_iter().chain(weights).collect()
    }
}

impl Subject for Toy<'_> {
    fn answer(&mut self, question: Question<'_>) -> Result<Tensors, Fault> {
        self.asked.set(self.asked.get() + 1);
        let drops = self.trains && !self.has(Bug::NoDropout) || self.has(Bug::DropoutAtInference);
        let mut answer = match question {
            Question::Pass { weights, draws, .. } => {
                self.pass(weights.unwrap_or(self.weights), 0, draws)
            }
            Question::Steps { weights, draws } => {
                self.steps(weights.unwrap_or(self.weights), draws)
            }
            Question::Update { gradients } => {
                self.descend(self.weights, gradients.len(), |step, _| {
                    gradients[step].values().flat_map(Tensor::to_f64).collect()
                })
            }
            Question::OwnDraws if drops => {
                let mask = (0..ROWS * HIDDEN).map(|_| self.random.random_bool(KEEP).into());
                [("draw/dropout".to_owned(), Tensor::f32([ROWS, HIDDEN], mask.collect()))].into()
            }
            Question::OwnDraws => Tensors::new(),
        };
        if let Some(Bug::Edit(Edit { key, change })) = self.bug
            && answer.contains_key(key)
        {
            change(&mut answer, key);
        }
        Ok(answer)
    }

    fn fault(&self, kind: FaultKind, message: String) -> Fault {
        Fault { kind, message, log_tail: "the toy's log".to_owned() }
    }
}
