//! What a measuring command prints: the table, then what it means.

use anstyle::Style;
use fathomer_results::{Experiment, Record, Status};

use super::Terminal;
use super::results::table;
use crate::contest::{Contest, distinctions, machine_outline};
use crate::findings::{self, GENERATED_DATA, GENERATED_DATA_MEANING, SELF_CHECKED_MEANING};
use crate::{printable, printable_lines};

const LOG_LINES: usize = 12;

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
    let heading = terminal.paragraph("", &format!("{}, {}", machine.cpu, machine_outline(machine)))
        + &terminal.paragraph("", &shared.join(", "));

    let mut blocks = vec![heading, table(&contests, &distinctions).render(terminal)];
    let stories = contests.iter().zip(&distinctions).map(|(c, own)| story(c, own, terminal));
    blocks.extend([stories.collect(), glossary(&contests, terminal)]);
    blocks.retain(|block| !block.is_empty());
    blocks.join("\n")
}

/// A contest's sentences. One that would only repeat the table is left out.
fn story(contest: &Contest, distinction: &[String], terminal: &Terminal) -> String {
    let mut body = String::new();
    for entry in &contest.entries {
        let in_trouble = entry.record.status != Status::Ok;
        if let Some(sentence) = findings::sentence(contest, entry)
            && (in_trouble || entry.speedup.is_some() || contest.experiment() != Experiment::Run)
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
    let generated = contests.iter().filter(|contest| contest.data_is_generated() == Some(true));
    let timed = || contests.iter().flat_map(|c| &c.entries).filter(|e| e.is_measured());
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
