//! The report: one page with no script and nothing to fetch. `maud` escapes all text.

mod boards;
mod card;
mod charts;
mod curves;
mod evidence;
mod figures;
mod layout;
mod overview;
mod quality;
mod rosetta;
mod samples;
mod sections;

use fathomer_analysis::SAME_WITHIN;
use fathomer_analysis::effects::studies;
use fathomer_analysis::leaderboard::{Board, boards};
use fathomer_results::{Experiment, Record, Skipped};
use maud::{DOCTYPE, Markup, PreEscaped, html};

use self::layout::{Layout, MachineGroup};
use crate::contest::{Contest, machine_outline};
use crate::findings::{GENERATED_DATA_MEANING, SELF_CHECKED_MEANING, SELF_REPORTED_MEANING};
use crate::study::Findings;
use crate::{advice, leaderboard, printable, profile, roofline, seeds, units};

const MOST_BOARDS: usize = 30;
/// Of the loaders, of compression, and of ranks.
const MOST_HEADLINES: usize = 8;

/// The page for these records, naming the files that could not be read.
pub fn page(records: &[Record], skipped: &[Skipped]) -> String {
    let mut contests = Contest::all(records);
    contests.retain(|contest| !contest.first().record.is_imported());
    let (layout, studies, mut boards) = (Layout::new(&contests), studies(records), boards(records));
    let studies: Vec<_> = studies.iter().map(Findings::of).collect();
    boards.sort_by_key(|board| std::cmp::Reverse(board.standings.len()));
    let (unshown, boards) =
        (boards.len().saturating_sub(MOST_BOARDS), &boards[..boards.len().min(MOST_BOARDS)]);
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy"
                    content="default-src 'none'; style-src 'unsafe-inline'";
                title { "Fathomer report" }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                (masthead(records, &layout))
                main {
                    (skipped_files(skipped))
                    h2 { "Findings" }
                    @if records.is_empty() {
                        p { "There are no records yet. " code { "fathomer run" } " makes some." }
                    }
                    @for section in advice::sections(records).iter().take(MOST_BOARDS) { (sections::card(section)) }
                    (headlines(records, &studies, boards))
                    @for group in &layout.machines { (overview::findings(group)) }
                    @if !studies.is_empty() { h2 { "Studies" } }
                    @for (number, study) in studies.iter().enumerate() {
                        article.card id={ "study-" (number) } {
                            h4 { (study.title()) }
                            @for section in &study.sections() { (sections::part(section)) }
                        }
                    }
                    @if !boards.is_empty() { h2 { "Leaderboards" } }
                    @for (number, board) in boards.iter().enumerate() { (boards::card(board, number, &layout)) }
                    @if unshown > 0 { p.aside { (units::counted(unshown, "smaller board")) " are left to the CSV export." } }
                    @if let Some(section) = &seeds::section(records) { (sections::card(section)) }
                    @let loaders = crate::loaders::sections(records, false);
                    @if !loaders.is_empty() { h2 #loaders { "Data loaders" } }
                    @for section in &loaders { (sections::card(section)) }
                    @let compressed = crate::compression::sections(records, true);
                    @if !compressed.is_empty() { h2 #compression { "Compression" } }
                    @for section in &compressed { (sections::card(section)) }
                    @let scaled = crate::scaling::sections(records);
                    @if !scaled.is_empty() { h2 #ranks { "More ranks" } }
                    @for section in &scaled { (sections::card(section)) }
                    (analyses(&layout))
                    @if !contests.is_empty() { h2 { "Evidence" } }
                    @for group in &layout.machines {
                        @if layout.machines.len() > 1 { (machine_heading(group)) }
                        (card::all(group, &layout))
                    }
                    (rosetta::all(&layout))
                    (method())
                }
            }
        }
    };
    page.into_string()
}

/// Those of all machines together.
fn headlines(records: &[Record], studies: &[Findings], boards: &[Board]) -> Markup {
    let of_studies = studies
        .iter()
        .enumerate()
        .map(|(at, it)| (format!("study-{at}"), it.title(), it.sentences().join(" ")));
    let contested = boards
        .iter()
        .enumerate()
        .filter(|(_, it)| it.standings.len() > 1 || it.standings[0].runs.first().is_imported());
    let of_boards = contested.map(|(at, it)| {
        (
            boards::anchor(at),
            leaderboard::title(it),
            leaderboard::sentence(it, &leaderboard::rows_of(it)),
        )
    });
    let loaders = crate::loaders::sections(records, true).into_iter();
    let of_loaders = loaders
        .filter(|it| !it.figures.is_empty())
        .filter_map(|it| Some(("loaders".to_owned(), it.title, it.sentences.into_iter().next()?)));
    let of_compression = crate::compression::headlines(records)
        .into_iter()
        .map(|(title, sentence)| ("compression".to_owned(), title, sentence));
    let others = of_loaders.take(MOST_HEADLINES).chain(of_compression.take(MOST_HEADLINES));
    let of_ranks = crate::scaling::sections(records).into_iter().take(MOST_HEADLINES);
    let of_ranks = of_ranks
        .filter_map(|it| Some(("ranks".to_owned(), it.title, it.sentences.into_iter().next()?)));
    let all: Vec<_> = of_studies.chain(of_boards).chain(others).chain(of_ranks).collect();
    html! {
        @if !all.is_empty() {
            div.findings { @for (anchor, title, sentence) in all {
                div.finding { div { a href={ "#" (anchor) } { (title) } p { (sentence) } } }
            } }
        }
    }
}

fn masthead(records: &[Record], layout: &Layout) -> Markup {
    let newest = records.iter().map(|record| &record.created).max();
    // A trace does not tell its machine.
    let machines = layout.machines.iter().filter(|group| !group.machine.cpu.is_empty()).count();
    html! {
        header {
            div {
                h1 { "Fathomer" }
                p { "One model, written for each framework, checked to compute the same, then timed." }
                p.tally {
                    (units::counted(records.len(), "record"))
                    @if machines > 0 { " from " (units::counted(machines, "machine")) }
                    @if let Some(newest) = newest { " · newest " (moment(newest)) }
                }
            }
        }
    }
}

fn machine_heading(group: &MachineGroup) -> Markup {
    html! {
        @if group.machine.cpu.is_empty() { h3.machine { "Traces" } } @else {
            h3.machine { (printable(&group.machine.cpu)) " " span { (machine_outline(group.machine)) } }
        }
    }
}

/// Of the latest run of each series.
fn analyses(layout: &Layout) -> Markup {
    let of = |group: &MachineGroup| {
        let latest = || group.series.iter().map(|series| series.latest());
        let profiles: Vec<_> = latest()
            .filter(|it| it.experiment() == Experiment::Profile && layout.is_detailed(it))
            .collect();
        let (all, mut sections) = (Vec::from_iter(latest()), profile::together(&profiles));
        sections.extend(roofline::rooflines(&all).into_iter().chain(roofline::kernels(&all)));
        sections
    };
    let groups: Vec<_> = layout
        .machines
        .iter()
        .map(|group| (group, of(group)))
        .filter(|it| !it.1.is_empty())
        .collect();
    html! {
        @if !groups.is_empty() { h2 { "Where the time goes" } }
        @for (group, all) in groups {
            @if layout.machines.len() > 1 { (machine_heading(group)) }
            @for section in &all { (sections::card(section)) }
        }
    }
}

fn skipped_files(skipped: &[Skipped]) -> Markup {
    html! {
        @if !skipped.is_empty() {
            details.notice open[skipped.len() <= 5] {
                summary { (units::counted(skipped.len(), "file")) " could not be used" }
                ul { @for file in skipped { li { (printable(&file.to_string())) } } }
            }
        }
    }
}

fn method() -> Markup {
    html! {
        h2 { "How to read this" }
        dl.method {
            div {
                dt { "Speed-up" }
                dd {
                    "The baseline's time ÷ the contender's. Contenders take short turns in shuffled "
                    "order, and turns close in time are compared. So it can differ a little from the "
                    "ratio of the step times, which are medians."
                }
            }
            div {
                dt { "Verdict" }
                dd {
                    "From a 95% t-interval over rounds, each with fresh processes. " i { "Same" }
                    " if it lies within ±" (format!("{:.0}", SAME_WITHIN * 100.0)) "%; else "
                    i { "faster" } " or " i { "slower" } " if it excludes 1; else " i { "unclear" }
                    ", which a larger --budget may settle."
                }
            }
            div {
                dt { "Check" }
                dd {
                    "Before timing, results are compared with a reference's from the same weights "
                    "and batch. A mismatch is never ranked. " i { "Self-checked" } " means "
                    (SELF_CHECKED_MEANING) " " i { "Self-reported" } " means that " (SELF_REPORTED_MEANING)
                }
            }
            div {
                dt { "Time to target" }
                dd {
                    "Training time on the wall clock, making batches included, up to the first "
                    "evaluation that reaches the target. Starting the framework, the check, "
                    "evaluations and checkpoints are left out. That is DAWNBench's clock; "
                    i { "with evaluation" } " is MLPerf's, which adds those last two and reading the data."
                }
            }
            div {
                dt { "Latency" }
                dd {
                    "The worker's own time for each batch of the test set, from inputs in memory to "
                    "finished outputs. Each shape is run once before it is timed."
                }
            }
            div {
                dt { "Data and machines" }
                dd {
                    i { "Generated data" } " means that " (GENERATED_DATA_MEANING)
                    " Only leaderboards set runs of different times and machines beside each other, "
                    "so the machines' noise is in their ranks."
                }
            }
        }
    }
}

/// An RFC 3339 time in UTC, to the minute.
fn moment(created: &str) -> String {
    let minute = created.get(..16).filter(|_| created.ends_with('Z'));
    printable(&minute.map_or(created.to_owned(), |minute| minute.replace('T', " ") + " UTC"))
}
