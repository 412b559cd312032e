//! What a study's keys mean: its cells, and the options of each.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use fathomer_analysis::effects::Cell;
use fathomer_exchange::FileError;
use fathomer_results::{Factor, Trial};
use fathomer_zoo::{Choices, KnobKind, Length, Workload};

use super::file::{self, Key};
use crate::own::OwnModel;
use crate::train::Settings;
use crate::{Options, PlanError, duration};

const MAX_CELLS: usize = 1000;
const MAX_SEEDS: u64 = 100;
const USUAL_SEEDS: u64 = 3;
const USUAL_RATE_FACTORS: [f64; 3] = [0.3, 1.0, 3.0];
/// Times can be compared only at one target on one dataset, so these cannot vary.
const FIXED: [&str; 6] = ["title", "data", "target", "limit", "seeds", "tune_rate"];
const FREE: [&str; 13] = [
    "workload",
    "backend",
    "batch",
    "threads",
    "ranks",
    "precision",
    "device",
    "weights",
    "epochs",
    "samples",
    "rate_factor",
    "max_time",
    "evaluate_every",
];

pub(super) struct Design {
    path: PathBuf,
    keys: Vec<Key>,
    pub title: String,
    pub seeds: u64,
    /// Those to try in each cell, in rising order. Empty if the rate is not tuned.
    pub rate_factors: Vec<f64>,
}

impl super::Plan {
    /// Reads a study file, and opens nothing that it names.
    pub fn count_cells(path: &Path) -> Result<usize, FileError> {
        let (design, shared) = (Design::read(path)?, Options::default());
        let cells = design.cells();
        for cell in cells.iter().filter(|_| !design.compresses()) {
            design.run(cell, &shared)?;
        }
        Ok(cells.len())
    }
}

fn parsed<T: FromStr>(value: &str, remedy: &str) -> Result<T, String> {
    value.parse().map_err(|_| format!("give {remedy}"))
}

impl Design {
    pub fn read(path: &Path) -> Result<Self, FileError> {
        let title = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let mut design = Self {
            path: path.to_owned(),
            keys: file::read(path)?,
            title,
            seeds: USUAL_SEEDS,
            rate_factors: Vec::new(),
        };
        // Only retraining differs from seed to seed.
        design.seeds = if design.compresses() { 1 } else { USUAL_SEEDS };
        for key in design.keys.clone() {
            design.take(&key).map_err(|cause| FileError::new(path, key.line, cause))?;
        }
        for (one, other) in
            [("epochs", "samples"), ("tune_rate", "rate_factor"), ("tune_rate", "learning_rate")]
        {
            if let Some((first, second)) = design
                .key(one)
                .filter(|it| it.values != ["off"])
                .zip(design.key(other).filter(|it| other != "learning_rate" || it.values.len() > 1))
            {
                let cause =
                    format!("`{other}` cannot go with `{one}` on line {}; keep one", first.line);
                return Err(FileError::new(path, second.line, cause));
            }
        }
        let cells =
            design.varying().fold(1_usize, |count, key| count.saturating_mul(key.values.len()));
        match cells {
            _ if design.key("workload").is_none() => {
                Err(r#"it names no workload; add a line such as workload = "memnet""#.to_owned())
            }
            1 => Err("nothing varies; add [factors], and under it lines such as batch = [32, 128]"
                .to_owned()),
            ..=MAX_CELLS => Ok(design),
            _ => Err(format!("its {cells} cells pass the limit of {MAX_CELLS}; split it")),
        }
        .map_err(|cause| FileError::new(path, None, cause))
    }

    /// Refuses a key of the wrong shape, and keeps what is of the whole study.
    fn take(&mut self, Key { name, values, is_factor, .. }: &Key) -> Result<(), String> {
        if *is_factor && FIXED.contains(&name.as_str()) {
            return Err(format!("`{name}` is the same for all cells; move it above [factors]"));
        }
        if values.len() > MAX_CELLS {
            return Err(format!("`{name:.40}` has over {MAX_CELLS} values; give fewer"));
        }
        if let Some(at) = (0..values.len()).find(|&at| values[..at].contains(&values[at])) {
            return Err(format!("`{name:.40}` has `{:.40}` twice; keep one", values[at]));
        }
        match (name.as_str(), &values[..]) {
            ("tune_rate", [switch]) if switch == "off" => {}
            ("tune_rate", [switch]) if switch == "on" => {
                self.rate_factors = USUAL_RATE_FACTORS.into()
            }
            ("tune_rate", _) => {
                let factors = values
                    .iter()
                    .map(|it| it.parse().ok().filter(|factor| (1e-9..=1e9).contains(factor)));
                let remedy =
                    "`tune_rate` takes true, or positive factors to try, such as [0.3, 1, 3]";
                self.rate_factors = factors.collect::<Option<_>>().ok_or(remedy)?;
                self.rate_factors.sort_by(f64::total_cmp);
            }
            ("seeds", _) => {
                let seeds = values[0]
                    .parse()
                    .ok()
                    .filter(|seeds| values.len() == 1 && (1..=MAX_SEEDS).contains(seeds));
                self.seeds = seeds.ok_or(format!(
                    "`seeds` is how many runs a cell gets; give a number from 1 to {MAX_SEEDS}"
                ))?;
            }
            (_, [_, _, ..]) if !is_factor => {
                return Err(format!("`{name:.40}` has several values; move it under [factors]"));
            }
            ("title", _) if !values[0].trim().is_empty() => self.title.clone_from(&values[0]),
            _ => {}
        }
        Ok(())
    }

    pub fn has(&self, name: &str) -> bool {
        self.key(name).is_some()
    }

    pub fn trial(&self, study: &str, cell: &[usize]) -> Trial {
        Trial {
            study: study.to_owned(),
            title: self.title.clone(),
            factors: self.factors(),
            cell: cell.to_vec(),
            tuning: None,
        }
    }

    fn key(&self, name: &str) -> Option<&Key> {
        self.keys.iter().find(|key| key.name == name)
    }

    fn varying(&self) -> impl Iterator<Item = &Key> {
        self.keys.iter().filter(|key| key.values.len() > 1 && key.is_factor)
    }

    pub fn factors(&self) -> Vec<Factor> {
        self.varying()
            .map(|key| Factor { name: key.name.clone(), levels: key.values.clone() })
            .collect()
    }

    /// The last factor varies fastest.
    pub fn cells(&self) -> Vec<Cell> {
        self.varying().fold(vec![Cell::new()], |cells, key| {
            let longer = |cell: &Cell| {
                Vec::from_iter((0..key.values.len()).map(|level| [&cell[..], &[level]].concat()))
            };
            cells.iter().flat_map(longer).collect()
        })
    }

    /// What decides the runs, in any order of lines. The data is known by its hash instead.
    pub fn identity(&self) -> String {
        let decides = |key: &&Key| !["title", "seeds", "data"].contains(&key.name.as_str());
        let mut keys: Vec<_> =
            self.keys.iter().filter(decides).map(|key| (&key.name, &key.values)).collect();
        keys.sort();
        serde_json::json!([keys, self.factors()]).to_string()
    }

    pub(super) fn values<'a>(
        &'a self,
        cell: &'a [usize],
    ) -> impl Iterator<Item = (&'a Key, &'a str)> {
        let mut levels = cell.iter();
        self.keys.iter().map(move |key| {
            let level =
                if key.values.len() > 1 && key.is_factor { levels.next().copied() } else { None };
            (key, key.values[level.unwrap_or(0)].as_str())
        })
    }

    /// `shared` has what the command line gives, and its data comes before the file's.
    pub fn run(&self, cell: &[usize], shared: &Options) -> Result<(Options, Settings), FileError> {
        self.run_without(cell, shared, |_| false)
    }

    /// The same, but for the keys that the caller reads itself.
    pub fn run_without(
        &self,
        cell: &[usize],
        shared: &Options,
        is_taken: impl Fn(&str) -> bool,
    ) -> Result<(Options, Settings), FileError> {
        let refusal = |key: &Key, cause: String| FileError::new(&self.path, key.line, cause);
        let (key, name) =
            self.values(cell).find(|it| it.0.name == "workload").expect("it names one");
        let names = Vec::from_iter(
            Some(name).filter(|name| !(self.compresses() && OwnModel::is_meant(name))),
        );
        let workload = match fathomer_zoo::select(&names)
            .map_err(|error| refusal(key, error.to_string()))?[..]
        {
            [] => None,
            [workload] => Some(workload),
            _ => {
                return Err(refusal(
                    key,
                    format!("`{name}` is a suite; list its workloads under [factors]"),
                ));
            }
        };
        let (contenders, choices) = (vec!["native".to_owned()], vec![Choices::default()]);
        let mut run = (
            Options { what: vec![name.to_owned()], contenders, choices, ..shared.clone() },
            Settings::default(),
        );
        // A backend's options follow its name, wherever their lines are.
        let (options, others): (Vec<_>, Vec<_>) = self
            .values(cell)
            .filter(|it| !is_taken(&it.0.name))
            .partition(|it| it.0.name.starts_with("option."));
        for (key, value) in others.into_iter().chain(options) {
            self.apply(&key.name, value, workload, &mut run)
                .map_err(|cause| refusal(key, cause))?;
        }
        Ok(run)
    }

    fn apply(
        &self,
        name: &str,
        value: &str,
        workload: Option<&'static Workload>,
        (options, settings): &mut (Options, Settings),
    ) -> Result<(), String> {
        let bad = |remedy: String| format!("`{name}` cannot be `{value:.60}`; {remedy}");
        let whole = || parsed::<usize>(value, "a whole number").map_err(bad);
        let number = || parsed::<f64>(value, "a number").map_err(bad);
        match name {
            "workload" | "title" | "seeds" | "tune_rate" => {}
            "backend" => options.contenders = vec![value.to_owned()],
            "batch" => options.batches = vec![whole()?],
            "threads" => options.threads = vec![whole()?],
            "ranks" if self.compresses() => {
                return Err("a compression runs on one rank; remove `ranks`".to_owned());
            }
            "ranks" => options.ranks = vec![whole()?],
            "precision" => options.precisions = vec![value.to_owned()],
            "device" => options.devices = vec![value.to_owned()],
            "data" => _ = options.data.get_or_insert_with(|| self.located(value)),
            "weights" => {
                options.weights =
                    Some(if value.starts_with("hf:") { value.into() } else { self.located(value) })
            }
            "target" => {
                settings.target = value.parse().map_err(|remedy: &str| bad(remedy.to_owned()))?
            }
            "epochs" => settings.length = Some(Length::Epochs(number()?)),
            "samples" => settings.length = Some(Length::Samples(whole()? as u64)),
            "rate_factor" => settings.rate_factor = Some(number()?),
            "limit" => settings.limit = Some(whole()?),
            "evaluate_every" => settings.evaluate_every = Some(whole()? as u64),
            "max_time" => {
                settings.max_time = Some(duration(value).map_err(|remedy| bad(remedy.to_owned()))?)
            }
            _ if name.starts_with("option.") => {
                options.contenders[0] += &format!(":{}={value}", &name["option.".len()..])
            }
            _ => {
                let choices = &mut options.choices[0];
                let Some(workload) = workload else {
                    let size = whole().map_err(|_| format!("there is no key `{name:.40}` for a file, unless it gives a dimension's size"))?;
                    choices.dims.insert(name.to_owned(), size);
                    return Ok(());
                };
                let Some(knob) = workload.all_knobs().find(|knob| knob.key == name) else {
                    let known = || {
                        FIXED
                            .into_iter()
                            .chain(FREE)
                            .chain(["prune", "quantise"])
                            .chain(workload.all_knobs().map(|knob| knob.key))
                    };
                    let remedy = fathomer_typed::did_you_mean(name, known()).unwrap_or_else(|| {
                        format!("choose from {}", Vec::from_iter(known()).join(", "))
                    });
                    return Err(format!(
                        "there is no key `{name:.40}` for {}; {remedy}",
                        workload.name
                    ));
                };
                match knob.kind {
                    KnobKind::Setting => {
                        _ = choices.settings.insert(name.to_owned(), value.to_owned())
                    }
                    KnobKind::Dimension => _ = choices.dims.insert(name.to_owned(), whole()?),
                }
                workload.recipe(choices).map_err(|error| error.to_string())?;
            }
        }
        Ok(())
    }

    /// From the study's own folder, or from the home folder.
    pub(super) fn located(&self, typed: &str) -> PathBuf {
        let from_home =
            typed.strip_prefix("~/").zip(std::env::home_dir()).map(|(rest, home)| home.join(rest));
        from_home.unwrap_or_else(|| self.path.with_file_name("").join(typed))
    }

    /// Puts a cell's refusal on the line of the first of `names` that the file has.
    pub fn refusal(&self, names: &[&str], cause: impl ToString) -> FileError {
        let has = |name: &&str| {
            self.keys
                .iter()
                .find(|key| key.name == *name || name.ends_with('.') && key.name.starts_with(name))
        };
        FileError::new(
            &self.path,
            names.iter().find_map(has).map(|key| key.line),
            cause.to_string(),
        )
    }

    pub fn locate(&self, error: PlanError) -> PlanError {
        match error {
            PlanError::Option { flag, cause } if flag != "--prices" => {
                let name = flag.trim_start_matches('-').replace('-', "_");
                self.refusal(&[&name], format!("`{name}`: {cause}"))
            }
            PlanError::Contender(_) => self.refusal(&["option.", "backend"], error),
            PlanError::Memory(_) => self.refusal(&["batch", "workload"], error),
            PlanError::Weights { .. } | PlanError::File(_) => self.refusal(&["weights"], error),
            PlanError::Data(_) => self.refusal(&["data"], error),
            PlanError::Model(_) => self.refusal(&["workload"], error),
            other => return other,
        }
        .into()
    }
}
