//! The top of the page: a sentence for each result, beside its interval.

use fathomer_results::Experiment;
use maud::{Markup, html};

use super::charts::SpeedupAxis;
use super::layout::{MachineGroup, Series, newest_first};
use crate::contest::Entry;
use crate::findings::{self, GENERATED_DATA};
use crate::{roofline, units};

const SHOWN_SERIES: usize = 24;

pub fn findings(group: &MachineGroup) -> Markup {
    let mut shown: Vec<(usize, &Series)> = group.series.iter().enumerate().collect();
    // Kernels are many, and have a table of their own.
    shown.retain(|(_, series)| {
        series.latest().experiment() != Experiment::Kernels || series.latest().has_failures()
    });
    // So are a study's runs.
    shown.retain(|(_, series)| {
        series.latest().first().record.trial.is_none() || series.latest().has_failures()
    });
    let all = shown.len();
    shown.sort_by_key(|(_, series)| newest_first(series.latest()));
    shown.truncate(SHOWN_SERIES);
    // What went wrong comes first.
    shown.sort_by_key(|&(place, series)| (!series.latest().has_failures(), place));
    let latest: Vec<_> = group.series.iter().map(Series::latest).collect();
    if shown.is_empty() && roofline::sentences(&latest).is_empty() {
        return html! {};
    }
    let entries = shown.iter().flat_map(|(_, series)| &series.latest().entries);
    let axis = SpeedupAxis::spanning(entries.filter_map(|entry| entry.speedup));
    html! {
        (super::machine_heading(group))
        div.findings.plotted[axis.is_some()] {
            @for (_, series) in &shown {
                @for entry in &series.latest().entries {
                    @if let Some(sentence) = findings::sentence(series.latest(), entry) {
                        div.finding {
                            div {
                                a href={ "#" (series.anchor) } { (series.name) }
                                (qualifiers(series, entry))
                                p { (sentence) }
                            }
                            @if let (Some(axis), Some(speedup)) = (&axis, &entry.speedup) {
                                (axis.interval(speedup, &entry.outcome()))
                            }
                        }
                    }
                }
            }
            @for sentence in roofline::sentences(&latest) { div.finding { div { b { "Kernels" } p { (sentence) } } } }
            @if let Some(axis) = &axis {
                div.finding.scale {
                    small { "Speed-up over the baseline, with its 95% interval. The band is ±3%." }
                    (axis.ticks())
                }
            }
        }
        @if all > shown.len() {
            p.aside {
                "These are the " (shown.len()) " most recent of "
                (units::counted(all, "result")) ". All are listed below."
            }
        }
    }
}

fn qualifiers(series: &Series, entry: &Entry) -> Markup {
    let baseline = entry.speedup.map(|_| series.latest().first());
    let timed = baseline.into_iter().chain([entry]).filter(|entry| entry.is_measured());
    html! {
        (outcome_badge(entry))
        @if series.latest().data_is_generated() == Some(true) { span.tag { (GENERATED_DATA) } }
        @for entry in timed {
            @if entry.check() != "checked" { span.tag { (entry.label) " " (entry.check()) } }
            @if entry.is_debug_build() { span.tag { (entry.label) " debug build" } }
            @if !entry.record.warnings.is_empty() { span.tag { (entry.label) " has a warning" } }
        }
    }
}

pub fn outcome_badge(entry: &Entry) -> Markup {
    let outcome = entry.outcome();
    html! {
        @if !outcome.is_empty() {
            span.badge.(outcome).trouble[entry.record.status.is_failure()] { (outcome) }
        }
    }
}
