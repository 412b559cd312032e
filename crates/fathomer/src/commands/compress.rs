use std::path::PathBuf;
use std::time::Duration;

use fathomer_backends::Backends;
use fathomer_measure::compress::{Aim, Plan, Recipe, RecipeFile, Settings, share};

use crate::measuring::{SweepOptions, with_page};
use crate::options::{duration, one_of};
use crate::output::{Answer, Failure, terminal};
use crate::progress::Display;

/// More could never be measured, and are refused before they are multiplied out.
const MAX_COMBINATIONS: usize = 10_000;

const EXAMPLES: &str = "A comma list of degrees or methods gives a model for each combination.

Examples:
  fathomer compress resnet50 --weights hf:timm/resnet50.a1_in1k --data ~/imagenet --quantise int8
  fathomer compress cifar-cnn --weights w.safetensors --prune 90% --quantise kmeans5 --epochs 5
  fathomer compress cifar-cnn --weights w.safetensors --prune 25%,50% --shape channels --epochs 3
  fathomer compress model.onnx --inputs samples.npz --scan
  fathomer compress hf:Xenova/all-MiniLM-L6-v2/onnx/model.onnx --data sentences.txt --max-drop 1%";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, allow_negative_numbers = true)]
pub struct Args {
    /// A workload from `fathomer list`, FILE.onnx or hf:OWNER/NAME[/FILE]
    what: String,
    /// The share of weights, blocks or channels to remove, such as 90%
    #[arg(long, value_name = "SHARE,…", value_delimiter = ',', allow_hyphen_values = true)]
    prune: Vec<String>,
    /// magnitude, or contribution: weight × gradient [default: magnitude]
    #[arg(long, value_name = "NAME,…", value_delimiter = ',')]
    by: Vec<String>,
    /// What goes together: weights, blocks (16x1), any OUTPUTSxINPUTS, or channels [default: weights]
    #[arg(long, value_name = "NAME,…", value_delimiter = ',')]
    shape: Vec<String>,
    /// Whether the share holds for the model, or for each layer [default: model]
    #[arg(long, value_name = "model|layer", value_delimiter = ',')]
    spread: Vec<String>,
    /// int2 to int8 for uniform levels, kmeans1 to kmeans8 for clustered ones, f16 or none
    #[arg(long, alias = "quantize", value_name = "NAME,…", value_delimiter = ',')]
    quantise: Vec<String>,
    /// Whether uniform levels have a step for each channel, or one for the tensor [default: channel]
    #[arg(long, value_name = "channel|tensor", value_delimiter = ',')]
    scale: Vec<String>,
    /// The bits of the activations where weights are uniform, or none [default: 8]
    #[arg(long, value_name = "BITS,…", value_delimiter = ',')]
    activations: Vec<String>,
    /// Change only the layers that match, such as 'layer3.*' [default: all]
    #[arg(long, value_name = "PATTERN,…")]
    only: Vec<String>,
    /// Leave the layers that match as they are
    #[arg(long, value_name = "PATTERN,…")]
    skip: Vec<String>,
    /// Retrain for so long in all, and compress gradually meanwhile [default: 0]
    #[arg(long, value_name = "N,…", value_delimiter = ',')]
    epochs: Vec<String>,
    /// The steps of a gradual schedule; 1 compresses at once and then retrains [default: 10]
    #[arg(long, value_name = "N,…", value_delimiter = ',')]
    steps: Vec<String>,
    /// masked, or straight-through, which lets pruned weights come back [default: masked]
    #[arg(long, value_name = "NAME,…", value_delimiter = ',')]
    gradients: Vec<String>,
    /// Multiply the learning rates of retraining by this
    #[arg(long, value_name = "X,…", value_delimiter = ',')]
    rate_factor: Vec<String>,
    /// A TOML file with these keys, and others for layers by name; flags overrule its first ones
    #[arg(long, value_name = "FILE")]
    recipe: Option<PathBuf>,
    /// Try each treatment on each layer alone, and chart what it costs
    #[arg(long)]
    scan: bool,
    /// Search for the best model that loses at most this much quality, such as 1%
    #[arg(long, value_name = "SHARE", value_parser = max_drop, allow_hyphen_values = true)]
    max_drop: Option<f64>,
    /// What the search is for [default: smallest]
    #[arg(long = "for", value_name = "AIM", value_parser = one_of(&Aim::ALL, Aim::name), requires = "max_drop")]
    aim: Option<Aim>,
    /// The samples that set the activations' ranges and the weights' contributions [default: 128]
    #[arg(long, value_name = "N")]
    calibration: Option<usize>,
    /// Use only N samples of each split
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Where the model is saved [default: a folder under `compressed` in the results]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Timed work on each contender [default: 3s for each model]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    budget: Option<Duration>,
    #[command(flatten)]
    sweep: SweepOptions,
}

fn max_drop(text: &str) -> Result<f64, &'static str> {
    share(text).ok_or("give a share below 100%, such as 1% or 0.01")
}

impl Args {
    /// The recipe's keys that were given, each with its values.
    fn lists(&self) -> Vec<(&'static str, Vec<String>)> {
        let [only, skip] = [&self.only, &self.skip]
            .map(|all| Vec::from_iter((!all.is_empty()).then(|| all.join(","))));
        let lists = [
            ("prune", &self.prune),
            ("by", &self.by),
            ("shape", &self.shape),
            ("spread", &self.spread),
            ("quantise", &self.quantise),
            ("scale", &self.scale),
            ("activations", &self.activations),
            ("only", &only),
            ("skip", &skip),
            ("epochs", &self.epochs),
            ("steps", &self.steps),
            ("gradients", &self.gradients),
            ("rate_factor", &self.rate_factor),
        ];
        lists
            .into_iter()
            .filter(|it| !it.1.is_empty())
            .map(|(key, values)| (key, values.clone()))
            .collect()
    }

    fn recipes(&self, first: Recipe) -> Result<Vec<Recipe>, Failure> {
        self.lists().into_iter().try_fold(vec![first], |recipes, (key, values)| {
            if recipes.len() * values.len() > MAX_COMBINATIONS {
                return Err(Failure::input("the sweep gives too many models; split it"));
            }
            let with = |(recipe, value): (&Recipe, &String)| {
                let mut recipe = recipe.clone();
                recipe.set(key, value).map_err(|cause| {
                    Failure::input(format!("--{}: {cause}", key.replace('_', "-")))
                })?;
                Ok(recipe)
            };
            recipes
                .iter()
                .flat_map(|recipe| values.iter().map(move |value| (recipe, value)))
                .map(with)
                .collect()
        })
    }

    pub fn execute(self) -> Result<Answer, Failure> {
        let file =
            self.recipe.as_deref().map(RecipeFile::read).transpose().map_err(Failure::input)?;
        let settings = Settings {
            recipes: self
                .recipes(file.as_ref().map(|file| file.recipe.clone()).unwrap_or_default())?,
            file,
            flags: self
                .lists()
                .into_iter()
                .map(|(key, values)| (key.to_owned(), values.join(",")))
                .collect(),
            scan: self.scan,
            search: self.max_drop.map(|drop| (drop, self.aim.unwrap_or(Aim::Smallest))),
            calibration: self.calibration,
            limit: self.limit,
            out: self.out,
            budget: self.budget,
            trial: None,
        };
        let (backends, mut display) = (Backends::discover(), Display::new());
        let options = self.sweep.of_names(vec![self.what])?;
        let plan = Plan::new(options, settings, &backends, &mut display)?;
        let records = plan.run(&backends, &mut display)?;
        drop(display);
        Ok(with_page(
            plan.sweep.store(),
            &records,
            fathomer_report::compression(&records, &terminal()),
        ))
    }
}
