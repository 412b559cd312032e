use fathomer_model::{BATCH, Builder, DType, Dims, Optimiser, TRAIN, shape};
use fathomer_tensor::{Tensor, Tensors};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;

use crate::check::draws::judge;
use crate::check::finding::Verdict;
use crate::check::paper::Paper;

const ROWS: usize = 100;
const WIDTH: usize = 40;

/// The verdict on the layer `dropout` or `noise`, given its value for each pass and element.
fn verdict(layer: &str, mut draw: impl FnMut(usize, usize) -> f32) -> Verdict {
    let b = Builder::new("random");
    let x = b.input("x", DType::F32, shape![BATCH, WIDTH]).linear("fc", WIDTH);
    let y = if layer == "dropout" { x.dropout(layer, 0.25) } else { x + x.normal_like(layer) };
    b.train(&[("y", y)], y.sum(&[0, 1]), Optimiser::adam(1e-3));
    let model = &b.finish().unwrap();
    let (entry, dims) = (model.entry(TRAIN).unwrap(), &Dims::from([(BATCH.to_owned(), ROWS)]));
    let passes = [0, 1].map(|pass| {
        let values = (0..ROWS * WIDTH).map(|at| draw(pass, at)).collect();
        Tensors::from([(format!("draw/{layer}"), Tensor::f32([ROWS, WIDTH], values))])
    });
    let paper = Paper { model, entry, dims, weights: &Tensors::new(), seed: 0, rounding: 1e-6 };
    judge(&paper, &passes).unwrap().remove(0).verdict
}

#[track_caller]
fn assert_differs(layer: &str, phrase: &str, draw: impl FnMut(usize, usize) -> f32) {
    let Verdict::Differs(mismatch) = verdict(layer, draw) else { panic!("no mismatch") };
    assert!(mismatch.place == layer && mismatch.detail.contains(phrase), "{mismatch:?}");
}

fn generator(seed: usize) -> ChaCha8Rng {
    ChaCha8Rng::seed_from_u64(seed as u64)
}

#[test]
fn true_draws_pass_even_when_half_are_hidden() {
    for mut random in (0..20).map(generator) {
        let mask = |_, _| if random.random() { f32::NAN } else { random.random_bool(0.75).into() };
        assert_eq!(verdict("dropout", mask), Verdict::Agrees);
        assert_eq!(verdict("noise", |_, _| random.sample(StandardNormal)), Verdict::Agrees);
    }
}

#[test]
fn a_mask_that_cannot_be_seen_is_unchecked() {
    assert_eq!(verdict("dropout", |_, _| f32::NAN), Verdict::Unchecked);
}

#[test]
fn another_distribution_is_caught() {
    let mut random = generator(1);
    assert_differs("dropout", "are kept, not 75.0%", |_, _| random.random_bool(0.8).into());
    assert_differs("dropout", "zeros and ones", |_, _| 0.75);
    assert_differs("noise", "below 0", |_, _| random.random());
    assert_differs("noise", "below -1", |_, _| 1.3 * random.sample::<f32, _>(StandardNormal));
    assert_differs("noise", "below", |_, _| random.random_range(-1.732..1.732));
    assert_differs("noise", "not finite", |_, _| f32::NAN);
}

#[test]
fn reused_draws_are_caught() {
    let mask = |index| f32::from(generator(index).random_bool(0.75));
    let half = ROWS * WIDTH / 2;
    assert_differs("dropout", "next pass", |_, at| mask(at));
    assert_differs("dropout", "across the batch", |pass, at| mask(pass * half + at % half));
    assert_differs("dropout", "neighbour", |pass, at| mask(pass * half + at / 2));
    assert_differs("noise", "every pass", |_, at| generator(at).sample(StandardNormal));
}
