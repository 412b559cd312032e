//! The critical path: back from the end, through each wait to the rank that was waited for.

use super::matching::Meeting;
use super::reading::Recording;
use super::timeline::{Pattern, Span, Timeline};

/// How far back a run of waits for one group is followed.
const MAX_RUN: usize = 1024;

pub struct Leg<'a> {
    pub span: Span,
    /// A rank's place and its operation, or `None` for communication.
    pub work: Option<(usize, &'a str)>,
}

/// Takes a span for each rank. The legs are in order, and leave no gap.
pub fn walk<'a>(ranks: &'a [Recording], meetings: &[Meeting], window: &[Span]) -> Vec<Leg<'a>> {
    let mut place = (0..ranks.len()).max_by_key(|&place| window[place].end).unwrap_or(0);
    let (mut now, mut legs) = (window[place].end, Vec::new());
    // No wait is passed twice, so the walk ends even if the clocks' error makes a circle.
    let mut unpassed = Vec::from_iter(ranks.iter().map(|rank| rank.timeline.waits.len()));
    while now > window[place].start {
        let (timeline, left) = (&ranks[place].timeline, Span { end: now, ..window[place] });
        let begun = timeline.waits[..unpassed[place]].partition_point(|it| it.span.start < now);
        let Some(wait) = timeline.waits[..begun].last().filter(|it| it.span.end > left.start)
        else {
            push_work(&mut legs, ranks, place, left);
            break;
        };
        unpassed[place] = begun - 1;
        let span = wait.span.within(left);
        push_work(&mut legs, ranks, place, Span { start: span.end, end: now });
        let awaited = timeline.exchanges[wait.exchange]
            .meeting
            .and_then(|meeting| last_arrival(ranks, &meetings[meeting], span.end))
            .filter(|&(start, _)| is_held(timeline, begun, Span { start, end: span.end }));
        (now, place) = match awaited {
            Some((arrival, other)) => (arrival.max(window[other].start).min(span.end), other),
            None => (span.start, place),
        };
        legs.push(Leg { span: Span { start: now, end: span.end }, work: None });
    }
    legs.retain(|leg| leg.span.length() > 0);
    legs.reverse();
    legs
}

fn last_arrival(ranks: &[Recording], meeting: &Meeting, end: i64) -> Option<(i64, usize)> {
    // A broadcast need not wait for a rank that only receives.
    let matters = |arrival| meeting.series.pattern != Pattern::Rooted || arrival <= end;
    let (arrival, place) = meeting.arrivals(ranks).filter(|it| matters(it.0)).max()?;
    Some((arrival.min(end), place))
}

/// Whether a rank waited for most of the time in transit, in the last of its first `count` waits or
/// in those for the same group just before. If not, the transit was hidden behind its own work.
fn is_held(timeline: &Timeline, count: usize, transit: Span) -> bool {
    let group = |wait: usize| &timeline.exchanges[timeline.waits[wait].exchange].series.group;
    let run = (0..count).rev().take(MAX_RUN).take_while(|&wait| group(wait) == group(count - 1));
    let spans = run.map(|wait| timeline.waits[wait].span).take_while(|it| it.end > transit.start);
    2 * spans.map(|span| span.within(transit).length()).sum::<i64>() >= transit.length()
}

/// The latest first.
fn push_work<'a>(legs: &mut Vec<Leg<'a>>, ranks: &'a [Recording], place: usize, during: Span) {
    let Recording { timeline, labels, .. } = &ranks[place];
    let mut now = during.end;
    let mut back_to = |start: i64, name: &'a str| {
        let span = Span { start: start.clamp(during.start, now), end: now };
        if span.length() > 0 {
            legs.push(Leg { span, work: Some((place, name)) });
        }
        now = span.start;
    };
    let begun = timeline.activity.partition_point(|(span, _)| span.start < during.end);
    let earlier = timeline.activity[..begun].iter().rev();
    for (span, label) in earlier.take_while(|(span, _)| span.end > during.start) {
        back_to(span.end, timeline.idle_name);
        back_to(span.start, &labels[*label as usize].name);
    }
    back_to(during.start, timeline.idle_name);
}
