//! The runs of a study whose factors are ways to compress: each is a `compress` of one model.

use fathomer_backends::Backends;
use fathomer_results::Trial;

use super::design::Design;
use crate::compress::{Plan, Recipe, Settings};
use crate::own::OwnModel;
use crate::{Options, PlanError, Progress};

/// A study of training has these keys too.
const SHARED: [&str; 2] = ["epochs", "rate_factor"];
const OF_TRAINING: [&str; 5] = ["target", "samples", "max_time", "evaluate_every", "tune_rate"];

impl Design {
    pub fn compresses(&self) -> bool {
        let own =
            Recipe::keys().into_iter().chain(["quantize"]).filter(|key| !SHARED.contains(key));
        own.into_iter().any(|key| self.has(key))
    }

    pub fn compression(
        &self,
        (cell, seed): (&[usize], u64),
        (shared, trial): (&Options, Trial),
        backends: &Backends,
        progress: &mut dyn Progress,
    ) -> Result<Plan, PlanError> {
        if let Some(key) = OF_TRAINING.into_iter().find(|key| self.has(key)) {
            return Err(self
                .refusal(
                    &[key],
                    format!(
                        "`{key}` is for a study of training, and this one compresses; remove it"
                    ),
                )
                .into());
        }
        let (mut recipe, mut settings, mut inputs) =
            (Recipe::default(), Settings::default(), Vec::new());
        let is_own = |name: &str| {
            Recipe::keys().contains(&name)
                || ["quantize", "calibration", "inputs", "budget"].contains(&name)
        };
        for (key, value) in self.values(cell).filter(|it| is_own(&it.0.name)) {
            let refusal = |cause: String| self.refusal(&[&key.name], cause);
            match &*key.name {
                "inputs" => inputs.push(self.located(value)),
                "calibration" => {
                    settings.calibration =
                        Some(value.parse().map_err(|_| {
                            refusal("`calibration` is a number of samples".to_owned())
                        })?)
                }
                "budget" => {
                    settings.budget = Some(
                        crate::duration(value)
                            .map_err(|remedy| refusal(format!("`budget`: {remedy}")))?,
                    )
                }
                name => {
                    recipe.set(name, value).map_err(refusal)?;
                    settings.flags.push((name.to_owned(), value.to_owned()));
                }
            }
        }
        let (mut options, training) = self.run_without(cell, shared, is_own)?;
        if OwnModel::is_meant(&options.what[0]) && !options.what[0].starts_with("hf:") {
            options.what[0] = self.located(&options.what[0]).to_string_lossy().into_owned();
        }
        let settings = Settings {
            recipes: vec![recipe],
            limit: training.limit,
            trial: Some(trial),
            ..settings
        };
        Plan::new(Options { seeds: vec![seed], inputs, ..options }, settings, backends, progress)
            .map_err(|error| self.locate(error))
    }
}
