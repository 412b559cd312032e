//! What `compare` and `run --fail-if-slower` share.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use fathomer_analysis::regression::Gate;
use fathomer_report::gate;

use crate::output::{Answer, Failure, terminal};

#[derive(clap::Args)]
pub struct Markdown {
    /// Also write the verdict to a file, as Markdown for a pull request
    #[arg(long, value_name = "FILE")]
    pub markdown: Option<PathBuf>,
}

/// As a fraction. The sign is required, as `0.05` could mean either.
pub fn allowance(text: &str) -> Result<f64, &'static str> {
    let percent = text.strip_suffix('%').and_then(|number| number.trim().parse::<f64>().ok());
    percent
        .filter(|percent| (0.0..=1e4).contains(percent))
        .map(|percent| percent / 100.0)
        .ok_or("give a percentage with its sign, such as 5%")
}

impl Markdown {
    /// With no text, it proves the file writable before any work is spent.
    pub fn write(&self, text: Option<&str>) -> Result<(), Failure> {
        let Some(path) = &self.markdown else { return Ok(()) };
        let file = File::options().write(true).create(true).truncate(text.is_some()).open(path);
        let written = file.and_then(|mut file| file.write_all(text.unwrap_or_default().as_bytes()));
        written.map_err(|cause| {
            Failure::input(format!(
                "--markdown: cannot write {}: {cause}; name another file",
                path.display()
            ))
        })
    }

    /// Adds the verdict to an answer.
    pub fn conclude(&self, found: &Gate, mut answer: Answer) -> Result<Answer, Failure> {
        self.write(Some(&gate::markdown(found)))?;
        answer.text += &format!(
            "{}{}",
            if answer.text.is_empty() { "" } else { "\n" },
            gate::text(found, &terminal())
        );
        answer.json["gate"] = gate::json(found);
        answer.has_failures |= found.has_failed();
        Ok(answer)
    }
}
