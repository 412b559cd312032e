//! The order of the check, its tolerances, and the search for a mismatch's place.

use std::collections::HashSet;

use fathomer_backends::{Fault, FaultKind};
use fathomer_model::Method;
use fathomer_results::{Check, Mismatch};

use super::cache::Cache;
use super::compare::{Answer, Difference, Flaw, Kind, Quantity, Sums};
use super::compare::{differences, matching, values};
use super::finding::{Finding, Topic, Verdict, WIDEST_TOLERANCE, note};
use super::paper::{Paper, Stage, Trial};
use super::reference::Reference;
use super::subject::{Question, Subject};
use super::{draws, optimiser};

/// No tolerance is tighter than this.
pub(super) const FLOOR: f64 = 1e-4;
/// In a low precision, nor than so many of its roundings.
const LEAST_ROUNDINGS: f64 = 16.0;
/// A tolerance is this many times the worst that a nudge did.
pub(super) const MARGIN: f64 = 4.0;
/// A ReLU that flips is a rare jump that nudges can miss. But it belongs to one set of weights,
/// while a fault follows the weights about. So a tensor differs only if it does in each trial.
const TRIALS: usize = 3;

const TIMED_STEP: &str = "timed step";

pub(super) fn floor(rounding: f32) -> f64 {
    FLOOR.max(LEAST_ROUNDINGS * f64::from(rounding))
}

pub(super) struct Exam<'a, S> {
    paper: Paper<'a>,
    reference: Reference<'a, S>,
}

impl<'a, S: Subject> Exam<'a, S> {
    pub fn new(paper: Paper<'a>, reference: S, cache: Cache) -> Self {
        Self { paper, reference: Reference::new(paper, reference, cache) }
    }

    /// Goes from the parts to the whole, and stops at the first that differs: all later ones would.
    pub fn sit<C: Subject>(&mut self, contender: &mut C) -> Result<Check, Fault> {
        type Part<E, C> = fn(&mut E, &mut C) -> Result<Vec<Finding>, Fault>;
        let parts: [Part<Self, C>; 5] =
            [Self::own_draws, Self::pass, Self::sequences, Self::optimiser, Self::steps];
        let mut check = Check::default();
        for part in parts {
            note(&mut check, part(self, contender)?);
            if check.mismatch.is_some() {
                break;
            }
        }
        Ok(check)
    }

    fn own_draws(&mut self, contender: &mut impl Subject) -> Result<Vec<Finding>, Fault> {
        let passes = [contender.answer(Question::OwnDraws)?, contender.answer(Question::OwnDraws)?];
        draws::judge(&self.paper, &passes)
    }

    fn pass(&mut self, contender: &mut impl Subject) -> Result<Vec<Finding>, Fault> {
        self.stage(Stage::Pass, contender, &HashSet::new())
    }

    /// An untrained recurrent layer forgets, so skipping its early steps changes no result.
    fn sequences(&mut self, contender: &mut impl Subject) -> Result<Vec<Finding>, Fault> {
        let paths = self.paper.recurrent_layers();
        if paths.is_empty() {
            return Ok(Vec::new());
        }
        self.layers(&paths, &self.paper.trial(Stage::Pass, 0)?, contender)
    }

    fn optimiser(&mut self, contender: &mut impl Subject) -> Result<Vec<Finding>, Fault> {
        if !self.paper.entry.trains() {
            return Ok(Vec::new());
        }
        let gradients = &optimiser::gradients(&self.paper);
        let expected = self.reference.updated(gradients)?;
        let actual = contender.answer(Question::Update { gradients })?;
        Ok(optimiser::judge(&self.paper, &expected, &actual))
    }

    fn steps(&mut self, contender: &mut impl Subject) -> Result<Vec<Finding>, Fault> {
        let adrift = self.parameters_moved_by_rounding()?;
        self.stage(Stage::Steps, contender, &adrift)
    }

    /// Adam magnifies what rounding leaves of a zero gradient, to a size that each framework's
    /// order of summing decides.
    fn parameters_moved_by_rounding(&mut self) -> Result<HashSet<String>, Fault> {
        let method = self.paper.model.optimiser.as_ref().map(|optimiser| optimiser.method);
        if !matches!(method, Some(Method::Adam { .. })) {
            return Ok(HashSet::new());
        }
        let trial = self.paper.trial(Stage::Pass, 0)?;
        let answer = Answer { tensors: &*self.reference.answer(&trial)?, start: &trial.weights };
        let sizes = trial.quantities.iter().zip(differences(&trial.quantities, answer, answer));
        Ok(sizes
            .filter(|(q, size)| {
                q.kind == Kind::Gradient && size.as_ref().is_ok_and(|s| s.negligible)
            })
            .map(|(quantity, _)| quantity.name.clone())
            .collect())
    }

    fn stage(
        &mut self,
        stage: Stage,
        contender: &mut impl Subject,
        adrift: &HashSet<String>,
    ) -> Result<Vec<Finding>, Fault> {
        let trial = self.paper.trial(stage, 0)?;
        let (mut findings, flaws) = self.try_out(&trial, contender, adrift)?;
        // A forward pass has no jumps, so there is no flip to give it the benefit of.
        let mut results =
            findings.iter().zip(&trial.quantities).filter(|(_, q)| q.kind.is_result());
        let forward_fault = stage == Stage::Pass && results.any(|(finding, _)| finding.differs());
        let mut settled = forward_fault || flaws.iter().any(Option::is_some);
        for number in 1..TRIALS {
            if settled || !findings.iter().any(Finding::differs) {
                break;
            }
            let (again, flaws) =
                self.try_out(&self.paper.trial(stage, number)?, contender, adrift)?;
            for ((finding, again), flaw) in findings.iter_mut().zip(again).zip(flaws) {
                settled |= flaw.is_some();
                let is_doubtful = finding.row.tolerance > WIDEST_TOLERANCE;
                let clears = again.verdict == Verdict::Agrees || is_doubtful && !again.differs();
                if flaw.is_some() || finding.differs() && clears {
                    *finding = again;
                }
            }
        }
        let first = findings.iter_mut().find(|finding| finding.differs());
        if let Some(Finding { verdict: Verdict::Differs(mismatch), .. }) = first {
            if forward_fault && let Some(layer) = self.first_differing_layer(&trial, contender)? {
                mismatch.detail += &format!(", and first of all {}", layer.detail);
                mismatch.place = layer.place;
            }
            let mut flaws = trial.quantities.iter().zip(flaws);
            if flaws.any(|(q, flaw)| q.kind.is_result() && flaw == Some(Flaw::NotFinite)) {
                let message = format!("its results are not finite: {}", mismatch.detail);
                return Err(contender.fault(FaultKind::Diverged, message));
            }
        }
        Ok(findings)
    }

    /// A finding for each quantity of the trial, and its flaw if it has one.
    fn try_out(
        &mut self,
        trial: &Trial<'_>,
        contender: &mut impl Subject,
        adrift: &HashSet<String>,
    ) -> Result<(Vec<Finding>, Vec<Option<Flaw>>), Fault> {
        let expected = self.reference.answer(trial)?;
        let mut actual = contender.answer(trial.question())?;
        // A runtime that holds its buffers as constants has no changes to report.
        if !self.paper.entry.trains() && !actual.keys().any(|key| key.starts_with("buffer/")) {
            let buffers = trial.quantities.iter().filter(|it| it.key.starts_with("buffer/"));
            actual.extend(buffers.map(|it| (it.key.clone(), trial.weights[&it.name].clone())));
        }
        let [expected, actual] =
            [&*expected, &actual].map(|tensors| Answer { tensors, start: &trial.weights });
        let differences = differences(&trial.quantities, expected, actual);
        // Calibration only ever widens a tolerance, so agreement within the floor needs none.
        let floor = floor(self.paper.rounding);
        let noise = match differences.iter().flatten().all(|difference| difference.error <= floor) {
            true => vec![0.0; differences.len()],
            false => self.reference.noise(trial)?,
        };
        let each = trial.quantities.iter().zip(differences).zip(noise);
        let judged = each.map(|((quantity, difference), noise)| {
            let adrift = quantity.kind == Kind::SteppedWeight && adrift.contains(&quantity.name);
            let tolerance = if adrift { f64::INFINITY } else { floor.max(MARGIN * noise) };
            (judge(trial.stage, quantity, &difference, tolerance), difference.err())
        });
        Ok(judged.unzip())
    }

    /// The first named layer in forward order whose output differs.
    fn first_differing_layer(
        &mut self,
        trial: &Trial<'_>,
        contender: &mut impl Subject,
    ) -> Result<Option<Mismatch>, Fault> {
        let layers = self.paper.model.named_layers(self.paper.entry);
        let paths: Vec<String> = layers.into_iter().map(|(path, _)| path).collect();
        let findings = self.layers(&paths, trial, contender)?;
        Ok(findings.into_iter().find_map(|finding| match finding.verdict {
            Verdict::Differs(mismatch) => Some(mismatch),
            _ => None,
        }))
    }

    /// A finding for the output of each layer. One that a worker leaves out is unchecked.
    fn layers(
        &mut self,
        paths: &[String],
        trial: &Trial<'_>,
        contender: &mut impl Subject,
    ) -> Result<Vec<Finding>, Fault> {
        let question = trial.question_of_layers();
        let (expected, actual) = (self.reference.ask(question)?, contender.answer(question)?);
        let judge = |path: &String| {
            let key = &format!("layer/{path}");
            let topic = Topic { kind: "layer", name: path, key, place: path };
            let Some((expected, actual)) = expected.get(key).zip(actual.get(key)) else {
                return topic.unchecked();
            };
            match matching(Some(actual), expected) {
                Ok(actual) => {
                    let error = Sums::of_values(&values(expected), &values(actual)).distance(0.0);
                    topic.judge(error, floor(self.paper.rounding), || {
                        format!("the layer `{path}` differs by {error:.1e}")
                    })
                }
                Err(flaw) => topic.wrong(format!("the output of the layer `{path}` {flaw}")),
            }
        };
        Ok(paths.iter().map(judge).collect())
    }
}

pub(super) fn judge(
    stage: Stage,
    quantity: &Quantity,
    difference: &Result<Difference, Flaw>,
    tolerance: f64,
) -> Finding {
    let Quantity { kind, name, key } = quantity;
    let place = match stage {
        Stage::Steps => TIMED_STEP,
        Stage::Pass if kind.is_result() => kind.word(),
        Stage::Pass => quantity.layer(),
    };
    let topic = Topic { kind: kind.word(), name, key, place };
    let what = match kind {
        Kind::Output => format!("the output `{name}`"),
        Kind::Loss => format!("the loss of {name}"),
        Kind::Buffer => format!("the change to `{name}`"),
        Kind::Gradient | Kind::GradientScale => format!("the gradient of `{name}`"),
        Kind::SteppedWeight | Kind::SteppedBuffer => format!("the timed code's change to `{name}`"),
        Kind::SteppedOutput => format!("the timed code's output `{name}`"),
    };
    match *difference {
        Err(ref flaw) => topic.wrong(format!("{what} {flaw}")),
        Ok(Difference { error, factor, .. }) => topic.judge(error, tolerance, || {
            let only_scaled = (factor - 1.0).abs() > 0.99 * error && error > 1e-3;
            match only_scaled {
                true => format!("{what} is {factor:.3} times the reference's"),
                false => format!("{what} differs by {error:.1e} (tolerance {tolerance:.1e})"),
            }
        }),
    }
}
