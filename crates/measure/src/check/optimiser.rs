//! The optimiser alone, on given gradients. No ReLU is involved, so this can be tight.

use fathomer_tensor::{Tensor, Tensors};
use rand::Rng;

use super::compare::{Sums, matching, values};
use super::finding::{Finding, Topic};
use super::paper::{Paper, Purpose};

/// Each element's gradients keep to one of this many decades. An epsilon or a weight decay only
/// shows beside gradients of about its own size, so each decade is judged apart.
const DECADES: usize = 12;

/// Above the 3e-5 that Adam's corrections for bias lose when they are computed in f32.
const TOLERANCE: f64 = 1e-4;
/// A norm summed in f32 over a large model is less exact.
const CLIPPED_TOLERANCE: f64 = 1e-3;

/// Each update's size, where 1 is half of the clipping limit. The last is clipped. The signs
/// differ, but not so that a sum of them can cancel.
const UPDATES: [f32; 4] = [1.0, -0.1, 1.0, 8.0];

/// Strides, so that even a short tensor has gradients far apart in size.
fn decade(index: usize) -> usize {
    index * 5 % DECADES
}

fn clip_norm(paper: &Paper<'_>) -> Option<f64> {
    paper.model.optimiser.as_ref()?.clip_norm
}

pub(super) fn gradients(paper: &Paper<'_>) -> Vec<Tensors> {
    let sizes: [f32; DECADES] = std::array::from_fn(|decade| 0.1_f32.powi(decade as i32));
    let update = |(step, size): (usize, f32)| {
        let mut random = paper.random(Purpose::Gradients, step);
        let mut squares = 0.0;
        let mut gradients = Tensors::new();
        for parameter in paper.trained() {
            let element = |index: usize| {
                let sign = if index % 7 < 3 { -1.0 } else { 1.0 };
                let gradient = sign * sizes[decade(index)] * (0.3 + 0.7 * random.random::<f32>());
                squares += f64::from(gradient).powi(2);
                gradient
            };
            let elements = (0..parameter.elements()).map(element).collect();
            gradients.insert(parameter.name.clone(), Tensor::f32(&*parameter.shape, elements));
        }
        let scale =
            size * clip_norm(paper).map_or(1.0, |limit| 0.5 * limit / squares.sqrt()) as f32;
        for gradient in gradients.values_mut().filter_map(Tensor::as_f32_mut).flatten() {
            *gradient *= scale;
        }
        gradients
    };
    UPDATES.into_iter().enumerate().map(update).collect()
}

pub(super) fn key(parameter: &str) -> String {
    format!("weight/{parameter}")
}

/// `expected` has every trained parameter, finite.
pub(super) fn judge(paper: &Paper<'_>, expected: &Tensors, actual: &Tensors) -> Vec<Finding> {
    let tolerance = if clip_norm(paper).is_some() { CLIPPED_TOLERANCE } else { TOLERANCE };
    let judge = |name: &str| {
        let key = &key(name);
        let topic = Topic { kind: "update", name, key, place: "optimiser" };
        let actual = match matching(actual.get(key), &expected[key]) {
            Ok(actual) => values(actual),
            Err(flaw) => {
                return topic.wrong(format!("after the optimiser's update, `{name}` {flaw}"));
            }
        };
        let expected = values(&expected[key]);
        let mut decades = [Sums::default(); DECADES];
        for (index, &start) in values(&paper.weights[name]).iter().enumerate() {
            decades[decade(index)].add_change((start, expected[index]), (start, actual[index]));
        }
        let error = decades.iter().map(|sums| sums.distance(0.0)).fold(0.0, f64::max);
        topic.judge(error, tolerance, || {
            format!(
                "on given gradients, the optimiser's change to `{name}` differs by {error:.1e} \
                 (tolerance {tolerance:.1e})"
            )
        })
    };
    paper.trained().map(|parameter| judge(&parameter.name)).collect()
}
