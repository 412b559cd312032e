//! The results of `compress`: for each original and contender, the frontier of size, speed and quality.

mod layers;
mod study;

use fathomer_analysis::Verdict;
use fathomer_analysis::compression::{Outcome, Trade, outcomes, studies};
use fathomer_results::{COSINE, Compression, Record, Status};

use crate::contest::or_none;
use crate::section::{Figure, Grid, Point, Quantity, Section};
use crate::{findings, shell_command, units};
pub use study::json as study_json;

/// With more, a sentence for each would bury the table.
const MOST_SENTENCES: usize = 4;
/// A longer table is shown only where a search has chosen its rows.
const MOST_LAYERS: usize = 24;
const KEPT_ZEROS: &str =
    "Few zeros save no bytes: a file must list the places of the other weights.";

/// The latest of each model that was made from one original and measured alike, the original first.
struct Frontier<'a>(Vec<Outcome<'a>>);

fn frontiers<'a>(all: &[Outcome<'a>]) -> Vec<Frontier<'a>> {
    let mut frontiers = Vec::<Frontier<'_>>::new();
    for &outcome in all {
        match frontiers.iter_mut().find(|frontier| frontier.takes(&outcome)) {
            Some(Frontier(own)) => match own.iter_mut().find(|it| {
                (&it.about.label, &it.about.recipe) == (&outcome.about.label, &outcome.about.recipe)
            }) {
                Some(earlier) => *earlier = outcome,
                None => own.push(outcome),
            },
            None => frontiers.push(Frontier(vec![outcome])),
        }
    }
    frontiers
}

/// Each frontier's title, and what its models bought.
pub fn headlines(records: &[Record]) -> Vec<(String, String)> {
    let headline = |it: &Frontier<'_>| (it.title(), it.bought().join(" "));
    frontiers(&outcomes(records)).iter().map(headline).filter(|it| !it.1.is_empty()).collect()
}

/// On the page, `is_wide` adds each model's layers and its command.
pub fn sections(records: &[Record], is_wide: bool) -> Vec<Section> {
    let all = outcomes(records);
    let frontiers = frontiers(&all);
    let mut sections = Vec::from_iter(studies(&all).iter().flat_map(study::sections));
    for own in frontiers.chunk_by(|a, b| a.0[0].about.original == b.0[0].about.original) {
        sections.extend(own.iter().map(|frontier| frontier.section(is_wide)));
        let same = all.iter().rev().filter(|it| it.about.original == own[0].0[0].about.original);
        let has_room = is_wide || own[0].0.iter().all(|it| it.about.search.is_none());
        let scanned = same.clone().find(|it| !it.about.scan.is_empty());
        sections.extend(scanned.filter(|_| has_room).map(layers::scan));
        sections.extend(own[0].0.iter().filter_map(layers::search));
        let is_shown = |it: &&Outcome| {
            it.about.search.is_some()
                || is_wide
                    && own[0].0.len() <= 1 + MOST_SENTENCES
                    && it.about.layers.len() <= MOST_LAYERS
        };
        sections.extend(
            own[0].0.iter().filter(|it| !it.about.is_original).filter(is_shown).map(layers::table),
        );
    }
    sections
}

fn quality(about: &Compression, value: f64) -> String {
    match &*about.goal.metric {
        COSINE => format!("{value:.4}"),
        _ if about.is_in_points => format!("{:.2}%", 100.0 * value),
        _ => units::four_digits(value),
    }
}

/// A loss of quality in hundredths: points, or per cent of the original's.
fn lost(drop: f64) -> String {
    format!("{:.2}", 100.0 * drop).replace("-0.00", "0.00").replace('-', "−")
}

fn lost_heading(about: &Compression) -> &'static str {
    if about.is_in_points { "points lost" } else { "% lost" }
}

fn sentence(outcome: &Outcome<'_>) -> Option<String> {
    let (Outcome { about, speedup, .. }, Trade { smaller, drop, .. }) = (outcome, outcome.trade()?);
    let speedup = (*speedup)?;
    let speed = match speedup.verdict {
        Verdict::Faster => {
            format!("{} as fast ({})", units::ratio(speedup.ratio), findings::interval(&speedup))
        }
        Verdict::Slower => format!(
            "slower, at {} the speed ({})",
            units::ratio(speedup.ratio),
            findings::interval(&speedup)
        ),
        Verdict::Same | Verdict::Unclear => {
            format!("not measurably faster ({})", findings::interval(&speedup))
        }
    };
    let size = if smaller >= 1.005 {
        format!("{} smaller", units::ratio(smaller))
    } else {
        "no smaller".to_owned()
    };
    let (metric, own) = (&about.goal.metric, quality(about, about.quality()?));
    let quality = match about.original_quality.filter(|_| metric != COSINE) {
        Some(before) => format!("{metric} goes from {} to {own}", quality(about, before)),
        None => format!("its outputs agree with the original's at a cosine of {own}"),
    };
    let mut text = format!("The model “{}” is {size} and {speed}; {quality}.", about.label);
    if about.search.as_ref().is_some_and(|search| drop > search.max_drop) {
        text += " That is more loss than was allowed: the test samples are not those that it was chosen on.";
    }
    Some(text)
}

/// Why a model that is no faster could not be.
fn excuse(Outcome { about, speedup, record }: &Outcome<'_>) -> Option<&'static str> {
    speedup.filter(|it| it.verdict != Verdict::Faster || it.ratio < 1.1)?;
    let is_pruned = about
        .layers
        .iter()
        .any(|layer| layer.treatment.contains("pruned") && !layer.treatment.contains("channels"));
    let has_vnni = about.has_vnni && record.settings.get("vnni").is_none_or(|it| it == "on");
    Some(match () {
        () if about.layers.iter().all(|layer| layer.treatment == "unchanged") => {
            "No layer of it is changed."
        }
        () if about.rounds_activations && !has_vnni => {
            "Without VNNI, as here, 8-bit integers multiply little or no faster than floats."
        }
        () if about.rounds_activations => {
            "Rounding the activations has a cost, which small or few integer layers do not repay."
        }
        () if is_pruned => {
            "Zeros save time only on `native`, in layers that are nearly all zeros, and most in blocks. Removing channels saves it anywhere."
        }
        () if about.layers.iter().all(|layer| !layer.treatment.contains("pruned")) => {
            "Narrow weights alone save bytes, not time: they are unpacked to floats as they load."
        }
        () => return None,
    })
}

fn keeps_its_zeros(Outcome { about, .. }: &Outcome<'_>) -> bool {
    about.bytes >= about.original_bytes
        && about.layers.iter().any(|it| it.treatment.contains("pruned"))
}

impl<'a> Frontier<'a> {
    fn takes(&self, other: &Outcome<'_>) -> bool {
        let key = |it: &Outcome<'_>| {
            let Record { task, backend, machine, .. } = it.record;
            (
                it.about.original.clone(),
                fathomer_results::Task { seed: 0, ..task.clone() },
                backend.clone(),
                machine.cpu.clone(),
            )
        };
        key(&self.0[0]) == key(other)
    }

    fn title(&self) -> String {
        let Record { task, backend, .. } = self.0[0].record;
        let threads = units::counted(task.threads, "thread");
        format!("{} on {backend}: batch {}, {threads}", task.workload, task.batch)
    }

    /// A sentence for each model; of many, for the smallest and the fastest.
    fn bought(&self) -> Vec<String> {
        let mut told = Vec::from_iter(&self.0);
        if told.len() > 1 + MOST_SENTENCES {
            let best = |gain: fn(Trade) -> f64| {
                let all = self.0.iter().filter_map(|it| Some((it, gain(it.trade()?))));
                all.max_by(|a, b| a.1.total_cmp(&b.1)).map(|it| it.0)
            };
            told = best(|it| it.smaller).into_iter().chain(best(|it| it.faster)).collect();
        }
        let mut sentences = Vec::from_iter(told.into_iter().filter_map(sentence));
        sentences.dedup();
        sentences
    }

    fn section(&self, is_wide: bool) -> Section {
        let (Outcome { record, about, .. }, trades) =
            (self.0[0], Vec::from_iter(self.0.iter().map(Outcome::trade)));
        let mut sentences = self.bought();
        let excuses = self.0.iter().filter_map(excuse).map(str::to_owned);
        let excuses =
            excuses.chain(self.0.iter().any(keeps_its_zeros).then(|| KEPT_ZEROS.to_owned()));
        let problems = self.0.iter().filter(|it| it.record.status != Status::Ok).map(
            |Outcome { record, about, .. }| {
                format!(
                    "“{}” has the status {}: {}.",
                    about.label,
                    record.status,
                    record.reason.as_deref().unwrap_or_default()
                )
            },
        );
        let unchecked = self.0.iter().filter(|it| {
            it.record.status == Status::Ok
                && it.record.check.as_ref().is_none_or(|check| check.tensors.is_empty())
        });
        let unchecked = unchecked.map(|it| format!("The outputs of “{}” could not be checked against a reference, so only its score vouches for it.", it.about.label));
        // Those of a noisy machine come for each model, with other figures.
        let mut kinds = std::collections::BTreeSet::new();
        let warnings = self
            .0
            .iter()
            .flat_map(|it| it.record.warnings.iter().map(|warning| (&it.about.label, warning)))
            .filter(|(_, it)| !it.contains('%') || kinds.insert(it.replace(char::is_numeric, "")))
            .map(|(label, warning)| format!("Of “{label}”: {warning}."));
        let data = record.data.as_ref().map_or("", |data| &data.name);
        let scored = format!(
            "Quality is on {} of {data}.",
            units::counted(about.samples as usize, "test sample")
        );
        let notes = record.data.iter().flat_map(|data| data.notes.clone()).filter(|_| is_wide);
        let command = is_wide.then(|| {
            format!(
                "The latest command: {}",
                shell_command(&self.0[self.0.len() - 1].record.command)
            )
        });
        for sentence in excuses
            .chain(problems)
            .chain(unchecked)
            .chain(warnings)
            .chain([scored])
            .chain(notes)
            .chain(command)
        {
            sentences.extend((!sentences.contains(&sentence)).then_some(sentence));
        }

        let row = |(it, trade): (&Outcome<'_>, &Option<Trade>)| {
            let is_unbeaten =
                trade.is_some_and(|own| !trades.iter().flatten().any(|other| other.beats(&own)));
            let cosine = it.about.scores.get(COSINE).filter(|_| about.goal.metric != COSINE);
            vec![
                it.about.label.clone(),
                units::bytes(it.about.bytes),
                or_none(trade.map(|it| units::ratio(it.smaller))),
                or_none(it.record.step_ms.map(units::milliseconds)),
                or_none(trade.map(|it| units::ratio(it.faster))),
                it.speedup.as_ref().map(findings::interval).unwrap_or_default(),
                or_none(it.record.quality.map(|value| quality(it.about, value))),
                or_none(trade.map(|it| lost(it.drop))),
                cosine.map(|cosine| format!("{cosine:.4}")).unwrap_or_default(),
                if is_unbeaten && self.0.len() > 2 { "yes" } else { "" }.to_owned(),
            ]
        };
        let headings = [
            "size",
            "smaller",
            "latency",
            "speed-up",
            "95% interval",
            &about.goal.metric,
            lost_heading(about),
            "agreement",
            "frontier",
        ];
        let grid = Grid {
            dispensable: &["95% interval", "agreement", "latency", "frontier", "size"],
            ..Grid::new(&["model"], headings)
        };
        let figures = [
            ("Quality lost, by size", Quantity::TimesSmaller),
            ("Quality lost, by speed", Quantity::TimesFaster),
        ]
        .map(|(title, x)| {
            let point = |(it, trade): (&Outcome<'_>, &Option<Trade>)| {
                let Trade { smaller, faster, drop } = (*trade)?;
                Some(Point {
                    name: it.about.label.clone(),
                    at: [if x == Quantity::TimesSmaller { smaller } else { faster }, 100.0 * drop],
                })
            };
            Figure::Frontier {
                title,
                x,
                points: self.0.iter().zip(&trades).filter_map(point).collect(),
            }
        });
        Section {
            title: self.title()
                + &if is_wide { format!(", {}", record.machine.cpu) } else { String::new() },
            sentences,
            figures: figures.into_iter().filter(|_| self.0.len() > 1).collect(),
            grid: grid.with(self.0.iter().zip(&trades).map(row)),
        }
    }
}

/// Each model's files, once.
pub fn saved(records: &[Record]) -> Vec<String> {
    let mut lines = Vec::new();
    for file in records
        .iter()
        .filter_map(|record| record.compression.as_ref())
        .flat_map(|about| &about.files)
    {
        let line = format!("Saved {} ({})", file.path, units::bytes(file.bytes));
        lines.extend((!lines.contains(&line)).then_some(line));
    }
    lines
}
