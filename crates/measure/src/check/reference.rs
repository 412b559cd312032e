//! The reference's answers, and how far they move when its weights are nudged.

use std::collections::HashMap;
use std::rc::Rc;

use fathomer_backends::{Fault, FaultKind};
use fathomer_tensor::Tensors;

use super::cache::Cache;
use super::compare::{Answer, Flaw, Kind, differences, matching};
use super::optimiser;
use super::paper::{Paper, Purpose, Stage, Trial};
use super::subject::{Question, Subject};

/// The least share of a gradient's noise that is taken to lie along the gradient.
const LEAST_SCALE_NOISE: f64 = 0.125;

pub(super) struct Reference<'a, S> {
    paper: Paper<'a>,
    subject: S,
    cache: Cache,
    answers: HashMap<(Stage, usize), Rc<Tensors>>,
    noise: HashMap<(Stage, usize), Vec<f64>>,
    updated: Option<Rc<Tensors>>,
}

impl<'a, S: Subject> Reference<'a, S> {
    pub fn new(paper: Paper<'a>, subject: S, cache: Cache) -> Self {
        Self {
            paper,
            subject,
            cache,
            answers: HashMap::new(),
            noise: HashMap::new(),
            updated: None,
        }
    }

    /// Has every quantity of the trial, finite.
    pub fn answer(&mut self, trial: &Trial<'_>) -> Result<Rc<Tensors>, Fault> {
        if let Some(answer) = self.answers.get(&trial.id()) {
            return Ok(answer.clone());
        }
        let keys = trial.quantities.iter().map(|quantity| quantity.key.clone());
        let answer = self.complete_answer(trial.question(), keys)?;
        self.answers.insert(trial.id(), answer.clone());
        Ok(answer)
    }

    /// Has every trained parameter, finite. The gradients are the same at every call.
    pub fn updated(&mut self, gradients: &[Tensors]) -> Result<Rc<Tensors>, Fault> {
        if let Some(answer) = &self.updated {
            return Ok(answer.clone());
        }
        let keys = self.paper.trained().map(|parameter| optimiser::key(&parameter.name));
        let answer = self.complete_answer(Question::Update { gradients }, keys)?;
        Ok(self.updated.insert(answer).clone())
    }

    pub fn ask(&mut self, question: Question<'_>) -> Result<Tensors, Fault> {
        self.subject.answer(question).map_err(blame)
    }

    /// For each quantity of the trial, the most that any nudge moved it.
    pub fn noise(&mut self, trial: &Trial<'_>) -> Result<Vec<f64>, Fault> {
        if let Some(noise) = self.noise.get(&trial.id()) {
            return Ok(noise.clone());
        }
        let expected = self.answer(trial)?;
        let (part, count) = (format!("{:?}", trial.id()), trial.quantities.len());
        let measure = || measure_noise(&self.paper, &mut self.subject, trial, &expected);
        let noise = self.cache.get_or_compute(&part, count, measure).map_err(blame)?;
        self.noise.insert(trial.id(), noise.clone());
        Ok(noise)
    }

    fn complete_answer(
        &mut self,
        question: Question<'_>,
        keys: impl Iterator<Item = String>,
    ) -> Result<Rc<Tensors>, Fault> {
        let answer = self.ask(question)?;
        for key in keys {
            let tensor = answer.get(&key).ok_or(Flaw::Missing);
            if let Err(flaw) = tensor.and_then(|tensor| matching(Some(tensor), tensor)) {
                let fault = self.subject.fault(FaultKind::Failed, format!("`{key}` {flaw}"));
                return Err(blame(fault));
            }
        }
        Ok(answer.into())
    }
}

fn measure_noise(
    paper: &Paper<'_>,
    subject: &mut impl Subject,
    trial: &Trial<'_>,
    expected: &Tensors,
) -> Result<Vec<f64>, Fault> {
    let expected = Answer { tensors: expected, start: &trial.weights };
    let mut noise = vec![0.0_f64; trial.quantities.len()];
    // Steps cost three passes a nudge, and give three chances of a flip.
    let pairs = match trial.stage {
        Stage::Pass => 2,
        Stage::Steps => 1,
    };
    // Of two opposite nudges, one flips a ReLU that sits on its edge.
    for (pair, size) in
        (0..pairs).flat_map(|pair| [(pair, paper.rounding), (pair, -paper.rounding)])
    {
        let start = &paper.nudged(&trial.weights, size, paper.random(Purpose::Nudge, pair));
        let tensors = &subject.answer(trial.question_from(Some(start)))?;
        let moved = differences(&trial.quantities, expected, Answer { tensors, start });
        for (worst, difference) in noise.iter_mut().zip(moved) {
            *worst = worst.max(difference.map_or(f64::INFINITY, |difference| difference.error));
        }
    }
    // A scale is one number, which a few nudges can all miss. It follows its gradient in the list.
    for index in (1..noise.len()).filter(|&i| trial.quantities[i].kind == Kind::GradientScale) {
        noise[index] = noise[index].max(LEAST_SCALE_NOISE * noise[index - 1]);
    }
    Ok(noise)
}

/// Whatever went wrong, it is not the contender's to be called unsupported or slow for.
pub(super) fn blame(fault: Fault) -> Fault {
    let message = format!("it cannot be checked, as the reference failed: {}", fault.message);
    Fault { kind: FaultKind::Failed, message, ..fault }
}
