//! The timeline of one of Fathomer's ranks, which marks its own waits.

use std::collections::BTreeMap;

use super::reading::Mark;
use super::timeline::{Exchange, Pattern, Series, Span, Timeline, Wait, innermost, step_finder};
use crate::events::{Event, Kind, Label, Raw};
use crate::nesting::BETWEEN;

const MARKS: [&str; 5] =
    ["all_reduce_start", "all_reduce_wait", "send", "receive_wait", "barrier_wait"];

pub fn is_mark(raw: &Raw<'_>) -> bool {
    raw.cat == "operation" && MARKS.contains(&&*raw.name)
}

pub fn timeline(
    threads: Vec<Vec<Event>>,
    labels: &[Label],
    marks: &[Mark],
    steps: BTreeMap<u64, Span>,
    rank: usize,
) -> Result<Timeline, String> {
    if steps.is_empty() {
        return Err("it marks no step, so its clock cannot be aligned; write an event of the \
            category `step` around each"
            .to_owned());
    }
    let step_at = step_finder(&steps);
    let (mut exchanges, mut waits) = (Vec::<Exchange>::new(), Vec::<Wait>::new());
    let mut started = BTreeMap::<_, usize>::new();
    for mark in marks {
        let (name, span) = (&*labels[mark.event.label as usize].name, Span::of(mark.event));
        let series = series(name, mark, rank).ok_or_else(|| {
            format!("a `{name}` lacks its `exchange` or `peer`; write them in its `args`")
        })?;
        let step = step_at(span.middle());
        let key = (step, series.clone());
        let exchange = started.remove(&key).unwrap_or_else(|| {
            let arrival = match name {
                "receive_wait" => None,
                "all_reduce_start" | "send" => Some(span.end),
                _ => Some(span.start),
            };
            let issued = span.start;
            exchanges.push(Exchange { series, issued, step, arrival, end: 0, meeting: None });
            exchanges.len() - 1
        });
        exchanges[exchange].end = span.end;
        if name == "all_reduce_start" {
            started.insert(key, exchange);
        } else if name != "send" {
            let free =
                Span { start: waits.last().map_or(i64::MIN, |it| it.span.end), end: i64::MAX };
            waits.push(Wait { span: span.within(free), exchange });
        }
    }
    let is_work = |event: &Event| labels[event.label as usize].kind == Kind::Operation;
    let activity = innermost(threads.into_iter().flatten().filter(is_work).collect());
    Ok(Timeline { steps, activity, waits, exchanges, idle_name: BETWEEN, has_unknown_peers: false })
}

fn series(name: &str, mark: &Mark, rank: usize) -> Option<Series> {
    let (group, pattern) = match name {
        "barrier_wait" => (String::new(), Pattern::Barrier),
        "send" => (format!("{rank} to {}", mark.peer?), Pattern::Transfer),
        "receive_wait" => (format!("{} to {rank}", mark.peer?), Pattern::Transfer),
        _ => (mark.group.clone(), Pattern::Mutual),
    };
    let name = match pattern {
        Pattern::Barrier => "barrier".to_owned(),
        Pattern::Transfer => format!("transfer {} from rank {group}", mark.exchange?),
        _ => format!("all-reduce {}", mark.exchange?),
    };
    Some(Series { group, name, pattern })
}
