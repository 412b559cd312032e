//! Pointwise kernels against the standard library in f64. Kernels with a shape are tested through
//! the engine, against its interpreter.

use fathomer_kernels::pointwise::{Argument, Function, apply};
use fathomer_kernels::{FlushDenormals, Isa, random};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

type Truth = fn(f64) -> f64;

const FUNCTIONS: [(Function, Truth); 7] = [
    (Function::Exp, f64::exp),
    (Function::ExpMinusOne, f64::exp_m1),
    (Function::Log, f64::ln),
    (Function::Tanh, f64::tanh),
    (Function::Sigmoid, |x| 1.0 / (1.0 + (-x).exp())),
    (Function::Softplus, |x| if x > 40.0 { x } else { x.exp().ln_1p() }),
    (Function::Relu, |x| if x < 0.0 { 0.0 } else { x }),
];

#[test]
fn functions_are_within_four_units_in_the_last_place() {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let mut xs: Vec<f32> = (0..20_000).map(|_| rng.random_range(-110.0..110.0)).collect();
    xs.extend(
        (0..20_000).map(|_| rng.random_range(-1.0..1.0) * 10_f32.powi(rng.random_range(-9..2))),
    );
    xs.extend([0.0, 1.0, 88.5, 1e30, -1e30, f32::INFINITY, f32::NEG_INFINITY, f32::NAN]);
    for isa in Isa::available() {
        for (function, truth) in FUNCTIONS {
            let mut ys = vec![0.0; xs.len()];
            apply(isa, function, [Argument::Each(&xs); 3], &mut ys);
            for (&x, &y) in xs.iter().zip(&ys) {
                let expected = truth(x.into()) as f32;
                let close = (y - expected).abs() <= 4.0 * f32::EPSILON * expected.abs() + 1e-37;
                let same = y == expected || (y.is_nan() && expected.is_nan());
                let right = same || (close && expected.is_finite());
                assert!(right, "{} {function:?}({x}) = {y}, not {expected}", isa.name());
            }
        }
    }
}

fn mean(values: impl Iterator<Item = f32>) -> f64 {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), x| (sum + f64::from(x), count + 1.0));
    sum / count
}

#[test]
fn draws_have_the_right_moments_and_no_correlation() {
    const COUNT: i32 = 200_000;
    // Five standard errors of a mean of unit variance.
    let bound = 5.0 / f64::from(COUNT).sqrt();
    for step in 0..4 {
        let (key, next) = (random::key(7, step, 3), random::key(7, step + 1, 3));
        let moment = |f: &dyn Fn(i32) -> f32| mean((0..COUNT).map(f));
        let centred = |index, key| (random::uniform(index, key) - 0.5) * 12_f32.sqrt();
        for draw in [random::normal as fn(i32, i32) -> f32, centred] {
            assert!(moment(&|i| draw(i, key)).abs() < bound);
            assert!((moment(&|i| draw(i, key).powi(2)) - 1.0).abs() < 1.5 * bound);
            assert!(moment(&|i| draw(i, key) * draw(i + 1, key)).abs() < bound);
            assert!(moment(&|i| draw(i, key) * draw(i, next)).abs() < bound);
        }
        assert!((moment(&|i| random::normal(i, key).powi(4)) - 3.0).abs() < 10.0 * bound);
    }
}

#[test]
fn denormals_are_flushed_only_while_asked() {
    let halve = || std::hint::black_box(std::hint::black_box(f32::MIN_POSITIVE) / 2.0).to_bits();
    let flush = FlushDenormals::enable();
    assert_eq!(halve(), 0);
    drop(flush);
    assert_ne!(halve(), 0);
}

#[test]
fn the_normal_distribution_function_has_its_tabled_values() {
    let xs = [-30.0, -3.0, -1.0, 0.0, 0.5, 1.96, 4.0];
    let table =
        [0.0, 0.001_349_898, 0.158_655_254, 0.5, 0.691_462_461, 0.975_002_105, 0.999_968_329];
    let mut ys = [0.0; 7];
    apply(Isa::best(), Function::NormalCdf, [Argument::Each(&xs); 3], &mut ys);
    assert!(ys.iter().zip(table).all(|(&y, truth)| (f64::from(y) - truth).abs() < 2e-7), "{ys:?}");
}
