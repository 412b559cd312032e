//! The outcome of each comparison, and the record's account of them all.

use fathomer_results::{Check, Mismatch, TensorCheck};

/// A wider tolerance would pass too many faults to be called a check.
pub(super) const WIDEST_TOLERANCE: f64 = 0.25;

#[derive(Clone, Debug)]
pub(super) struct Finding {
    pub row: TensorCheck,
    pub verdict: Verdict,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Verdict {
    Agrees,
    Unchecked,
    Differs(Mismatch),
}

/// What a finding is about.
#[derive(Clone, Copy)]
pub(super) struct Topic<'a> {
    pub kind: &'a str,
    pub name: &'a str,
    /// The tensor's name in an answer.
    pub key: &'a str,
    /// Where the fault lies, should there be one.
    pub place: &'a str,
}

impl Topic<'_> {
    /// An error that is not a number differs.
    pub fn judge(self, error: f64, tolerance: f64, detail: impl FnOnce() -> String) -> Finding {
        let row = self.row(error, tolerance);
        let verdict = if !row.passed() {
            let (tensor, place) = (self.key.to_owned(), self.place.to_owned());
            Verdict::Differs(Mismatch { tensor, place, detail: detail() })
        } else if tolerance > WIDEST_TOLERANCE {
            Verdict::Unchecked
        } else {
            Verdict::Agrees
        };
        Finding { row, verdict }
    }

    /// For a fault that has no size.
    pub fn wrong(self, detail: String) -> Finding {
        self.judge(f64::INFINITY, 0.0, || detail)
    }

    pub fn unchecked(self) -> Finding {
        Finding { row: self.row(f64::NAN, f64::INFINITY), verdict: Verdict::Unchecked }
    }

    fn row(self, error: f64, tolerance: f64) -> TensorCheck {
        TensorCheck { kind: self.kind.to_owned(), name: self.name.to_owned(), error, tolerance }
    }
}

impl Finding {
    pub fn differs(&self) -> bool {
        matches!(self.verdict, Verdict::Differs(_))
    }
}

/// Adds findings to the record's account, which keeps the first mismatch.
pub(super) fn note(check: &mut Check, findings: Vec<Finding>) {
    for Finding { row, verdict } in findings {
        match verdict {
            Verdict::Unchecked => check.unchecked.push(format!("{} {}", row.kind, row.name)),
            Verdict::Agrees => check.tensors.push(row),
            Verdict::Differs(mismatch) => {
                check.tensors.push(row);
                check.mismatch.get_or_insert(mismatch);
            }
        }
    }
}
