//! What stands behind one record's numbers: its command, settings, check and code.

use fathomer_analysis::round_median_ms;
use fathomer_results::{Check, Record, Status, TensorCheck, Timing};
use maud::{Markup, html};

use super::layout::Layout;
use crate::contest::{Contest, Entry, or_none};
use crate::{findings, printable, printable_lines, shell_command, units};

const SHOWN_TENSORS: usize = 10;

pub fn record(contest: &Contest, entry: &Entry, layout: &Layout) -> Markup {
    let record = entry.record;
    html! {
        @if record.status != Status::Ok {
            div.notice.trouble[record.status.is_failure()] {
                p { (findings::sentence(contest, entry).unwrap_or_default()) }
                @if let Some(log) = record.log_tail.as_ref().filter(|log| !log.trim().is_empty()) {
                    pre { (printable_lines(log)) }
                }
            }
        }
        details {
            summary { b { (entry.label) } ": command, settings, check and code" }
            h5 { "To repeat it" }
            pre.command { (shell_command(&record.command)) }
            div.columns {
                section {
                    h5 { "Settings" }
                    dl.facts {
                        @for (name, value) in facts(record) {
                            dt { (printable(name)) } dd { (printable(&value)) }
                        }
                        @for file in &record.source {
                            @if let Some(index) = layout.source_index(file) {
                                dt { "code" }
                                dd { a href={ "#source-" (index) } { (printable(&file.name)) } }
                            }
                        }
                    }
                }
                section {
                    h5 { "Check" }
                    @match &record.check {
                        Some(result) => (check(result)),
                        None => p { "No check was completed." },
                    }
                }
            }
            @if let Some(timing) = record.ranked_timing() { (rounds(timing)) }
        }
    }
}

fn facts(record: &Record) -> Vec<(&str, String)> {
    let stated = record.versions.iter().chain(&record.settings);
    let mut facts: Vec<_> = stated.map(|(name, value)| (name.as_str(), value.clone())).collect();
    if let Some(model) = &record.model {
        facts.push(("parameters", units::count(model.parameters)));
        facts.extend(
            (model.flops_per_step > 0)
                .then(|| ("work a step", units::flops(model.flops_per_step as f64))),
        );
        facts.push(("model hash", model.hash.clone()));
        facts.extend(model.weights_hash.clone().map(|hash| ("weights hash", hash)));
    }
    if let Some(data) = &record.data {
        facts.push(("data", data.name.clone()));
        facts.extend(data.samples.map(|samples| ("samples", units::count(samples))));
        facts.extend(data.dataset_hash.clone().map(|hash| ("dataset hash", hash)));
        facts.extend(data.test_samples.map(|samples| ("test samples", units::count(samples))));
        facts.extend(data.test_hash.clone().map(|hash| ("test hash", hash)));
        facts.push(("batches' hash", data.hash.clone()));
    }
    if let Some(training) = &record.training {
        let scoring = training.evaluations.iter().map(|evaluation| evaluation.evaluation_seconds);
        facts.push(("planned samples", units::count(training.planned_samples)));
        facts.push(("time in the worker", units::duration(training.worker_seconds)));
        facts.push(("time evaluating", units::duration(scoring.sum())));
        facts.push(("sittings", training.sittings.len().to_string()));
        facts.extend(training.checkpoint.clone().map(|file| ("checkpoint", file)));
    }
    if let Some(clocks) = &record.clocks {
        facts.push(("time to target", clocks.seconds_to_target.clone()));
        facts.extend(clocks.mlperf_seconds_to_target.clone().map(|rule| ("with evaluation", rule)));
    }
    facts.extend(
        record
            .price
            .iter()
            .map(|it| ("price", format!("${} an hour, from {}", it.usd_per_hour, it.source))),
    );
    facts.extend((!record.meters.is_empty()).then(|| ("energy meters", record.meters.join(", "))));
    facts.extend(record.machine.kernel.clone().map(|kernel| ("kernel", kernel)));
    facts.push(("made by", format!("Fathomer {}", record.fathomer_version)));
    facts.push(("record", record.id.clone()));
    facts
}

fn check(check: &Check) -> Markup {
    let closeness = |tensor: &TensorCheck| match tensor.passed() {
        false => f64::INFINITY,
        true => tensor.error / tensor.tolerance.max(f64::MIN_POSITIVE),
    };
    let mut tensors: Vec<&TensorCheck> = check.tensors.iter().collect();
    tensors.sort_by(|a, b| closeness(b).total_cmp(&closeness(a)));
    let passed = tensors.iter().filter(|tensor| tensor.passed()).count();
    html! {
        p {
            (passed) " of " (units::counted(tensors.len(), "comparison")) " with "
            (printable(&check.reference)) " passed"
            @if check.self_checked { " (self-checked)" } "."
            @if tensors.len() > SHOWN_TENSORS { " These came off worst; the record has them all." }
        }
        div.scroll { table {
            tr { th.words { "Value" } th { "Error" } th { "Tolerance" } }
            @for tensor in tensors.iter().take(SHOWN_TENSORS) {
                tr.trouble[!tensor.passed()] {
                    td.words { (printable(&tensor.kind)) " " code { (printable(&tensor.name)) } }
                    td { (format!("{:.1e}", tensor.error)) }
                    td { (format!("{:.1e}", tensor.tolerance)) }
                }
            }
        } }
        @if !check.unchecked.is_empty() {
            p { "Not checked, being too sensitive to rounding or not reported: " (printable(&check.unchecked.join(", "))) }
        }
    }
}

fn rounds(timing: &Timing) -> Markup {
    html! {
        h5 { "Rounds" }
        div.scroll { table {
            tr {
                th.words { "Round" } th { "Set-up" } th { "First step" } th { "Warm-up steps" }
                th { "Turns" } th { "Timed steps" } th { "Median step" } th { "Memory" }
            }
            @for (index, round) in timing.rounds.iter().enumerate() {
                @let steps: usize = round.turns.iter().map(|turn| turn.step_ns.len()).sum();
                tr {
                    td.words { (index + 1) @if round.disturbed { " (disturbed)" } }
                    td { (units::seconds(round.setup_s)) } td { (units::seconds(round.first_step_s)) }
                    td { (round.warmup_ns.len()) } td { (round.turns.len()) }
                    td { (units::count(steps as u64)) }
                    td { (or_none(round_median_ms(round).map(units::milliseconds))) }
                    td { (or_none(round.peak_memory_bytes.map(units::bytes))) }
                }
            }
        } }
    }
}
