//! The timeline of one of PyTorch's ranks: the host's with gloo, and the device's with NCCL.
//!
//! PyTorch marks no waits, so they are found where a rank is idle until a collective ends.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use super::reading::Mark;
use super::timeline::{Exchange, Pattern, Series, Span, Timeline, Wait, innermost, step_finder};
use crate::events::{Event, Kind, Label, Raw};
use crate::nesting::BETWEEN;

const CALL: &str = "c10d::";
const GLOO: &str = "gloo:";
const DEVICE_IDLE: &str = "device idle";

pub fn is_mark(raw: &Raw<'_>) -> bool {
    raw.name.starts_with(CALL) || raw.name.starts_with(GLOO) || is_nccl_kernel(&raw.name)
}

fn is_nccl_kernel(name: &str) -> bool {
    name.starts_with("ncclDevKernel") || name.starts_with("ncclKernel")
}

pub fn timeline(
    threads: Vec<Vec<Event>>,
    labels: &[Label],
    marks: &[Mark],
    steps: BTreeMap<u64, Span>,
) -> Result<Timeline, String> {
    let has = |test: fn(&str) -> bool| labels.iter().any(|label| test(&label.name));
    let mut timeline = Timeline { steps, ..Timeline::default() };
    let busy = if has(is_nccl_kernel) {
        follow_device(&mut timeline, &threads, labels, marks)
    } else if has(|name| name.starts_with("nccl:")) {
        return Err("it has NCCL's calls but not its kernels, which alone show when a collective \
            ran; record it with the CUDA activity on"
            .to_owned());
    } else {
        follow_host(&mut timeline, &threads, labels, marks)
    };
    if !timeline.exchanges.iter().any(|it| it.series.pattern == Pattern::Mutual) {
        return Err(
            "it holds no all-reduce or like collective of gloo or NCCL, so its clock cannot \
            be aligned; record whole training steps on every rank"
                .to_owned(),
        );
    }
    timeline.waits = waits(&busy, &timeline.exchanges);
    drop_unfinished_step(&mut timeline);
    Ok(timeline)
}

/// `all_reduce`, `allreduce_` and `AllReduce` are one.
fn plain(name: &str) -> String {
    name.to_lowercase().chars().filter(char::is_ascii_alphanumeric).collect()
}

/// `None` for a send or a receive.
fn series(name: String, group: &str) -> Option<Series> {
    let pattern = match &*name {
        "broadcast" | "reduce" | "gather" | "scatter" => Pattern::Rooted,
        _ if name.contains("send") || name.contains("recv") => return None,
        _ => Pattern::Mutual,
    };
    Some(Series { group: group.to_owned(), name, pattern })
}

/// Gives the times at which the rank was surely not waiting.
fn follow_host(
    timeline: &mut Timeline,
    threads: &[Vec<Event>],
    labels: &[Label],
    marks: &[Mark],
) -> Vec<Span> {
    let label = |number: u32| &labels[number as usize];
    let (mut by_name, mut callers, mut helpers) =
        (BTreeMap::<_, [Vec<Span>; 2]>::new(), BTreeSet::new(), BTreeSet::new());
    for Mark { event, thread, .. } in marks {
        if let Some(name) = label(event.label).name.strip_prefix(CALL) {
            by_name.entry(plain(name)).or_default()[0].push(Span::of(*event));
            callers.insert(*thread);
        } else if let Some(name) = label(event.label).name.strip_prefix(GLOO) {
            by_name.entry(plain(name)).or_default()[1].push(Span::of(*event));
            helpers.insert(*thread);
        }
    }
    let (step_at, mut returns) = (step_finder(&timeline.steps), BTreeSet::new());
    for (name, [calls, runs]) in by_name {
        returns.extend(calls.iter().map(|call| call.end));
        let Some(series) = series(name, "") else {
            timeline.has_unknown_peers = true;
            continue;
        };
        // A run may queue for one of gloo's threads, so the call tells better when the rank arrived.
        let are_paired = calls.len() == runs.len()
            && calls.iter().zip(&runs).all(|(call, run)| call.start <= run.start);
        for (first, run) in if are_paired { &calls } else { &runs }.iter().zip(&runs) {
            timeline.exchanges.push(Exchange {
                series: series.clone(),
                issued: first.start,
                step: step_at(first.start),
                arrival: Some(first.start),
                end: run.end,
                meeting: None,
            });
        }
    }
    timeline.exchanges.sort_by_key(|exchange| exchange.issued);

    let is_program = |thread: &usize| callers.contains(thread) || !helpers.contains(thread);
    let events = (0..threads.len()).filter(is_program).flat_map(|thread| &threads[thread]);
    let is_work = |event: &&Event| {
        let Label { kind, name, .. } = label(event.label);
        matches!(kind, Kind::Operation | Kind::Annotation | Kind::Runtime)
            && !name.starts_with(GLOO)
    };
    let events = Vec::from_iter(events.filter(is_work).copied());
    for event in &events {
        returns.remove(&event.start);
    }
    timeline.activity = innermost(events);
    timeline.idle_name = BETWEEN;
    // An operation that calls a collective itself waits from the call's return until its next event.
    let is_busy = |(span, number): &&(Span, u32)| {
        let Label { kind, name, .. } = label(*number);
        *kind != Kind::Annotation
            && !name.ends_with("wait_tensor")
            && !returns.contains(&span.start)
    };
    timeline.activity.iter().filter(is_busy).map(|(span, _)| *span).collect()
}

/// Gives the times at which the device was computing.
fn follow_device(
    timeline: &mut Timeline,
    threads: &[Vec<Event>],
    labels: &[Label],
    marks: &[Mark],
) -> Vec<Span> {
    let label = |event: &Event| &labels[event.label as usize];
    let of_kind = |kind| threads.iter().flatten().filter(move |event| label(event).kind == kind);
    let launches: HashMap<_, _> =
        of_kind(Kind::Runtime).filter(|it| it.link > 0).map(|it| (it.link, it.start)).collect();
    let launch = |kernel: &Event| launches.get(&kernel.link).copied().unwrap_or(kernel.start);
    let kernels = Vec::from_iter(
        of_kind(Kind::Device).filter(|kernel| !is_nccl_kernel(&label(kernel).name)).copied(),
    );
    // For each launch, when all that was launched up to it had finished.
    let mut finished = Vec::from_iter(kernels.iter().map(|kernel| (launch(kernel), kernel.end)));
    finished.sort_unstable();
    for place in 1..finished.len() {
        finished[place].1 = finished[place].1.max(finished[place - 1].1);
    }

    let (step_at, mut stream_ends) = (step_finder(&timeline.steps), BTreeMap::new());
    for mark in marks.iter().filter(|mark| is_nccl_kernel(&label(&mark.event).name)) {
        let (event, issued) = (mark.event, launch(&mark.event));
        let own_name = plain(label(&event).name.split(['_', '(']).nth(1).unwrap_or_default());
        // An all-to-all runs as sends and receives.
        let name = mark.collective.as_deref().map(plain);
        let name = name.filter(|name| own_name != "sendrecv" || name.starts_with("all"));
        let queued_until = stream_ends.insert(mark.thread, event.end);
        let Some(series) = series(name.unwrap_or(own_name), &mark.group) else {
            timeline.has_unknown_peers = true;
            continue;
        };
        // Behind another collective a kernel starts at once on all ranks, whichever was ready last.
        let before = &finished[..finished.partition_point(|&(launch, _)| launch <= issued)];
        let ready = before.last().map_or(issued, |&(_, end)| end.max(issued)).min(event.start);
        let arrival = if queued_until > Some(ready) { ready } else { event.start };
        timeline.exchanges.push(Exchange {
            series,
            issued,
            step: step_at(issued),
            arrival: Some(arrival),
            end: event.end,
            meeting: None,
        });
    }
    timeline.exchanges.sort_by_key(|exchange| exchange.issued);

    // The host runs ahead, so a step lasts until the device has done what it launched.
    for kernel in of_kind(Kind::Device) {
        if let Some(step) = step_at(launch(kernel)).and_then(|it| timeline.steps.get_mut(&it)) {
            step.end = step.end.max(kernel.end);
        }
    }
    let mut free = i64::MIN;
    for step in timeline.steps.values_mut() {
        *step = step.within(Span { start: free, end: i64::MAX });
        free = step.end;
    }
    timeline.activity = innermost(kernels);
    timeline.idle_name = DEVICE_IDLE;
    timeline.activity.iter().map(|(span, _)| *span).collect()
}

fn waits(busy: &[Span], exchanges: &[Exchange]) -> Vec<Wait> {
    let mut by_end = Vec::from_iter(exchanges.iter().enumerate());
    by_end.sort_by_key(|(_, exchange)| exchange.end);
    let (mut ending, mut waits) = (by_end.into_iter().peekable(), Vec::new());
    let starts = [i64::MIN].into_iter().chain(busy.iter().map(|span| span.end));
    let ends = busy.iter().map(|span| span.start).chain([i64::MAX]);
    for (mut idle_since, resumed) in starts.zip(ends) {
        while let Some(&(exchange, it)) = ending.peek() {
            let start = it.arrival.unwrap_or(it.issued).max(idle_since);
            let span = Span { start, end: it.end.min(resumed) };
            // The waiting thread can wake a little before gloo's records the end.
            if span.length() > it.end - span.end {
                waits.push(Wait { span, exchange });
                idle_since = span.end;
            }
            if it.end > resumed {
                break;
            }
            ending.next();
        }
    }
    waits
}

/// A loop that ends while the profiler is recording leaves a last step with nothing in it.
fn drop_unfinished_step(timeline: &mut Timeline) {
    let Some((&last, span)) = timeline.steps.last_key_value() else { return };
    let usual = super::median(timeline.steps.values().rev().skip(1).map(|step| step.length()));
    let is_short = usual.is_some_and(|usual| span.length() < usual / 2);
    if is_short && timeline.exchanges.iter().all(|exchange| exchange.step != Some(last)) {
        timeline.steps.remove(&last);
    }
}
