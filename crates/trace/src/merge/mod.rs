//! Merges the traces of a job's ranks, and finds the critical path and the stragglers.

mod clocks;
mod matching;
mod output;
mod own;
mod path;
mod pytorch;
mod reading;
mod stragglers;
mod timeline;

use std::collections::BTreeMap;
use std::path::Path;

use fathomer_results::{PathPart, RankTimeline, Timelines};

use crate::TraceError;
use matching::Matched;
use path::Leg;
use reading::Recording;
use timeline::Span;

const MAX_PARTS: usize = 12;

/// Takes one trace a rank, and writes their merged trace to `out`, with gzip if its name ends in `.gz`.
pub fn merge(paths: &[&Path], out: Option<&Path>) -> Result<Timelines, TraceError> {
    if paths.len() < 2 {
        return Err(TraceError {
            path: paths.first().copied().unwrap_or(Path::new("no trace")).to_owned(),
            cause: "there is nothing to merge it with; give one trace for each rank".to_owned(),
        });
    }
    out.map_or(Ok(()), |out| output::check(out, paths))?;
    let mut warnings = Vec::new();
    let mut ranks = reading::read_all(paths, &mut warnings)?;
    let matched = matching::find(&mut ranks, &mut warnings)?;
    let alignment = clocks::align(&mut ranks, &matched.meetings, &mut warnings)?;
    let windows = windows(&ranks, &matched);
    let legs: Vec<_> =
        windows.iter().flat_map(|window| path::walk(&ranks, &matched.meetings, window)).collect();
    let length = legs.iter().map(|leg| leg.span.length()).sum::<i64>();
    if length == 0 {
        return Err(ranks[0].error("its steps take no time; record it again"));
    }
    let verdict = stragglers::judge(&ranks, &matched, length, &mut warnings);
    if let Some(out) = out {
        output::write(out, &ranks, &alignment.clocks, &legs)?;
    }

    let ms_a_step = |nanoseconds: i64| nanoseconds as f64 / 1e6 / matched.steps.len().max(1) as f64;
    let share = |of: Option<usize>| {
        let own = legs.iter().filter(|leg| leg.work.map(|(place, _)| place) == of);
        own.map(|leg| leg.span.length()).sum::<i64>() as f64 / length as f64
    };
    let summary = |(place, rank): (usize, &Recording)| {
        let whole: i64 = windows.iter().map(|window| window[place].length()).sum();
        let waiting: i64 = windows.iter().map(|window| rank.timeline.waiting(window[place])).sum();
        RankTimeline {
            rank: rank.number,
            file: rank.file(),
            clock_offset_ms: alignment.offsets_ms[place],
            computing_ms: ms_a_step(whole - waiting),
            waiting_ms: ms_a_step(waiting),
            critical_share: share(Some(place)),
            last_share: verdict.last_shares[place],
            lateness_ms: ms_a_step(verdict.lateness[place]),
        }
    };
    let part = |((place, name), nanoseconds): ((usize, &str), i64)| PathPart {
        rank: ranks[place].number,
        operation: name.to_owned(),
        ms: ms_a_step(nanoseconds),
    };
    Ok(Timelines {
        steps: matched.steps.len() as u64,
        step_ms: ms_a_step(length),
        ranks: ranks.iter().enumerate().map(summary).collect(),
        stragglers: verdict.stragglers.iter().map(|&place| ranks[place].number).collect(),
        communication_share: share(None),
        critical_path: heaviest(&legs).into_iter().map(part).collect(),
        alignment_spread_ms: alignment.spread as f64 / 1e6,
        warnings,
    })
}

/// The unbroken times that count, each with a span for every rank.
fn windows(ranks: &[Recording], matched: &Matched) -> Vec<Vec<Span>> {
    if matched.steps.is_empty() {
        let spans = || ranks.iter().map(|rank| rank.timeline.matched_extent());
        let start = spans().map(|span| span.start).max().unwrap_or(0);
        let end = spans().map(|span| span.end).min().unwrap_or(0).max(start);
        return vec![vec![Span { start, end }; ranks.len()]];
    }
    // Fathomer's ranks begin each step together, so no step waits for the one before it.
    let runs = matched.steps.chunk_by(|a, b| !ranks[0].is_ours && b - a == 1);
    let window = |run: &[u64]| {
        let span = |rank: &Recording| Span {
            start: rank.timeline.steps[&run[0]].start,
            end: rank.timeline.steps[&run[run.len() - 1]].end,
        };
        ranks.iter().map(span).collect()
    };
    runs.map(window).collect()
}

fn heaviest<'a>(legs: &[Leg<'a>]) -> Vec<((usize, &'a str), i64)> {
    let mut totals = BTreeMap::new();
    for (work, span) in legs.iter().filter_map(|leg| Some((leg.work?, leg.span))) {
        *totals.entry(work).or_insert(0) += span.length();
    }
    let mut parts = Vec::from_iter(totals);
    parts.sort_by_key(|(_, nanoseconds)| -nanoseconds);
    parts.truncate(MAX_PARTS);
    parts
}

fn median(values: impl IntoIterator<Item = i64>) -> Option<i64> {
    let mut values = Vec::from_iter(values);
    values.sort_unstable();
    Some(values.get(values.len() / 2)?.midpoint(values[(values.len() - 1) / 2]))
}
