//! Whether a contender computes what the reference does. `docs/checking.md` gives the reasoning.

mod cache;
mod compare;
mod draws;
mod exam;
mod finding;
pub(crate) mod once;
mod optimiser;
mod original;
mod paper;
mod reference;
mod subject;
#[cfg(test)]
mod tests;

use std::path::Path;

use fathomer_backends::{Contender, Fault, Host, Worker};
use fathomer_results::Check;

use crate::case::{Case, Definition, hash, unsupported};
use cache::Cache;
use exam::Exam;
pub(crate) use original::OriginalChecker;
pub(crate) use paper::LEVEL_FLIPS;
use paper::Paper;
use subject::Process;

/// The contender that gives the expected values.
pub const REFERENCE: &str = "native:passes=off";
/// Above what f32 leaves in an output, and far below one rounding of any lower precision.
const F32_ERROR: f64 = 5e-6;

/// Checks any number of contenders on one case, asking the reference each question once.
///
/// It keeps the reference's worker, so drop it before timing.
pub struct Checker<'a> {
    case: &'a Case,
    reference: &'a Contender,
    exam: Exam<'a, Process<'a>>,
}

impl<'a> Checker<'a> {
    /// Starts no process. Calibrations are kept in the user's cache.
    pub fn new(case: &'a Case, reference: &'a Contender) -> Result<Self, Fault> {
        Self::with_cache(case, reference, Host::current().cache.as_deref())
    }

    pub fn with_cache(
        case: &'a Case,
        reference: &'a Contender,
        cache: Option<&Path>,
    ) -> Result<Self, Fault> {
        let (
            Case { task, data_hash, .. },
            Definition { entry, dims, weights, hash: model_hash, .. },
        ) = (case, case.definition()?);
        let paper = Paper::of(case)?;
        let identity = format!(
            "{} {model_hash} {data_hash} {} {} {dims:?} {} {} {}",
            reference.typed(),
            hash([weights]),
            entry.name,
            task.seed,
            task.threads,
            paper.rounding,
        );
        let cache = Cache::new(cache, identity);
        let exam = Exam::new(paper, Process::reference(case, reference), cache);
        Ok(Self { case, reference, exam })
    }

    /// Checks a contender in a worker of its own, which has ended when this returns.
    pub fn check(&mut self, contender: &Contender) -> Result<Check, Fault> {
        self.check_in(contender, &mut None)
    }

    /// In `spare`, if that holds a worker of the contender's. It is left one, unless the worker has failed.
    pub(crate) fn check_in(
        &mut self,
        contender: &Contender,
        spare: &mut Option<Worker>,
    ) -> Result<Check, Fault> {
        let mut process = Process::reusing(self.case, contender, spare.take())?;
        let check = self.exam.sit(&mut process)?;
        *spare = process.into_worker();
        let precision = &self.case.task.precision;
        let is_exact = |error: f64| error > 0.0 && error < F32_ERROR;
        if precision != "f32"
            && check.mismatch.is_none()
            && check.output_error().is_some_and(is_exact)
        {
            return Err(unsupported(format!(
                "it keeps this model in f32: its outputs show none of {precision}'s rounding"
            )));
        }
        Ok(Check {
            reference: self.reference.typed().to_owned(),
            self_checked: contender.name() == self.reference.name(),
            ..check
        })
    }
}
