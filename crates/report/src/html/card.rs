//! One result with its charts and table, and the runs that came before it.

use fathomer_results::Experiment;
use maud::{Markup, html};

use super::charts::{SpeedupAxis, bar};
use super::layout::{Layout, MachineGroup, Series};
use super::overview::outcome_badge;
use super::{evidence, moment, quality, samples, sections};
use crate::contest::{Contest, Entry, or_none};
use crate::findings::{self, GENERATED_DATA};
use crate::{profile, shell_command, units};

const PROFILE_ROWS: usize = 20;

pub fn all(group: &MachineGroup, layout: &Layout) -> Markup {
    let (detailed, brief): (Vec<&Series>, Vec<&Series>) =
        group.series.iter().partition(|series| layout.is_detailed(series.latest()));
    let (kernels, others): (Vec<&Series>, Vec<&Series>) = detailed
        .into_iter()
        .partition(|series| series.latest().experiment() == Experiment::Kernels);
    html! {
        @for series in others { (card(series, layout)) }
        @if !kernels.is_empty() {
            details.card {
                summary { (units::counted(kernels.len(), "kernel problem")) }
                @for series in kernels { (card(series, layout)) }
            }
        }
        @if !brief.is_empty() {
            details.card {
                summary { (units::counted(brief.len(), "older result")) ", in brief" }
                @for series in brief {
                    details {
                        summary { (series.name) }
                        div id=(series.anchor) { (conditions(series.latest())) (history(&series.runs)) }
                    }
                }
            }
        }
    }
}

fn card(series: &Series, layout: &Layout) -> Markup {
    let (latest, earlier) = (series.latest(), &series.runs[1..]);
    html! {
        article.card id=(series.anchor) {
            h4 { (latest.title()) }
            (conditions(latest))
            (run(latest, layout))
            @if !earlier.is_empty() {
                details {
                    summary { (units::counted(earlier.len(), "earlier run")) }
                    (history(earlier))
                    @for contest in earlier.iter().filter(|contest| layout.is_detailed(contest)) {
                        details {
                            summary { "The run of " (moment(&contest.first().record.created)) }
                            (run(contest, layout))
                        }
                    }
                }
            }
        }
    }
}

fn conditions(contest: &Contest) -> Markup {
    html! {
        p.conditions {
            @for condition in contest.conditions() { span.tag { (condition) } }
            @if let Some(generated) = contest.data_is_generated() {
                span.tag { @if generated { (GENERATED_DATA) } @else { "real data" } }
            }
            time { (moment(&contest.first().record.created)) }
        }
    }
}

fn run(contest: &Contest, layout: &Layout) -> Markup {
    let colours = layout.colours(contest);
    let entries: Vec<(&Entry, &String)> = contest.entries.iter().zip(&colours).collect();
    html! {
        @match contest.experiment() {
            Experiment::Run | Experiment::Kernels => {
                div.panels {
                    (bars("Step time", &entries, Entry::step_ms, Entry::step))
                    (speedups(contest))
                    (bars("Peak memory", &entries, |e| Some(e.memory_bytes()? as f64), Entry::memory))
                }
                (samples::chart(contest, &colours))
                (table(&entries))
            }
            Experiment::Loaders | Experiment::Compress | Experiment::Transfer | Experiment::Timelines | Experiment::Control => {},
            Experiment::Train => (quality::training(&entries)),
            Experiment::Infer => (quality::inference(&entries)),
            Experiment::Profile => (profiles(contest)),
        }
        ul.caveats { @for caveat in findings::caveats(contest) { li { (caveat) } } }
        @for entry in &contest.entries { (evidence::record(contest, entry, layout)) }
    }
}

fn profiles(contest: &Contest) -> Markup {
    let gap = profile::gap(contest);
    html! {
        @for section in gap.iter().chain(&profile::layer_gap(contest, PROFILE_ROWS)).chain(&profile::projection(contest)) { (sections::part(section)) }
        @for entry in &contest.entries {
            @if let Some(sentence) = profile::sentence(entry) {
                details.profile open[gap.is_none()] {
                    summary { (sentence) }
                    @for section in profile::details(entry, PROFILE_ROWS) { (sections::part(&section)) }
                }
            }
        }
    }
}

fn bars<'a>(
    title: &str,
    entries: &[(&Entry<'a>, &String)],
    value: impl Fn(&Entry<'a>) -> Option<f64>,
    text: impl Fn(&Entry<'a>) -> String,
) -> Markup {
    let is_alone = entries.iter().filter_map(|(entry, _)| value(entry)).count() == 1;
    let longest = entries.iter().filter_map(|(entry, _)| value(entry)).fold(0.0, f64::max);
    html! {
        @if longest > 0.0 {
            figure {
                figcaption { (title) " " small { "less is better" } }
                @for (entry, colour) in entries {
                    @if let Some(value) = value(entry) {
                        p.reading.alone[is_alone] { span { (entry.label) } b { (text(entry)) } }
                        @if !is_alone { (bar(value / longest, colour)) }
                    }
                }
            }
        }
    }
}

fn speedups(contest: &Contest) -> Markup {
    let axis = SpeedupAxis::spanning(contest.entries.iter().filter_map(|entry| entry.speedup));
    html! {
        @if let Some(axis) = axis {
            figure {
                figcaption { "Speed-up " small { "over " (contest.first().label) } }
                @for entry in &contest.entries {
                    @if let Some(speedup) = &entry.speedup {
                        p.reading { span { (entry.label) } b { (entry.ratio()) } }
                        (axis.interval(speedup, &entry.outcome()))
                    }
                }
                (axis.ticks())
            }
        }
    }
}

fn table(entries: &[(&Entry, &String)]) -> Markup {
    html! {
        div.scroll { table {
            tr {
                th.words { "Contender" } th { "Step" } th { "Samples/s" } th { "Cold set-up" }
                th { "First step" } th { "Memory" } th { "Speed-up" } th { "95% interval" }
                th.words { "Result" } th.words { "Check" }
            }
            @for (entry, colour) in entries {
                tr {
                    td.words { span.swatch.(colour) {} (entry.label) }
                    td { (entry.step()) } td { (entry.samples_per_second()) }
                    td { (entry.setup()) } td { (entry.first_step()) }
                    (standing(entry))
                }
            }
        } }
    }
}

/// A row for each record, with enough to find its file and to repeat it.
fn history(runs: &[&Contest]) -> Markup {
    let is_timed = !runs[0].scores();
    html! {
        div.scroll { table {
            tr {
                th.words { "When" } th.words { "Contender" }
                @if is_timed {
                    th { "Step" } th { "Memory" } th { "Speed-up" } th { "95% interval" }
                    th.words { "Result" } th.words { "Check" }
                } @else { (quality::headings(runs[0].experiment())) }
                th.words { "Record" } th.words { "Command" }
            }
            @for entry in runs.iter().flat_map(|contest| &contest.entries) {
                tr {
                    td.words { (moment(&entry.record.created)) } td.words { (entry.label) }
                    @if is_timed { td { (entry.step()) } (standing(entry)) } @else { (quality::cells(entry)) }
                    td.words { code { (crate::printable(&entry.record.id)) } }
                    td.words { code { (shell_command(&entry.record.command)) } }
                }
            }
        } }
    }
}

fn standing(entry: &Entry) -> Markup {
    html! {
        td { (entry.memory()) } td { (entry.ratio()) }
        td { (or_none(entry.speedup.as_ref().map(findings::interval))) }
        td.words { (outcome_badge(entry)) } td.words { (entry.check()) @if let Some(error) = entry.low_precision_error() { ", error " (error) } }
    }
}
