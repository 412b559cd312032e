use fathomer_tensor::{Tensor, Tensors};

use crate::check::compare::{Answer, Difference, Kind, Quantity, differences};

type Values<'a> = &'a [(&'a str, [f32; 2])];

fn compare(kind: Kind, start: Values<'_>, expected: Values<'_>, actual: Values<'_>) -> Difference {
    let quantity =
        |(name, _): &(&str, _)| Quantity { kind, name: name.to_string(), key: name.to_string() };
    let quantities: Vec<_> = expected.iter().map(quantity).collect();
    let tensor =
        |&(name, values): &(&str, [f32; 2])| (name.into(), Tensor::f32([2], values.into()));
    let [start, expected, actual]: [Tensors; 3] =
        [start, expected, actual].map(|values| values.iter().map(tensor).collect());
    let [expected, actual] = [&expected, &actual].map(|tensors| Answer { tensors, start: &start });
    differences(&quantities, expected, actual).remove(0).unwrap()
}

#[test]
fn an_error_across_a_gradient_leaves_its_scale_alone() {
    let error = |kind, actual| compare(kind, &[], &[("w", [3.0, 4.0])], &[("w", actual)]).error;
    assert_eq!(error(Kind::Gradient, [5.0, 2.5]), 0.5);
    assert_eq!(error(Kind::GradientScale, [5.0, 2.5]), 0.0);
    assert_eq!(error(Kind::GradientScale, [1.5, 2.0]), 0.5);
}

#[test]
fn a_zero_gradient_is_judged_beside_the_rest_of_its_layer() {
    let layer = |bias| [("conv.bias", [bias, 0.0]), ("conv.weight", [60.0, 80.0])];
    let difference = |bias| compare(Kind::Gradient, &[], &layer(1e-6), &layer(bias));
    assert!(difference(-1e-5).error < 2e-5 && difference(-1e-5).negligible);
    assert!(difference(1.0).error > 0.99);
}

#[test]
fn state_is_judged_by_its_change_less_its_own_rounding() {
    let (start, moved) = ([("w", [1024.0, 0.0])], 1024.0_f32 + 0.125);
    let error = |actual| {
        compare(Kind::SteppedWeight, &start, &[("w", [moved, 0.0])], &[("w", [actual, 0.0])]).error
    };
    assert_eq!(error(moved.next_up()), 0.0);
    assert!(error(1024.0) > 0.99);
    let still = |actual| compare(Kind::Buffer, &start, &start, &[("w", [1024.0, actual])]).error;
    assert_eq!(still(0.0), 0.0);
    assert!(still(1e-9) > 1.0);
}
