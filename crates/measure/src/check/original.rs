//! The check of a user's own model against its own runtime. That runs the file untouched, so only what the timed
//! code gives can be compared: its outputs, or its losses and its changes to the weights.

use std::sync::atomic::Ordering;

use fathomer_backends::{Contender, Fault, FaultKind};
use fathomer_results::{Check, Mode};
use fathomer_tensor::{Tensor, Tensors};

use super::compare::{Answer, Difference, Flaw, Kind, Quantity, differences, matching};
use super::exam::{self, FLOOR, MARGIN, judge};
use super::finding::note;
use super::paper::{STEPS, Stage, rounding};
use super::reference::blame;
use super::subject::{Process, Question, Subject, loss_key};
use crate::Case;
use crate::own::OwnModel;

const BATCHES: usize = 2;
const NUDGES: u64 = 3;
/// A ReLU that flips moves these by more than nudges may show, and there are no other weights to try.
const WEIGHT_FLOOR: f64 = 2e-2;
const LATER_LOSS_FLOOR: f64 = 1e-3;
/// A rounding to 8 bits that flips is as rare, and larger.
const QUANTISED_FLOOR: f64 = 3e-2;

pub(crate) struct OriginalChecker<'a> {
    case: &'a Case,
    own: &'a OwnModel,
    /// Asked for when the first contender has answered. Without a reference, it is `Some(Ok(None))`.
    expected: Option<Result<Option<Expected<'a>>, Fault>>,
    /// What limits the check of every contender.
    pub warning: Option<String>,
}

struct Expected<'a> {
    reference: &'a Contender,
    answers: Answers,
    /// Outputs with infinities in them, as masked scores have.
    infinite: Vec<String>,
    quantities: Vec<Quantity>,
    noise: Option<Vec<f64>>,
}

struct Answers {
    tensors: Tensors,
    /// The weights before any step, if it trains.
    start: Tensors,
}

impl Answers {
    fn of(case: &Case, process: &mut Process<'_>) -> Result<Self, Fault> {
        let mut steps = |count: usize| {
            process.answer(Question::Steps { weights: None, draws: &vec![Tensors::new(); count] })
        };
        if case.task.mode == Mode::Train {
            let start = steps(0)?
                .into_iter()
                .map(|(key, weight)| (key.trim_start_matches("weight/").to_owned(), weight))
                .collect();
            return Ok(Self { tensors: steps(STEPS)?, start });
        }
        let mut tensors = Tensors::new();
        for batch in 1..=BATCHES {
            tensors.extend(steps(batch)?.into_iter().filter_map(|(key, output)| {
                Some((output_key(key.strip_prefix("output/")?, batch), output))
            }));
        }
        Ok(Self { tensors, start: Tensors::new() })
    }

    fn quantities(&self) -> Vec<Quantity> {
        let losses = (1..=STEPS).map(|step| Quantity {
            kind: Kind::Loss,
            name: format!("step {step}"),
            key: loss_key(step),
        });
        let others =
            self.tensors.iter().filter(|(_, tensor)| !tensor.is_empty()).filter_map(|(key, _)| {
                let (prefix, name) = key.split_once('/').filter(|(prefix, _)| *prefix != "loss")?;
                Some(Quantity {
                    kind: if prefix == "weight" { Kind::SteppedWeight } else { Kind::Output },
                    name: name.to_owned(),
                    key: key.clone(),
                })
            });
        losses.filter(|loss| self.tensors.contains_key(&loss.key)).chain(others).collect()
    }

    fn infinite_outputs(&self) -> Vec<String> {
        let has_infinity = |tensor: &Tensor| {
            tensor.as_f32().into_iter().flatten().any(|value| value.is_infinite())
        };
        let outputs = self
            .tensors
            .iter()
            .filter(|(key, tensor)| key.starts_with("output") && has_infinity(tensor));
        outputs.map(|(key, _)| key.clone()).collect()
    }

    /// The infinities of these outputs become tensors of their own, of signs, and leave zeros behind.
    fn split_off_infinities(&mut self, keys: &[String]) {
        for key in keys {
            let Some(values) = self.tensors.get_mut(key).and_then(Tensor::as_f32_mut) else {
                continue;
            };
            let sign = |value: &mut f32| {
                if value.is_infinite() { std::mem::take(value).signum() } else { 0.0 }
            };
            let signs = Vec::from_iter(values.iter_mut().map(sign));
            self.tensors
                .insert(format!("{key} (its infinities)"), Tensor::f32([signs.len()], signs));
        }
    }

    /// Whether a second batch gave just what the first did.
    fn is_repeated(&self) -> bool {
        let mut first = self
            .tensors
            .iter()
            .filter_map(|(key, output)| Some((key.strip_prefix("output/")?, output)));
        first.all(|(name, output)| self.tensors.get(&output_key(name, BATCHES)) == Some(output))
    }
}

fn output_key(name: &str, batch: usize) -> String {
    if batch == 1 { format!("output/{name}") } else { format!("output of batch {batch}/{name}") }
}

impl Expected<'_> {
    fn differences(&self, mut actual: Answers) -> Vec<Result<Difference, Flaw>> {
        actual.split_off_infinities(&self.infinite);
        let expected = Answer { tensors: &self.answers.tensors, start: &self.answers.start };
        // A weight that is missing or misshapen is a flaw before its start is looked up.
        differences(
            &self.quantities,
            expected,
            Answer { tensors: &actual.tensors, start: &actual.start },
        )
    }
}

fn floor(quantity: &Quantity, case: &Case) -> f64 {
    let in_f32 = match quantity.kind {
        _ if case.quantises => QUANTISED_FLOOR,
        Kind::SteppedWeight => WEIGHT_FLOOR,
        Kind::Loss if quantity.key != loss_key(1) => LATER_LOSS_FLOOR,
        _ => FLOOR,
    };
    let least = exam::floor(rounding(&case.task.precision));
    // A low precision flips ReLUs by the thousand, so no tolerance on the weights would mean much.
    if least > FLOOR && quantity.kind == Kind::SteppedWeight {
        f64::INFINITY
    } else {
        in_f32.max(least)
    }
}

impl<'a> OriginalChecker<'a> {
    pub fn new(case: &'a Case, own: &'a OwnModel) -> Self {
        Self { case, own, expected: None, warning: None }
    }

    /// `None` if nothing can give the expected values.
    pub fn check(&mut self, contender: &Contender) -> Result<Option<Check>, Fault> {
        // Only PyTorch can be made to draw as PyTorch does.
        if self.case.draws
            && !(self.own.is_function()
                && contender.name() == "torch"
                && contender.edited().is_none())
        {
            self.warning = Some(
                "it draws random numbers, so the outputs of different runtimes cannot be compared"
                    .to_owned(),
            );
            return Ok(None);
        }
        let actual = Answers::of(self.case, &mut Process::contender(self.case, contender)?)?;
        if self.expected.is_none() {
            self.expected = Some(self.ask_reference().map_err(blame));
        }
        let Some(expected) = self
            .expected
            .as_mut()
            .expect("it was just asked")
            .as_mut()
            .map_err(|fault| fault.clone())?
        else {
            return Ok(None);
        };
        let found = expected.differences(actual);
        // Calibration only ever widens a tolerance, so agreement within the floor needs none.
        let is_close = expected.quantities.iter().zip(&found).all(|(quantity, found)| {
            found.as_ref().is_ok_and(|it| it.error <= floor(quantity, self.case))
        });
        if !is_close && expected.noise.is_none() {
            expected.noise = Some(noise(self.case, self.own, expected).map_err(blame)?);
        }
        let (reference, stage) = (
            expected.reference,
            if self.case.task.mode == Mode::Train { Stage::Steps } else { Stage::Pass },
        );
        let mut check = Check {
            reference: reference.typed().to_owned(),
            self_checked: contender.name() == reference.name(),
            ..Check::default()
        };
        let judged =
            expected.quantities.iter().zip(found).enumerate().map(|(at, (quantity, found))| {
                let noise =
                    expected.noise.as_ref().filter(|_| !is_close).map_or(0.0, |noise| noise[at]);
                // If rounding changes an output's shape, as it may the number of boxes found, another shape is no fault.
                let found = found.or_else(|flaw| {
                    if noise.is_infinite() {
                        Ok(Difference { error: 0.0, factor: 1.0, negligible: false })
                    } else {
                        Err(flaw)
                    }
                });
                judge(stage, quantity, &found, floor(quantity, self.case).max(MARGIN * noise))
            });
        note(&mut check, judged.collect());
        if check.tensors.is_empty() {
            self.warning = Some(
                "its outputs are random, or move too far with rounding to be checked".to_owned(),
            );
        }
        Ok(Some(check).filter(|check| !check.tensors.is_empty()))
    }

    fn ask_reference(&mut self) -> Result<Option<Expected<'a>>, Fault> {
        for reference in &self.own.references {
            let mut process = Process::reference(self.case, reference);
            let mut answers = match Answers::of(self.case, &mut process) {
                Err(fault) if fault.kind == FaultKind::Unsupported => continue,
                answers => answers?,
            };
            let infinite = answers.infinite_outputs();
            answers.split_off_infinities(&infinite);
            self.case.has_infinities.store(!infinite.is_empty(), Ordering::Relaxed);
            if let Some((key, _)) =
                answers.tensors.iter().find(|(_, tensor)| matching(Some(tensor), tensor).is_err())
            {
                return Err(process.fault(
                    FaultKind::Failed,
                    format!("`{key}` is not finite; give inputs that suit the model with --inputs"),
                ));
            }
            if self.case.task.mode == Mode::Infer
                && self.case.batches.get(1).is_some_and(|second| *second != self.case.batches[0])
                && answers.is_repeated()
            {
                self.warning = Some(
                    "its outputs are the same for different inputs, so the check shows little"
                        .to_owned(),
                );
            }
            if reference.typed() == super::REFERENCE {
                self.warning = Some("its import is unchecked, as ONNX Runtime is not installed or cannot run the file".to_owned());
            }
            return Ok(Some(Expected {
                reference,
                quantities: answers.quantities(),
                answers,
                infinite,
                noise: None,
            }));
        }
        self.warning = Some("nothing here can run it as a reference; `fathomer backends install onnxruntime` may give one".to_owned());
        Ok(None)
    }
}

/// For each quantity, the most that any nudge moved it.
fn noise(case: &Case, own: &OwnModel, expected: &Expected<'_>) -> Result<Vec<f64>, Fault> {
    let (prepared, mut noise) =
        (own.prepare(&case.task).map_err(Fault::failed)?, vec![0.0_f64; expected.quantities.len()]);
    for seed in 1..=NUDGES {
        let nudged = prepared
            .nudged(seed)
            .map_err(Fault::failed)?
            .case(&case.task, case.timeout)
            .map_err(Fault::failed)?;
        let moved = expected.differences(Answers::of(
            &nudged,
            &mut Process::reference(&nudged, expected.reference),
        )?);
        for (worst, moved) in noise.iter_mut().zip(moved) {
            *worst = worst.max(moved.map_or(f64::INFINITY, |moved| moved.error));
        }
    }
    Ok(noise)
}
