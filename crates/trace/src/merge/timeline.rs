//! What one rank did and when, whoever recorded it. Times are in nanoseconds.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::events::Event;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Span {
    pub start: i64,
    pub end: i64,
}

impl Span {
    pub fn of(event: Event) -> Self {
        Self { start: event.start, end: event.end }
    }

    pub fn length(self) -> i64 {
        self.end - self.start
    }

    pub fn middle(self) -> i64 {
        self.start.midpoint(self.end)
    }

    pub fn within(self, bounds: Self) -> Self {
        let clamp = |time: i64| time.min(bounds.end).max(bounds.start);
        Self { start: clamp(self.start), end: clamp(self.end) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pattern {
    /// No rank can finish before all have arrived, as in an all-reduce.
    Mutual,
    /// Some can, as the root of a broadcast does.
    Rooted,
    /// The end of a pipeline's step, which its stages reach at different times by design.
    Barrier,
    Transfer,
}

/// The nth exchange of a series on one rank is the nth on the others, within a step.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Series {
    /// Empty for all ranks.
    pub group: String,
    pub name: String,
    pub pattern: Pattern,
}

/// One rank's part in a collective or a transfer.
pub struct Exchange {
    pub series: Series,
    /// When the program asked for it, which decides its order.
    pub issued: i64,
    pub step: Option<u64>,
    /// When the rank had done its part. A receiver has none to do.
    pub arrival: Option<i64>,
    pub end: i64,
    /// Its place in `Matched::meetings`.
    pub meeting: Option<usize>,
}

pub struct Wait {
    pub span: Span,
    pub exchange: usize,
}

#[derive(Default)]
pub struct Timeline {
    pub steps: BTreeMap<u64, Span>,
    /// The innermost event's label at each time. In order and apart, as the waits are.
    pub activity: Vec<(Span, u32)>,
    pub waits: Vec<Wait>,
    pub exchanges: Vec<Exchange>,
    /// The name of the time in no event.
    pub idle_name: &'static str,
    /// It sends or receives in a way that does not tell with whom.
    pub has_unknown_peers: bool,
}

impl Timeline {
    pub fn waiting(&self, during: Span) -> i64 {
        let later = &self.waits[self.waits.partition_point(|wait| wait.span.end <= during.start)..];
        let begun = later.iter().take_while(|wait| wait.span.start < during.end);
        begun.map(|wait| wait.span.within(during).length()).sum()
    }

    pub fn extent(&self) -> Span {
        let exchanges = self.exchanges.iter().map(|it| Span { start: it.issued, end: it.end });
        let spans = self.activity.iter().map(|(span, _)| *span).chain(exchanges);
        let hull = |a: Span, b: Span| Span { start: a.start.min(b.start), end: a.end.max(b.end) };
        spans.chain(self.steps.values().copied()).reduce(hull).unwrap_or_default()
    }

    /// Leaves out the exchanges at either end that the other ranks did not record.
    pub fn matched_extent(&self) -> Span {
        let is_alone = |exchange: &&Exchange| exchange.meeting.is_none();
        let Span { start, end } = self.extent();
        let early = self.exchanges.iter().take_while(is_alone).map(|it| it.end);
        let late = self.exchanges.iter().rev().take_while(is_alone).filter_map(|it| it.arrival);
        Span { start: early.fold(start, i64::max), end: late.fold(end, i64::min) }
    }

    /// Adds `shift` of its time to everything.
    pub fn shift(&mut self, shift: impl Fn(i64) -> i64) {
        let activity = self.activity.iter_mut().map(|(span, _)| span);
        let waits = self.waits.iter_mut().map(|wait| &mut wait.span);
        for span in activity.chain(waits).chain(self.steps.values_mut()) {
            let by = shift(span.middle());
            *span = Span { start: span.start + by, end: span.end + by };
        }
        for it in &mut self.exchanges {
            let by = shift(it.issued);
            (it.issued, it.arrival, it.end) =
                (it.issued + by, it.arrival.map(|arrival| arrival + by), it.end + by);
        }
    }
}

/// Finds the step that holds a time.
pub fn step_finder(steps: &BTreeMap<u64, Span>) -> impl Fn(i64) -> Option<u64> + use<> {
    let steps = Vec::from_iter(steps.clone());
    move |time| {
        let begun = &steps[..steps.partition_point(|(_, span)| span.start <= time)];
        begun.last().filter(|(_, span)| time <= span.end).map(|(number, _)| *number)
    }
}

/// Gives each time to the open event that began last, on whichever thread.
pub fn innermost(mut events: Vec<Event>) -> Vec<(Span, u32)> {
    events.sort_by_key(|event| (event.start, Reverse(event.end)));
    let (mut activity, mut open, mut now) = (Vec::new(), Vec::<Event>::new(), i64::MIN);
    for next in events.into_iter().map(Some).chain([None]) {
        let until = next.map_or(i64::MAX, |event| event.start);
        while let Some(&top) = open.last() {
            let end = top.end.min(until);
            if end > now {
                activity.push((Span { start: now, end }, top.label));
                now = end;
            }
            if top.end > until {
                break;
            }
            open.pop();
        }
        open.extend(next);
        now = until;
    }
    activity
}
