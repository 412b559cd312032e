//! `fathomer train WHAT -- PROGRAM`: the clock is ours, and the quality is the program's word.

mod stopwatch;

use std::collections::VecDeque;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use fathomer_backends::{Fault, FaultKind, Heard, Program, unconfined};
use fathomer_data::Metric;
use fathomer_exchange::{Listener, Said};
use fathomer_results::{
    DataInfo, Experiment, Goal, Machine, Mode, Outside, Record, Repeat, Stop, Store, Task,
};
use fathomer_zoo::Recipe;

use crate::data::{Data, Wanted};
use crate::goal::{range, usual_goal};
use crate::lineup::{blame, command_words, price_flag, seconds};
use crate::recorder::Recorder;
use crate::sweep::{check_ranges, recipes, tasks};
use crate::{Event, Options, PlanError, Progress, RunError, Target};
use stopwatch::Stopwatch;

/// A dataset's name stands for the data, metric and target of this workload.
const STAND_INS: [(&str, &str); 7] = [
    ("cifar10", "resnet20"),
    ("imagenet", "resnet50"),
    ("squad", "bidaf"),
    ("imdb", "imdb-gru"),
    ("babi", "memnet"),
    ("multi30k", "seq2seq-small"),
    ("fsdd", "speech-small"),
];
const CLOCKS: [&str; 2] = [
    "DAWNBench's: Fathomer's wall clock from the program's launch, or its `run_start`, less the evaluations that it marked",
    "MLPerf's: the same, evaluations included",
];
/// For a program that is at the target to save its work and end.
const LAST_WORDS: Duration = Duration::from_secs(10);
const TAIL_LINES: usize = 40;
const MAX_EVALUATIONS: usize = 100_000;

#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// The program and its arguments.
    pub words: Vec<String>,
    pub name: Option<String>,
    pub metric: Option<Metric>,
    pub target: Target,
    pub max_time: Option<Duration>,
}

pub struct Plan {
    settings: Settings,
    /// With nothing measured yet.
    records: Vec<Record>,
    data_path: Option<PathBuf>,
    metric: Metric,
    recorder: Recorder,
}

impl Plan {
    pub fn new(
        options: Options,
        settings: Settings,
        progress: &mut dyn Progress,
    ) -> Result<Self, PlanError> {
        check_ranges(&options, 1)?;
        let [what] = &options.what[..] else {
            return Err(PlanError::option("a program", "name one dataset or workload for it"));
        };
        let (name, recipe) = stand_in(what, &options, settings.metric)?;
        let data = recipe.as_ref().map(|recipe| open(recipe, &options, progress)).transpose()?;
        let usual =
            recipe.as_ref().zip(data.as_ref()).map(|(recipe, data)| usual_goal(recipe, data));
        let usual = usual.filter(|usual| settings.metric.is_none_or(|metric| metric == usual.0));
        let usual = usual.unwrap_or((settings.metric.unwrap_or(Metric::Top1), None));
        let goal = settings.target.goal_of(&name, usual)?;
        let usual_name =
            recipe.as_ref().and_then(|recipe| recipe.source().usual_dataset()).unwrap_or(&name);
        let read = data.as_ref().filter(|data| data.main.is_some()).map(|data| data.describe(""));
        let cache = || {
            fathomer_fetch::Fetcher::from_environment()
                .data_folder()
                .ok()
                .filter(|_| read.is_some())
        };
        let data_path = options
            .data
            .clone()
            .or_else(cache)
            .map(|path| std::path::absolute(&path).unwrap_or(path));
        let info = read.unwrap_or_else(|| DataInfo {
            name: unread_name(usual_name, &options),
            ..DataInfo::default()
        });

        let (machine, id, mut records) =
            (Machine::detect(), fathomer_results::new_id(), Vec::new());
        let backend = settings.name.clone().unwrap_or_else(|| settings.words.join(" "));
        for task in tasks(
            &Task { workload: name.clone(), ..Task::default() },
            0,
            &[Mode::Train],
            &options,
            &machine,
        ) {
            let task = Task { precision: String::new(), ..task };
            let price = options.price(&machine, &task)?;
            let mut record = Record {
                experiment: Experiment::Train,
                name: Some(backend.clone()),
                goal: Some(goal.clone()),
                data: Some(info.clone()),
                clocks: Some(super::clocks(CLOCKS)),
                outside: Some(Outside::default()),
                repeat: Repeat::of(
                    format!("{id}-{}-{}", task.threads, task.device),
                    options.seeds.len(),
                ),
                price,
                warnings: Vec::from_iter(unconfined(task.threads, machine.cores)),
                ..Record::new(task, &backend, machine.clone())
            };
            record.command = command(&record, &options, &settings);
            records.push(record);
        }
        Ok(Self {
            recorder: Recorder::at(&options.results).open()?,
            records,
            data_path,
            metric: usual.0,
            settings,
        })
    }

    pub fn store(&self) -> &Store {
        self.recorder.store()
    }

    pub fn run(&self, progress: &mut dyn Progress) -> Result<Vec<Record>, RunError> {
        let mut records = self.records.clone();
        for (index, record) in records.iter_mut().enumerate() {
            progress.event(Event::Task { index, of: self.records.len(), task: &record.task });
            self.recorder.begin(progress);
            record.created = fathomer_results::now();
            let goal = record.goal.clone().expect("it was given one");
            let (mut watch, mut tail) = (Stopwatch::start(&record.task.device), VecDeque::new());
            let program = Program::start(self.command(&record.task, &goal), record.task.threads)
                .map_err(|error| {
                    PlanError::option(
                        "a program",
                        format!(
                            "cannot start `{}`: {error}; check its name and PATH",
                            self.settings.words[0]
                        ),
                    )
                })?;
            let outcome =
                self.follow(program, (&goal, &mut *record), (&mut watch, &mut tail), progress);
            watch.describe(record);
            if let Err((kind, message)) = outcome {
                blame(record, Fault { kind, message, log_tail: Vec::from(tail).join("\n") });
            }
            fathomer_analysis::summarise(record);
            self.recorder.save(record, progress)?;
        }
        Ok(records)
    }

    fn command(&self, task: &Task, goal: &Goal) -> Command {
        let mut command = Command::new(&self.settings.words[0]);
        command.args(&self.settings.words[1..]).env("FATHOMER_SEED", task.seed.to_string());
        command.envs(goal.target.map(|target| ("FATHOMER_TARGET", target.to_string())));
        command.envs(self.data_path.iter().map(|path| ("FATHOMER_DATA", path)));
        command
    }

    fn follow(
        &self,
        mut program: Program,
        (goal, record): (&Goal, &mut Record),
        (watch, tail): (&mut Stopwatch, &mut VecDeque<String>),
        progress: &mut dyn Progress,
    ) -> Result<(), (FaultKind, String)> {
        let mut listener = Listener::new(&goal.metric);
        let mut deadline = self.settings.max_time.and_then(|time| Instant::now().checked_add(time));
        watch.training.stop = Some(Stop::End);
        loop {
            let is_at_target = watch.training.stop == Some(Stop::Target);
            if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                watch.training.stop = Some(if is_at_target { Stop::Target } else { Stop::MaxTime });
                break;
            }
            let (when, line) = match program.listen() {
                Heard::End => break,
                Heard::Line(when, line) => (when, line),
                Heard::Nothing => {
                    watch.read_meters();
                    continue;
                }
            };
            // A progress bar writes over its line.
            let line = line.trim_end().rsplit('\r').next().unwrap_or_default();
            tail.push_back(format!("{line:.400}"));
            tail.drain(..tail.len().saturating_sub(TAIL_LINES));
            match listener.hear(line).filter(|_| !is_at_target) {
                None => progress.event(Event::Note(&format!("| {line:.400}"))),
                Some(said) => {
                    self.judge(said, watch)?;
                    let Some(scores) = watch.hear(when, said, &goal.metric) else { continue };
                    progress.event(Event::Scored {
                        backend: &record.backend,
                        training: &watch.training,
                        goal,
                        scores: &scores,
                    });
                    if goal.is_met(&scores) {
                        (watch.training.stop, deadline) =
                            (Some(Stop::Target), Some(when + LAST_WORDS));
                    }
                }
            }
        }
        match (program.finish(), watch.training.stop) {
            (Err(how), Some(Stop::Target)) => {
                record.warnings.push(format!("after the target, the program {how}"))
            }
            (Err(how), _) => return Err((FaultKind::Failed, format!("the program {how}"))),
            (Ok(()), stop) if watch.training.evaluations.is_empty() => {
                let kind = if stop == Some(Stop::MaxTime) {
                    FaultKind::Timeout
                } else {
                    FaultKind::Failed
                };
                return Err((kind, r#"it reported no quality; have it print lines such as {"epoch": 1, "quality": 0.5}"#.to_owned()));
            }
            _ => {}
        }
        Ok(())
    }

    /// Refuses what cannot be a score, such as per cent where a fraction is due.
    fn judge(&self, said: Said, watch: &Stopwatch) -> Result<(), (FaultKind, String)> {
        let (Said::Quality { score, .. }, (range, remedy)) = (said, range(self.metric)) else {
            return Ok(());
        };
        // An error rate may pass 1.
        let is_sound = range.contains(&score) || !self.metric.higher_is_better() && score > 0.0;
        match score.is_finite() {
            false => Err((FaultKind::Diverged, format!("it reported a quality of {score}"))),
            true if !is_sound => Err((
                FaultKind::Failed,
                format!("it reported {score} for {}; have it print {remedy}", self.metric.name()),
            )),
            true if watch.training.evaluations.len() >= MAX_EVALUATIONS => Err((
                FaultKind::Failed,
                format!("it reported over {MAX_EVALUATIONS} scores; have it report less often"),
            )),
            true => Ok(()),
        }
    }
}

/// The task's name, and the recipe that says how its data is read.
fn stand_in(
    what: &str,
    options: &Options,
    metric: Option<Metric>,
) -> Result<(String, Option<Recipe>), PlanError> {
    let plain = what.to_lowercase().replace(['-', '_'], "");
    let known = STAND_INS.iter().find(|it| it.0 == plain);
    let (name, workload) = known.copied().unwrap_or((what, what));
    match (fathomer_zoo::select(&[workload]), fathomer_fetch::Dataset::named(what)) {
        (Ok(workloads), _) => match &recipes(&workloads, &options.choices)?[..] {
            [recipe] => Ok((name.to_owned(), Some(recipe.clone()))),
            _ => Err(PlanError::option(
                "a program",
                "name one workload, and give each --set one value",
            )),
        },
        (_, Ok(dataset)) => Ok((dataset.name.to_owned(), None)),
        _ if metric.is_some() => Ok((what.to_owned(), None)),
        _ => {
            let names = STAND_INS.map(|it| it.0).join(", ");
            let cause = format!(
                "there is no dataset or workload `{what}`; choose from {names} and `fathomer list`, or give --metric for a task of your own"
            );
            Err(PlanError::option("a program", cause))
        }
    }
}

/// Only so as to know the samples by their hash. The program may have a copy of its own.
fn open(
    recipe: &Recipe,
    options: &Options,
    progress: &mut dyn Progress,
) -> Result<Data, PlanError> {
    let wanted = Wanted { may_fetch: false, ..Wanted::by(Experiment::Train) };
    match Data::open(recipe.source(), options, wanted, progress) {
        Err(_) if options.data.is_none() => Ok(Data::generated(recipe.source())),
        Err(PlanError::Data(error))
            if error.is_absent() && options.data.as_ref().is_some_and(|path| path.exists()) =>
        {
            progress.event(Event::Note(&format!("The data is known by its name alone: {error}")));
            Ok(Data::generated(recipe.source()))
        }
        outcome => outcome,
    }
}

/// What may make it other data than the published is a part of its name.
fn unread_name(usual: &str, options: &Options) -> String {
    let folder = options
        .data
        .as_ref()
        .filter(|_| options.data != std::env::var_os("FATHOMER_DATA").map(PathBuf::from));
    let folder = folder.map(|path| format!("in {}", path.display()));
    let settings = options
        .choices
        .iter()
        .flat_map(|it| &it.settings)
        .map(|(key, value)| format!("{key}={value}"));
    Vec::from_iter([usual.to_owned()].into_iter().chain(settings).chain(folder)).join(" ")
}

fn command(record: &Record, options: &Options, settings: &Settings) -> Vec<String> {
    let task = &record.task;
    let mut flags = vec![
        ("--threads", task.threads.to_string()),
        ("--device", task.device.clone()),
        ("--seed", task.seed.to_string()),
    ];
    flags.extend(settings.target.flag());
    flags.extend(settings.metric.map(|metric| ("--metric", metric.name().to_owned())));
    flags.extend(settings.name.clone().map(|name| ("--name", name)));
    flags.extend(settings.max_time.map(|time| ("--max-time", seconds(time))));
    flags.extend(options.data.iter().map(|path| ("--data", path.display().to_string())));
    flags.extend(
        options
            .choices
            .iter()
            .flat_map(|it| &it.settings)
            .map(|(key, value)| ("--set", format!("{key}={value}"))),
    );
    flags.extend(record.price.iter().map(|price| price_flag(price, task)));
    [command_words("train", task, flags), vec!["--".to_owned()], settings.words.clone()].concat()
}
