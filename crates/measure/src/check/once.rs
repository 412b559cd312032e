//! One pass on a case's very weights, within a fixed tolerance. It suits a lone layer, which has no depth to magnify rounding.

use fathomer_backends::{Contender, Fault, Worker};
use fathomer_results::Check;
use fathomer_tensor::Tensors;

use super::compare::{Difference, Kind, Sums, matching, values};
use super::exam::{floor, judge};
use super::finding::note;
use super::paper::{Paper, Stage};
use super::reference::blame;
use super::subject::{Process, Question, Subject};
use crate::Case;

/// Inputs are of about size one, so a far smaller result is one whose terms have cancelled.
const LEAST_SIZE: f64 = 0.1;

fn pass(process: &mut Process<'_>) -> Result<Tensors, Fault> {
    process.answer(Question::Pass { weights: None, draws: &Tensors::new(), layers: false })
}

/// `output/NAME`, and if it trains `gradient/NAME`, `buffer/NAME` and `loss`.
pub(crate) fn expected(case: &Case, reference: &Contender) -> Result<Tensors, Fault> {
    pass(&mut Process::reference(case, reference)).map_err(blame)
}

/// `spare` is a worker of the contender's to use, and is given back unless it has failed.
pub(crate) fn check(
    case: &Case,
    reference: &Contender,
    contender: &Contender,
    spare: &mut Option<Worker>,
) -> Result<Check, Fault> {
    let mut process = Process::reusing(case, contender, spare.take())?;
    let (actual, expected, paper) =
        (pass(&mut process)?, expected(case, reference)?, Paper::of(case)?);
    *spare = process.into_worker();
    // The loss is only there to have a gradient of.
    let is_compared = |kind| {
        matches!(kind, Kind::Output | Kind::Gradient)
            || kind == Kind::Buffer && paper.entry.trains()
    };
    let findings = paper
        .quantities(Stage::Pass)
        .into_iter()
        .filter(|quantity| is_compared(quantity.kind))
        .map(|quantity| {
            let like = &expected[&quantity.key];
            let sums = matching(actual.get(&quantity.key), like)
                .map(|actual| Sums::of_values(&values(like), &values(actual)));
            let difference = sums.map(|sums| Difference {
                error: sums.distance(LEAST_SIZE),
                factor: sums.factor(0.0),
                negligible: false,
            });
            judge(Stage::Pass, &quantity, &difference, floor(paper.rounding))
        });
    let mut check = Check::default();
    note(&mut check, findings.collect());
    Ok(check)
}
