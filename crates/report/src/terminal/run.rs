//! What `run` prints: the table, then what it means.

use anstyle::{AnsiColor, Style};
use fathomer_analysis::Verdict;
use fathomer_results::{Record, Status};

use super::{Align, Table, Terminal};
use crate::contest::{Contest, Entry, distinctions, machine_outline};
use crate::findings::{self, GENERATED_DATA, GENERATED_DATA_MEANING, SELF_CHECKED_MEANING};
use crate::printable_lines;

const LOG_LINES: usize = 12;

/// The results of one `run`, which share a machine.
pub fn run_summary(records: &[Record], terminal: &Terminal) -> String {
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
    let heading = terminal.paragraph("", &format!("{}, {}", machine.cpu, machine_outline(machine)))
        + &terminal.paragraph("", &shared.join(", "));

    let mut blocks = vec![heading, table(&contests, &distinctions).render(terminal)];
    let stories = contests.iter().zip(&distinctions).map(|(c, own)| story(c, own, terminal));
    blocks.extend([stories.collect(), glossary(&contests, terminal)]);
    blocks.retain(|block| !block.is_empty());
    blocks.join("\n")
}

fn table(contests: &[&Contest], distinctions: &[Vec<String>]) -> Table {
    let entries = || contests.iter().flat_map(|contest| &contest.entries);
    let tasks = || entries().map(|entry| &entry.record.task);
    let settings = contests.iter().zip(distinctions).flat_map(|(contest, own)| {
        let own: Vec<_> = own.iter().filter(|c| !c.starts_with("batch ")).cloned().collect();
        std::iter::repeat_n(own.join(", "), contest.entries.len())
    });
    let ratios = contests.iter().flat_map(|contest| {
        contest.entries.iter().enumerate().map(|(index, entry)| match entry.speedup {
            Some(_) => entry.ratio(),
            None if index == 0 && contest.has_speedups() => "baseline".to_owned(),
            None => String::new(),
        })
    });
    Table::default()
        .column("workload", Align::Left, tasks().map(|task| task.workload.clone()))
        .column("mode", Align::Left, tasks().map(|task| task.mode.to_string()))
        .column("batch", Align::Right, tasks().map(|task| task.batch.to_string()))
        .column("with", Align::Left, settings)
        .column("backend", Align::Left, entries().map(|entry| entry.label.clone()))
        .column("step", Align::Right, entries().map(Entry::step))
        .column("samples/s", Align::Right, entries().map(Entry::samples_per_second))
        .column("set-up", Align::Right, entries().map(Entry::setup))
        .column("first step", Align::Right, entries().map(Entry::first_step))
        .column("memory", Align::Right, entries().map(Entry::memory))
        .column("check", Align::Left, entries().map(|entry| entry.check().to_owned()))
        .column("speed-up", Align::Right, ratios)
        .styled_column("result", Align::Left, entries().map(|e| (outcome(e), outcome_style(e))))
        .dispensable(&["first step", "samples/s", "set-up", "check", "memory"])
}

fn outcome(entry: &Entry) -> String {
    match entry.step_ms().is_some() && !entry.record.warnings.is_empty() {
        true => format!("{} (warning)", entry.outcome()).trim_start().to_owned(),
        false => entry.outcome(),
    }
}

fn outcome_style(entry: &Entry) -> Style {
    match entry.speedup.map(|speedup| speedup.verdict) {
        _ if entry.record.status.is_failure() => AnsiColor::Red.on_default().bold(),
        Some(Verdict::Faster) => AnsiColor::Green.on_default(),
        Some(Verdict::Slower) => AnsiColor::Yellow.on_default(),
        _ => Style::new(),
    }
}

/// A contest's sentences. One that would only repeat the table is left out.
fn story(contest: &Contest, distinction: &[String], terminal: &Terminal) -> String {
    let mut body = String::new();
    for entry in &contest.entries {
        let in_trouble = entry.record.status != Status::Ok;
        if let Some(sentence) = findings::sentence(contest, entry)
            && (in_trouble || entry.speedup.is_some())
        {
            body += &terminal.wrap("  ", "    ", &sentence);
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
    let generated = contests.iter().filter(|contest| contest.data_is_generated() == Some(true));
    let timed = || contests.iter().flat_map(|c| &c.entries).filter(|e| e.step_ms().is_some());
    let with_check = |check: &'static str| {
        timed().filter(move |e| e.check() == check).map(|e| e.record.backend.as_str()).collect()
    };
    let terms: [(&str, Vec<&str>, &str); 3] = [
        (
            GENERATED_DATA,
            generated.map(|contest| contest.task().workload.as_str()).collect(),
            GENERATED_DATA_MEANING,
        ),
        ("self-checked", with_check("self-checked"), SELF_CHECKED_MEANING),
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
