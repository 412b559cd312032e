//! `fathomer study`: trains every combination of some factors, a run at a time.
//!
//! It keeps no state of its own. A run is done if the results folder has its record, and goes on
//! from its checkpoint if that is there. A process claims the run that it does, and others wait for it.

mod compression;
mod design;
mod file;
mod forecast;

use std::path::Path;

use fathomer_analysis::at_target;
use fathomer_analysis::effects::Cell;
use fathomer_backends::Backends;
use fathomer_results::{Claim, Factor, Machine, Record, Repeat, Store, StoreError, Trial};
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;
use sha2::{Digest, Sha256};

use crate::checkpoint::Checkpoint;
use crate::data::Opened;
use crate::lineup::restate_price;
use crate::train::{self, CHECKPOINTS, Label, Resume};
use crate::{Event, Options, PlanError, Progress, RunError};
use design::Design;
use forecast::Forecaster;

/// The run that chose a rate was likely a lucky one, so its seed is none of those that are measured.
const TUNING_SEED: u64 = 1000;

/// One part of the runs, from 1.
#[derive(Clone, Copy, Debug)]
pub struct Shard {
    pub number: usize,
    pub of: usize,
}

#[derive(Clone, Debug)]
struct Run {
    cell: Cell,
    seed: u64,
    tuning: Option<f64>,
    /// If it never reaches the target.
    longest_seconds: Option<f64>,
}

pub struct Plan {
    design: Design,
    id: String,
    options: Options,
    store: Store,
    /// Of this shard, in their order.
    runs: Vec<Run>,
    /// The study's, from any shard.
    records: Vec<Record>,
}

/// What is about to be done.
#[derive(Debug, serde::Serialize)]
pub struct Outline {
    pub title: String,
    pub factors: Vec<Factor>,
    pub cells: usize,
    pub seeds: u64,
    pub tuned_rate_factors: Vec<f64>,
    /// Of this shard.
    pub runs: usize,
    pub runs_done: usize,
    /// For the rest, if none reached the target early.
    pub longest_seconds: Option<f64>,
}

impl Plan {
    /// `options` gives the results folder and the prices, and data in place of the file's.
    /// `usual_data` serves if neither has any.
    pub fn new(
        (path, shard): (&Path, Shard),
        (mut options, usual_data): (Options, Option<std::path::PathBuf>),
        backends: &Backends,
        progress: &mut dyn Progress,
    ) -> Result<Self, PlanError> {
        let design = Design::read(path)?;
        options.opened = Opened::kept();
        let cells = design.cells();
        if design.compresses() {
            return Self::of_compression(design, shard, (options, usual_data), backends, progress);
        }
        options.data = design.run(&cells[0], &options)?.0.data.or(usual_data);
        let all =
            cells.iter().map(|cell| design.run(cell, &options)).collect::<Result<Vec<_>, _>>()?;
        let (mut forecaster, mut forecasts, mut contest) =
            (Forecaster::default(), Vec::new(), None);
        for (options, settings) in all {
            let sweep = settings
                .sweep(options, backends, progress)
                .map_err(|error| design.locate(error))?;
            let (goal, data) =
                (settings.target.goal(&sweep.subjects[0])?, sweep.subjects[0].data.describe(""));
            if goal.target.is_none() {
                let cause = r#"a study is of time to a target; add a line such as target = "50%""#;
                return Err(design.refusal(&["target", "workload"], cause).into());
            }
            let own = serde_json::json!([goal, data.dataset_hash, data.test_hash]).to_string();
            if *contest.get_or_insert_with(|| own.clone()) != own {
                let factors: Vec<_> =
                    design.factors().into_iter().map(|factor| factor.name).collect();
                let cause = "its cells differ in their data, metric or target, so their times cannot be compared; give one `target`, and a study to each dataset";
                return Err(design
                    .refusal(&Vec::from_iter(factors.iter().map(String::as_str)), cause)
                    .into());
            }
            forecaster.check(&sweep, &design)?;
            forecasts.push(forecaster.seconds(&sweep, &settings));
        }
        Self::of(design, (options, shard), &contest.unwrap_or_default(), forecasts)
    }

    fn of_compression(
        design: Design,
        shard: Shard,
        (mut options, usual_data): (Options, Option<std::path::PathBuf>),
        backends: &Backends,
        progress: &mut dyn Progress,
    ) -> Result<Self, PlanError> {
        options.data = options.data.or(usual_data.filter(|_| !design.has("data")));
        let (cells, mut originals) = (design.cells(), String::new());
        for cell in &cells {
            originals += &design
                .compression((cell, 0), (&options, design.trial("", cell)), backends, progress)?
                .identity();
        }
        Self::of(design, (options, shard), &originals, vec![None; cells.len()])
    }

    /// `subject` is what its runs are of, apart from its file. `forecasts` are by cell.
    fn of(
        design: Design,
        (options, shard): (Options, Shard),
        subject: &str,
        forecasts: Vec<Option<f64>>,
    ) -> Result<Self, PlanError> {
        let id = format!("{:.32x}", Sha256::digest(design.identity() + subject));
        let store = Store::at(&options.results);
        let runs = runs(&design, design.cells().into_iter().zip(forecasts).collect(), shard);
        let mut plan = Self { design, id, options, store, runs, records: Vec::new() };
        plan.reload()?;
        Ok(plan)
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn outline(&self) -> Outline {
        let left: Vec<_> = self.runs.iter().filter(|run| self.record_of(run).is_none()).collect();
        Outline {
            title: self.design.title.clone(),
            factors: self.design.factors(),
            cells: self.design.cells().len(),
            seeds: self.design.seeds,
            tuned_rate_factors: self.design.rate_factors.clone(),
            runs: self.runs.len(),
            runs_done: self.runs.len() - left.len(),
            longest_seconds: left.iter().map(|run| run.longest_seconds).sum(),
        }
    }

    /// Gives the latest record of each of the study's runs, from any shard and any sitting.
    pub fn run(
        &mut self,
        backends: &Backends,
        progress: &mut dyn Progress,
    ) -> Result<Vec<Record>, RunError> {
        for folder in [self.store.folder(), &self.store.folder().join(CHECKPOINTS)] {
            Claim::clear_abandoned(folder);
        }
        for (index, run) in self.runs.clone().iter().enumerate() {
            if self.record_of(run).is_some() {
                continue;
            }
            let _claim = self.claim(run, progress)?;
            self.reload()?;
            if self.record_of(run).is_none() {
                let levels = self.design.trial(&self.id, &run.cell).levels();
                let which = run.tuning.map_or(format!("seed {}", run.seed), |factor| {
                    format!("trying {factor} times the rate")
                });
                let (number, of) = (index + 1, self.runs.len());
                progress.event(Event::Note(&format!("Run {number} of {of}: {levels}; {which}")));
                self.measure(run, backends, &mut |event: Event<'_>| {
                    if !matches!(event, Event::Task { .. }) {
                        progress.event(event);
                    }
                })?;
            }
        }
        self.reload()?;
        if self.design.compresses() {
            return Ok(self.records.clone());
        }
        self.reprice()?;
        Ok(fathomer_analysis::repeats::latest(&self.records).into_iter().cloned().collect())
    }

    /// Waits while another process does the run, so that two sittings neither double it nor disturb each other.
    fn claim(&self, run: &Run, progress: &mut dyn Progress) -> Result<Claim, PlanError> {
        let which = format!("{} {:?} {} {:?}", self.id, run.cell, run.seed, run.tuning);
        let (name, folder) = (format!("{:.32x}", Sha256::digest(which)), self.store.folder());
        Store::create(folder)?;
        let attempt = || {
            Claim::on(folder, &name)
                .map_err(|cause| StoreError::Write { path: folder.into(), cause })
        };
        if let Some(claim) = attempt()? {
            return Ok(claim);
        }
        progress.event(Event::Note(
            "Waiting for another Fathomer, which is doing the next run. To divide a study among machines, give each a --shard.",
        ));
        loop {
            if let Some(claim) = attempt()? {
                return Ok(claim);
            }
        }
    }

    fn measure(
        &self,
        run: &Run,
        backends: &Backends,
        progress: &mut dyn Progress,
    ) -> Result<Vec<Record>, RunError> {
        if self.design.compresses() {
            let context = (&self.options, self.design.trial(&self.id, &run.cell));
            let plan =
                self.design.compression((&run.cell, run.seed), context, backends, progress)?;
            return plan.run(backends, progress);
        }
        let (options, settings) = self.prepare(run)?;
        train::Plan::new(options, settings, backends, progress)?.run(progress)
    }

    /// Prices that are given now hold for the runs that were done before, too.
    fn reprice(&mut self) -> Result<(), StoreError> {
        let mut changed = Vec::new();
        for record in &mut self.records {
            let price = self.options.prices.of_task(&record.machine, &record.task);
            if price.is_some() && price != record.price {
                record.price = price;
                restate_price(record);
                fathomer_analysis::summarise(record);
                changed.push(&*record);
            }
        }
        self.store.revise(&changed)
    }

    fn reload(&mut self) -> Result<(), PlanError> {
        let all =
            if self.store.folder().exists() { self.store.load()?.records } else { Vec::new() };
        let is_ours =
            |record: &Record| record.trial.as_ref().is_some_and(|trial| trial.study == self.id);
        self.records = all.into_iter().filter(is_ours).collect();
        Ok(())
    }

    /// Of a run that is done.
    fn record_of(&self, run: &Run) -> Option<&Record> {
        self.records.iter().rfind(|record| {
            let is_it = record
                .trial
                .as_ref()
                .is_some_and(|it| it.cell == run.cell && it.tuning == run.tuning);
            is_it
                && record.compression.as_ref().is_none_or(|it| !it.is_original)
                && record.task.seed == run.seed
                && !record.status.is_worth_retrying()
        })
    }

    fn prepare(&self, run: &Run) -> Result<(Options, train::Settings), PlanError> {
        let (options, mut settings) = self.design.run(&run.cell, &self.options)?;
        let (chosen, warning) =
            if run.tuning.is_none() { self.tuned(run) } else { (run.tuning, None) };
        settings.rate_factor = chosen.or(settings.rate_factor);
        let cell = Vec::from_iter(run.cell.iter().map(usize::to_string)).join(".");
        // Another machine begins afresh, since a time from two is nobody's.
        let machine = Machine::detect();
        let sitting = Sha256::digest(format!(
            "{} {} {:?}",
            machine.name(),
            machine.default_threads(),
            settings.rate_factor
        ));
        let name =
            format!("study-{:.8}-{cell}-seed{}-{sitting:.6x}.safetensors", self.id, run.seed);
        let checkpoint = self.store.folder().join(CHECKPOINTS).join(name);
        if checkpoint.exists() {
            Checkpoint::open(&checkpoint).map_err(|error| {
                PlanError::Unusable(format!("{error}. To begin that run anew, remove the file"))
            })?;
            settings.resume = Some(Resume::File(checkpoint.clone()));
        }
        settings.checkpoint = Some(checkpoint);
        let seeds = self.design.seeds as usize;
        let repeat = match run.tuning {
            Some(factor) => {
                Repeat { id: format!("{}-{cell}-{factor}", self.id), runs: 1, dropped: 0 }
            }
            None => Repeat {
                id: format!("{}-{cell}", self.id),
                runs: seeds,
                dropped: usize::from(seeds > 2),
            },
        };
        let trial = Trial { tuning: run.tuning, ..self.design.trial(&self.id, &run.cell) };
        settings.label = Some(Label { trial, repeat, warning });
        Ok((Options { seeds: vec![run.seed], ..options }, settings))
    }

    /// The factor that reached the target in the fewest samples, which the machine's noise does not
    /// touch; of equals, the one with the best score. With any doubt about it.
    fn tuned(&self, run: &Run) -> (Option<f64>, Option<String>) {
        let factors = &self.design.rate_factors;
        let tried = |&factor: &f64| {
            let record =
                self.record_of(&Run { seed: TUNING_SEED, tuning: Some(factor), ..run.clone() })?;
            let samples = at_target(record).map_or(u64::MAX, |at| at.samples);
            Some((factor, samples, record.goal.as_ref()?.merit(record.quality?)))
        };
        let best = factors
            .iter()
            .filter_map(tried)
            .min_by(|a, b| a.1.cmp(&b.1).then(b.2.total_cmp(&a.2)))
            .map(|it| it.0);
        // A cell has one rate, even if a tuning run that had failed has since done better.
        let is_twin = |record: &&Record| {
            record.trial.as_ref().is_some_and(|it| it.cell == run.cell && it.tuning.is_none())
        };
        let used = self
            .records
            .iter()
            .filter(is_twin)
            .find_map(|record| Some(record.training.as_ref()?.rate_factor));
        let best = used.filter(|_| !factors.is_empty()).or(best);
        let warning = match best {
            None if !factors.is_empty() => {
                Some("no rate that was tried gave a score, so the usual one was used".to_owned())
            }
            Some(best) if [factors[0], factors[factors.len() - 1]].contains(&best) => {
                Some(format!("the best rate factor, {best}, is at an end of those that were tried"))
            }
            _ => None,
        };
        (best, warning)
    }
}

/// Each seed visits the cells in an order of its own, so that a drift of the machine's speed is no
/// factor's effect. A tuned cell stays in one shard, since its runs wait for its tuning.
fn runs(design: &Design, cells: Vec<(Cell, Option<f64>)>, shard: Shard) -> Vec<Run> {
    let tunings = design.rate_factors.iter().map(|&factor| (TUNING_SEED, Some(factor)));
    let mut runs = Vec::new();
    for (round, (seed, tuning)) in
        tunings.chain((0..design.seeds).map(|seed| (seed, None))).enumerate()
    {
        let mut order: Vec<_> = cells.iter().enumerate().collect();
        order.shuffle(&mut ChaCha8Rng::seed_from_u64(round as u64));
        for (place, (number, (cell, longest_seconds))) in order.into_iter().enumerate() {
            let turn =
                if design.rate_factors.is_empty() { round * cells.len() + place } else { number };
            if turn % shard.of + 1 == shard.number {
                runs.push(Run {
                    cell: cell.clone(),
                    seed,
                    tuning,
                    longest_seconds: *longest_seconds,
                });
            }
        }
    }
    runs
}
