//! What `compare` and `run --fail-if-slower` share.

use fathomer_analysis::regression::Gate;
use fathomer_report::gate;

use crate::markdown::Markdown;
use crate::output::{Answer, Failure, terminal};

/// As a fraction. The sign is required, as `0.05` could mean either.
pub fn allowance(text: &str) -> Result<f64, &'static str> {
    fathomer_typed::fraction_of_percent(text)
        .filter(|fraction| (0.0..=100.0).contains(fraction))
        .ok_or("give a percentage with its sign, such as 5%")
}

pub fn add_verdict(found: &Gate, file: &Markdown, mut answer: Answer) -> Result<Answer, Failure> {
    file.write(&gate::markdown(found))?;
    if !answer.text.is_empty() {
        answer.text.push('\n');
    }
    answer.text += &gate::text(found, &terminal());
    answer.json["gate"] = gate::json(found);
    answer.has_failures |= found.has_failed();
    Ok(answer)
}
