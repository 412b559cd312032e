use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use fathomer_backends::Backends;
use fathomer_measure::Options;
use fathomer_measure::export::{Format, Plan};
use fathomer_report::printable;

use serde_json::json;

use crate::options::ModelOptions;
use crate::output::{Answer, Failure};
use crate::progress::Display;

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  fathomer export cifar-cnn --to torch --out cifar-cnn-torch\n  fathomer export resnet50 --to onnx --out resnet50\n  fathomer export model.onnx --to torch --out readable"
)]
pub struct Args {
    /// A workload from `fathomer list`, or your own: FILE.onnx, hf:OWNER/NAME[/FILE], FILE.py:FUNCTION
    what: String,
    /// torch, jax, keras, burn, candle, r or onnx
    #[arg(long, value_name = "BACKEND")]
    to: Format,
    /// The folder to write into
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Replace files that are already there and differ
    #[arg(long)]
    force: bool,
    /// The samples that the export tries itself on; a model of your own is fixed at it [default: at most 8; its own]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1 << 20))]
    batch: Option<u32>,
    /// A workload's weights: a safetensors file, a checkpoint or hf:OWNER/NAME [default: drawn from the seed]
    #[arg(long, value_name = "FILE")]
    weights: Option<PathBuf>,
    #[command(flatten)]
    model: ModelOptions,
}

impl Args {
    pub fn execute(self) -> Result<Answer, Failure> {
        let (choices, seed) = self.model.single()?;
        let options = Options {
            what: vec![self.what.clone()],
            batches: Vec::from_iter(self.batch.map(|batch| batch as usize)),
            choices: vec![choices],
            seeds: vec![seed],
            weights: self.weights.clone(),
            data: self.model.data(),
            inputs: self.model.inputs.clone(),
            ..Options::default()
        };
        let plan = Plan::new(&options, self.to, &Backends::discover(), &mut Display::new())?;
        let unwritable = |cause: io::Error| {
            let out = self.out.display();
            Failure::input(format!(
                "cannot write to {out}: {cause}; name another folder with --out"
            ))
        };

        // Everything is written aside first, so a refusal or a full disk changes no file.
        fs::create_dir_all(&self.out).map_err(unwritable)?;
        let draft = tempfile::tempdir_in(&self.out).map_err(unwritable)?;
        let names = plan.write(draft.path())?;
        let names = Vec::from_iter(names.iter().map(String::as_str));
        if !self.force {
            self.refuse_to_overwrite(draft.path(), &names)?;
        }
        let mut paths = Vec::new();
        for name in names {
            let path = self.out.join(name);
            path.parent().map_or(Ok(()), fs::create_dir_all).map_err(unwritable)?;
            fs::rename(draft.path().join(name), &path).map_err(unwritable)?;
            paths.push(path.to_string_lossy().into_owned());
        }
        let mut text =
            String::from_iter(paths.iter().map(|it| format!("Wrote {}\n", printable(it))));
        if let Format::Source(framework) = self.to {
            text += &format!("In that folder, run: {}\n", framework.command());
        }
        Ok(Answer::new(text, json!({ "workload": self.what, "files": paths })))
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
