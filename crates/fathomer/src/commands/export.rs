use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use fathomer_measure::{Options, Subject};
use fathomer_report::printable;
use fathomer_rosetta::{Framework, WEIGHTS_FILE};
use fathomer_zoo::Choices;
use serde_json::json;

use crate::options::ModelOptions;
use crate::output::{Answer, Failure, note};
use crate::progress::Display;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  fathomer export cifar-cnn --to torch --out cifar-cnn-torch")]
pub struct Args {
    /// A workload, from `fathomer list`
    what: String,
    /// The framework, such as torch
    #[arg(long, value_name = "BACKEND")]
    to: Framework,
    /// The folder to write into
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Replace files that are already there and differ
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    model: ModelOptions,
}

impl Args {
    pub fn execute(self) -> Result<Answer, Failure> {
        let (choices, seed) = self.model.single()?;
        let subject = self.subject(&choices)?;
        let export = fathomer_rosetta::export(&subject.model, self.to).map_err(Failure::input)?;
        let unwritable = |cause: io::Error| {
            let out = self.out.display();
            Failure::input(format!(
                "cannot write to {out}: {cause}; name another folder with --out"
            ))
        };

        // Everything is written aside first, so a refusal or a full disk changes no file.
        fs::create_dir_all(&self.out).map_err(unwritable)?;
        let draft = tempfile::tempdir_in(&self.out).map_err(unwritable)?;
        for file in export.files() {
            fs::write(draft.path().join(&file.name), &file.text).map_err(unwritable)?;
        }
        let weights = subject.first_weights(seed).map_err(Failure::input)?;
        let weights_file = draft.path().join(WEIGHTS_FILE);
        fathomer_tensor::save(&weights_file, &weights).map_err(Failure::work)?;

        let names: Vec<&str> =
            export.files().map(|file| &*file.name).chain([WEIGHTS_FILE]).collect();
        if !self.force {
            self.refuse_to_overwrite(draft.path(), &names)?;
        }
        let mut paths = Vec::new();
        for name in names {
            let path = self.out.join(name);
            fs::rename(draft.path().join(name), &path).map_err(unwritable)?;
            paths.push(path.to_string_lossy().into_owned());
        }
        let text = paths.iter().map(|path| format!("Wrote {}\n", printable(path))).collect();
        Ok(Answer::new(text, json!({ "workload": self.what, "files": paths })))
    }

    fn subject(&self, choices: &Choices) -> Result<Subject, Failure> {
        let workloads = fathomer_zoo::select(&[&self.what]).map_err(Failure::input)?;
        let Some(workload) = workloads.iter().find(|workload| workload.name == self.what) else {
            let members: Vec<_> = workloads.iter().map(|workload| workload.name).collect();
            let (suite, members) = (&self.what, members.join(", "));
            return Err(Failure::input(format!("`{suite}` is a suite; export one of: {members}")));
        };
        choices.validate(&workloads).map_err(Failure::input)?;
        let recipe = workload.recipe(choices).map_err(Failure::input)?;
        let options = Options { data: self.model.data(), ..Options::default() };
        let subject = Subject::timed(recipe, &options, &mut Display::new())?;
        subject.warnings().iter().for_each(|warning| note(&format!("warning: {warning}")));
        Ok(subject)
    }

    fn refuse_to_overwrite(&self, draft: &Path, names: &[&str]) -> Result<(), Failure> {
        let would_be_lost = |name: &&str| {
            let old = self.out.join(name);
            old.symlink_metadata().is_ok() && !is_same(&old, &draft.join(name)).unwrap_or(false)
        };
        let at_risk: Vec<&str> = names.iter().copied().filter(would_be_lost).collect();
        if at_risk.is_empty() {
            return Ok(());
        }
        Err(Failure::input(format!(
            "{} already holds a different {}; name another folder with --out, or replace with --force",
            self.out.display(),
            at_risk.join(" and "),
        )))
    }
}

fn is_same(old: &Path, new: &Path) -> io::Result<bool> {
    let found = old.metadata()?;
    Ok(found.is_file() && found.len() == new.metadata()?.len() && fs::read(old)? == fs::read(new)?)
}
