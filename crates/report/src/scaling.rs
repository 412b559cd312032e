//! What more ranks buy, as sections: steps, time to accuracy, plans, timelines and transfers.

mod plans;
mod timelines;
mod transfers;

use std::collections::BTreeSet;

use fathomer_analysis::scaling::{Family, Point, families};
use fathomer_results::{Experiment, Record, Status, Stop, Task};

use crate::contest::or_none;
use crate::section::{Figure, Grid, Quantity, Section, Series};
use crate::units::{self, counted, milliseconds, percent};

/// Of each kind of section, the newest.
const MOST_SHOWN: usize = 20;
const DEBUG: &str = "This is a debug build, so its times mislead; use --release.";

/// `2 threads`, or `4 ranks of 2 threads on 2 hosts`.
pub fn seating(task: &Task) -> String {
    let threads = counted(task.threads, "thread");
    match task.ranks {
        None => threads,
        Some(ranks) if task.hosts.is_empty() => format!("{ranks} ranks of {threads}"),
        Some(ranks) => {
            format!("{ranks} ranks of {threads} on {}", counted(task.host_count(), "host"))
        }
    }
}

pub(crate) fn sections(records: &[Record]) -> Vec<Section> {
    let mut all = Vec::new();
    for family in families(records).iter().take(MOST_SHOWN) {
        all.extend([steps(family), accuracy(family), plans::section(family)].into_iter().flatten());
    }
    all.extend(records.iter().rev().filter_map(timelines::section).take(MOST_SHOWN));
    all.extend(transfers::sections(records).into_iter().take(MOST_SHOWN));
    all
}

/// What carried its sums, or its pipeline's edges.
fn transport(record: &Record) -> String {
    let named =
        ["transport", "edge_transport"].into_iter().filter_map(|key| record.settings.get(key));
    Vec::from_iter(BTreeSet::from_iter(named.map(String::as_str))).join(", ")
}

/// A sentence for each failure and warning, once.
fn troubles<'a>(records: impl Iterator<Item = &'a Record>) -> Vec<String> {
    let mut sentences = Vec::new();
    for record in records {
        let failure = record.reason.iter().filter(|_| record.status != Status::Ok);
        let batch = Some(record.task.batch)
            .filter(|&batch| batch > 0)
            .map(|batch| format!(" at batch {batch}"));
        let ranks = counted(record.task.rank_count(), "rank") + &batch.unwrap_or_default();
        let debug = record
            .settings
            .get("build")
            .filter(|build| *build == "debug")
            .map(|_| DEBUG.to_owned());
        let failure = failure
            .map(|reason| format!("{} on {ranks} ({}): {reason}.", record.backend, record.status));
        for sentence in failure
            .chain(record.warnings.iter().map(|it| format!("{} on {ranks}: {it}.", record.backend)))
            .chain(debug)
        {
            sentences.extend((!sentences.contains(&sentence)).then_some(sentence));
        }
    }
    sentences
}

fn add(series: &mut Series<[f64; 2]>, name: String, first: Option<[f64; 2]>, point: [f64; 2]) {
    match series.iter_mut().find(|(known, _)| *known == name) {
        Some((_, points)) => points.push(point),
        None => series.push((name, first.into_iter().chain([point]).collect())),
    }
}

fn steps(family: &Family<'_>) -> Option<Section> {
    let (first, points) = (family.of(Experiment::Run).next()?, family.points());
    let finding = |it: &Point| {
        let exposed = it.exposed_ms.map(|ms| {
            format!("; {} of its step is exposed communication", percent(ms / it.step_ms))
        });
        let (gain, efficiency) = (units::ratio(it.speedup), percent(it.efficiency));
        format!(
            "{} ranks of {} at batch {} give {gain} the samples of one, an efficiency of {efficiency} (95% interval {} to {}){}.",
            it.ranks,
            it.backend,
            it.batch,
            percent(it.low),
            percent(it.high),
            exposed.unwrap_or_default()
        )
    };
    let best = points.iter().max_by(|a, b| a.samples_per_s.total_cmp(&b.samples_per_s));
    let mut sentences = Vec::from_iter(best.map(finding));
    sentences.extend(best.map(|_| "Speed-ups compare turns close in time, so they can differ from the ratio of the median steps. Computing is what the slowest rank takes on its share when all run at once and exchange nothing; the rest of the step is exposed.".to_owned()));
    sentences.extend(
        first
            .data
            .as_ref()
            .filter(|data| data.generated)
            .map(|_| "The batches are generated.".to_owned()),
    );
    let is_apart = |record: &Record| record.timing.as_ref().is_some_and(|it| !it.interleaved);
    sentences.extend(family.of(Experiment::Run).any(is_apart).then(|| "Memory could not hold them all, so they did not take turns, and the machine's drift is in the figures.".to_owned()));
    sentences.extend(troubles(family.of(Experiment::Run)));

    let headings = [
        "ranks",
        "batch",
        "step",
        "samples/s",
        "speed-up",
        "efficiency",
        "95% interval",
        "computing",
        "exposed",
        "transport",
    ];
    let mut grid = Grid {
        closing_words: 1,
        dispensable: &["samples/s", "computing", "speed-up", "scaling", "transport"],
        ..Grid::new(&["contender", "scaling"], headings)
    };
    let mut series = Series::new();
    for record in family.of(Experiment::Run) {
        let (Some(step_ms), point) =
            (record.step_ms, points.iter().find(|it| it.record == record.id))
        else {
            continue;
        };
        let of = |cell: &dyn Fn(&Point) -> Option<String>| point.and_then(cell).unwrap_or_default();
        grid.rows.push(vec![
            record.backend.clone(),
            of(&|it| Some(it.scaling.to_owned())),
            record.task.rank_count().to_string(),
            record.task.batch.to_string(),
            milliseconds(step_ms),
            units::three_digits(record.task.batch as f64 / step_ms * 1e3),
            of(&|it| Some(units::ratio(it.speedup))),
            of(&|it| Some(percent(it.efficiency))),
            of(&|it| Some(format!("{:.1}–{}", 100.0 * it.low, percent(it.high)))),
            of(&|it| it.computing_ms.map(milliseconds)),
            of(&|it| it.exposed_ms.map(milliseconds)),
            transport(record),
        ]);
        if let Some(it) = point {
            add(
                &mut series,
                format!("{}, {}", it.backend, it.scaling),
                Some([1.0, 1.0]),
                [it.ranks as f64, it.efficiency],
            );
        }
    }
    let figure = (!series.is_empty()).then_some(Figure::Lines {
        title: "Efficiency",
        x: Quantity::Ranks,
        y: Quantity::Share,
        series,
    });
    let title = format!(
        "{} on up to {}",
        first.task.workload,
        seating(&family.of(Experiment::Run).last()?.task)
    );
    Some(Section { title, sentences, figures: figure.into_iter().collect(), grid })
}

fn accuracy(family: &Family<'_>) -> Option<Section> {
    let first = family.of(Experiment::Train).next()?;
    let gain = |record: &Record| {
        Some(family.alone(record)?.seconds_to_target? / record.seconds_to_target?)
    };
    let quickest = family
        .of(Experiment::Train)
        .filter_map(|it| Some((it, it.seconds_to_target?)))
        .min_by(|a, b| a.1.total_cmp(&b.1));
    let finding = quickest.map_or("None reached the target.".to_owned(), |(it, seconds)| {
        format!(
            "{} on {} is first to the target, in {}.",
            it.backend,
            counted(it.task.rank_count(), "rank"),
            units::duration(seconds)
        )
    });
    let goal = first
        .goal
        .as_ref()
        .and_then(|goal| Some(format!("The target is {} of {}. ", goal.metric, goal.target?)));
    let caveat = goal.unwrap_or_default() + "Each is one run, and they ran one after the other.";
    let miss = |record: &Record| match record.training.as_ref().and_then(|training| training.stop) {
        Some(Stop::MaxTime) => "past --max-time",
        _ => "missed",
    };
    let row = |it: &Record| {
        vec![
            it.backend.clone(),
            it.task.rank_count().to_string(),
            it.task.batch.to_string(),
            or_none(it.training.as_ref().map(|training| units::three_digits(training.rate_factor))),
            or_none(it.quality.map(units::four_digits)),
            or_none(
                it.samples_to_target
                    .or(it.training.as_ref().map(|training| training.samples))
                    .map(units::count),
            ),
            it.seconds_to_target.map_or_else(|| miss(it).to_owned(), units::duration),
            or_none(gain(it).map(units::ratio)),
        ]
    };
    let headings =
        ["ranks", "batch", "rate factor", "quality", "samples", "time to target", "speed-up"];
    Some(Section {
        title: format!(
            "{}'s time to accuracy, as the batch grows with the ranks",
            first.task.workload
        ),
        sentences: [finding, caveat]
            .into_iter()
            .chain(troubles(family.of(Experiment::Train)))
            .collect(),
        figures: Vec::new(),
        grid: Grid::new(&["contender"], headings).with(family.of(Experiment::Train).map(row)),
    })
}
