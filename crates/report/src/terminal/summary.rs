//! What a measuring command prints: the table, then what it means.

use std::collections::HashSet;

use anstyle::Style;
use fathomer_analysis::leaderboard::{Board, boards};
use fathomer_results::{Experiment, Record, Status};

use super::results::{short_subject, table};
use super::{Terminal, sections};
use crate::contest::{Contest, distinctions, machine_outline};
use crate::findings::{
    self, GENERATED_DATA, GENERATED_DATA_MEANING, SELF_CHECKED_MEANING, SELF_REPORTED_MEANING,
};
use crate::section::Section;
use crate::study::Findings;
use crate::{leaderboard, printable, printable_lines, profile, roofline, seeds, serving};

const LOG_LINES: usize = 12;
const BOARD_ROWS: usize = 10;

/// The results of one command, which share a machine.
pub fn summary(records: &[Record], terminal: &Terminal) -> String {
    let Some(machine) = records.first().map(|record| &record.machine) else {
        return terminal.paragraph("", "Nothing was measured.");
    };
    let contests = Contest::all(records);
    let contests: Vec<&Contest> = contests.iter().collect();
    let distinctions = distinctions(&contests);

    let mut shared = contests[0].conditions();
    shared.retain(|condition| contests.iter().all(|c| c.conditions().contains(condition)));
    if contests.iter().all(|contest| contest.data_is_generated() == Some(false)) {
        shared.push("real data".to_owned());
    }
    let mut heading = String::new();
    if !machine.cpu.is_empty() {
        heading +=
            &terminal.paragraph("", &format!("{}, {}", machine.cpu, machine_outline(machine)));
        heading += &terminal.paragraph("", &shared.join(", "));
    }
    let results = match roofline::kernels(&contests) {
        Some(kernels) => sections::render(&kernels, terminal),
        None => table(&contests, &distinctions, |it| short_subject(it, &contests)).render(terminal),
    };

    let mut blocks = vec![heading, results];
    let stories = contests.iter().zip(&distinctions).map(|(c, own)| story(c, own, terminal));
    blocks.push(stories.collect());
    for (contest, own) in contests.iter().zip(&distinctions) {
        for (entry, section) in
            contest.entries.iter().filter_map(|it| Some((it, serving::section(it)?)))
        {
            let title = format!(
                "{}: {} on {}",
                section.title,
                [&[contest.subject()], &own[..]].concat().join(", "),
                entry.label
            );
            blocks.push(sections::render(&Section { title, ..section }, terminal));
        }
    }
    blocks.extend(seeds::section(records).map(|section| sections::render(&section, terminal)));
    blocks.push(glossary(&contests, terminal));
    blocks.retain(|block| !block.is_empty());
    blocks.join("\n")
}

/// The results of one command of `loaders`.
pub fn loaders(records: &[Record], terminal: &Terminal) -> String {
    with_logs(records, &crate::loaders::sections(records, false), terminal)
}

/// The results of one command of `scale`, or of transfers.
pub fn ranks(records: &[Record], terminal: &Terminal) -> String {
    with_logs(records, &crate::scaling::sections(records), terminal)
}

/// The results of one command of `compress`, or of a study of it.
pub fn compression(records: &[Record], terminal: &Terminal) -> String {
    let saved = String::from_iter(
        crate::compression::saved(records).iter().map(|line| printable(line) + "\n"),
    );
    with_logs(records, &crate::compression::sections(records, false), terminal)
        + if saved.is_empty() { "" } else { "\n" }
        + &saved
}

/// Between the machine, and the logs of those that failed.
fn with_logs(records: &[Record], all: &[crate::section::Section], terminal: &Terminal) -> String {
    let machine = records
        .first()
        .filter(|it| !it.machine.cpu.is_empty())
        .map(|it| format!("{}, {}", it.machine.cpu, machine_outline(&it.machine)));
    let mut blocks = Vec::from_iter(machine.map(|machine| terminal.paragraph("", &machine)));
    blocks.extend(all.iter().map(|it| sections::render(it, terminal)));
    let mut logged = HashSet::new();
    for record in records.iter().filter(|it| it.status.is_failure() && logged.insert(&it.backend)) {
        let lines = Vec::from_iter(record.log_tail.iter().flat_map(|tail| tail.lines()));
        let last = lines[lines.len().saturating_sub(LOG_LINES)..]
            .iter()
            .map(|line| format!("  {}\n", printable(line)));
        let heading = format!("The end of {}'s log:\n", printable(&record.backend));
        blocks.extend((!lines.is_empty()).then(|| heading + &String::from_iter(last)));
    }
    blocks.join("\n")
}

pub fn recommendations(records: &[Record], terminal: &Terminal) -> String {
    crate::advice::sections(records)
        .iter()
        .map(|section| format!("\n{}", sections::render(section, terminal)))
        .collect()
}

/// The head of each board that has one of the `chosen` records.
pub fn leaderboards(records: &[Record], chosen: &[Record], terminal: &Terminal) -> String {
    let chosen: HashSet<_> = chosen.iter().map(|record| &record.id).collect();
    let has_any = |board: &&Board| {
        board.standings.iter().flat_map(|it| &it.runs.records).any(|it| chosen.contains(&it.id))
    };
    let render = |board| {
        format!("\n{}", sections::render(&leaderboard::section(board, BOARD_ROWS), terminal))
    };
    boards(records).iter().filter(has_any).map(render).collect()
}

/// The findings of each study that these records are of, and any run's trouble.
pub fn studies(records: &[Record], terminal: &Terminal) -> String {
    let mut text = String::new();
    for study in &fathomer_analysis::effects::studies(records) {
        let findings = Findings::of(study);
        text += &terminal.paint(Style::new().bold(), &terminal.paragraph("", &findings.title()));
        text.extend(
            findings.sentences().iter().map(|sentence| terminal.wrap("  ", "    ", sentence)),
        );
        text.extend(
            findings
                .sections()
                .iter()
                .map(|section| format!("\n{}", sections::render(section, terminal))),
        );
    }
    for contest in Contest::all(records).iter().filter(|contest| contest.has_failures()) {
        let record = contest.first().record;
        let levels = record
            .trial
            .iter()
            .map(|trial| trial.levels())
            .chain([format!("seed {}", record.task.seed)]);
        text += &format!("\n{}", story(contest, &Vec::from_iter(levels), terminal));
    }
    text
}

/// What follows the summary of profiles or kernels. Each profile's own tables have at most `top`
/// rows, and are left out if that is 0.
pub fn analyses(records: &[Record], top: usize, terminal: &Terminal) -> String {
    let contests = Contest::all(records);
    let (contests, mut all) = (Vec::from_iter(&contests), Vec::new());
    for (contest, own) in contests.iter().zip(distinctions(&contests)) {
        let name = [vec![contest.title()], own].concat().join(", ");
        let retitled = |section: Section, whose: &str| Section {
            title: format!("{}: {name}{whose}", section.title),
            ..section
        };
        for entry in contest.entries.iter().filter(|_| top > 0) {
            all.extend(
                profile::details(entry, top)
                    .into_iter()
                    .map(|it| retitled(it, &format!(", on {}", entry.label))),
            );
        }
        all.extend(profile::projection(contest).map(|it| retitled(it, "")));
        all.extend(
            profile::gap(contest)
                .into_iter()
                .chain(profile::layer_gap(contest, top))
                .map(|it| retitled(it, "")),
        );
    }
    all.extend(profile::together(&contests).into_iter().chain(roofline::rooflines(&contests)));
    let mut text: String =
        all.iter().map(|section| format!("\n{}", sections::render(section, terminal))).collect();
    text.extend(
        roofline::sentences(&contests).iter().map(|sentence| terminal.paragraph("", sentence)),
    );
    text
}

/// A contest's sentences. One that would only repeat the table is left out.
fn story(contest: &Contest, distinction: &[String], terminal: &Terminal) -> String {
    let mut body = String::new();
    for entry in &contest.entries {
        let in_trouble = entry.record.status != Status::Ok;
        if let Some(sentence) = findings::sentence(contest, entry)
            && (in_trouble
                || match contest.experiment() {
                    Experiment::Run => entry.speedup.is_some(),
                    Experiment::Kernels => false,
                    _ => true,
                })
        {
            body += &terminal.wrap("  ", "    ", &sentence);
        }
        if let Some(file) = entry.record.training.as_ref().and_then(|it| it.checkpoint.as_ref()) {
            // It is never wrapped, so that it can be copied.
            body += &format!("  Checkpoint: {}\n", printable(file));
        }
        if let Some(log) = entry.record.log_tail.as_ref().filter(|_| in_trouble) {
            let log = printable_lines(log.trim_end());
            let lines: Vec<&str> = log.lines().collect();
            for line in &lines[lines.len().saturating_sub(LOG_LINES)..] {
                body += &terminal.paragraph("    | ", line);
            }
        }
    }
    for caveat in findings::caveats(contest) {
        body += &terminal.paint(Style::new().dimmed(), &terminal.wrap("  ", "    ", &caveat));
    }
    if body.is_empty() {
        return body;
    }
    let title = [&[contest.title()], distinction].concat().join(", ");
    terminal.paint(Style::new().bold(), &terminal.paragraph("", &title)) + &body
}

/// Says what the qualifiers mean and whom they apply to, even where a column had to go.
fn glossary(contests: &[&Contest], terminal: &Terminal) -> String {
    let generated = contests.iter().filter(|contest| {
        contest.data_is_generated() == Some(true) && contest.experiment() != Experiment::Kernels
    });
    let timed = || contests.iter().flat_map(|c| &c.entries).filter(|e| e.is_measured());
    let with_check = |check: &'static str| {
        timed().filter(move |e| e.check() == check).map(|e| e.record.backend.as_str()).collect()
    };
    let terms: [(&str, Vec<&str>, &str); 4] = [
        (
            GENERATED_DATA,
            generated.map(|contest| contest.task().workload.as_str()).collect(),
            GENERATED_DATA_MEANING,
        ),
        ("self-checked", with_check("self-checked"), SELF_CHECKED_MEANING),
        ("self-reported", with_check("self-reported"), SELF_REPORTED_MEANING),
        ("not checked", with_check("not checked"), "there was nothing to compare it with."),
    ];
    let mut text = String::new();
    for (term, mut subjects, meaning) in terms {
        subjects.sort_unstable();
        subjects.dedup();
        if !subjects.is_empty() {
            text +=
                &terminal.wrap("", "  ", &format!("{term} ({}): {meaning}", subjects.join(", ")));
        }
    }
    text
}
