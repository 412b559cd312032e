//! Puts the ranks on one clock, by what must happen together.

use std::collections::BTreeMap;

use super::matching::Meeting;
use super::median;
use super::reading::Recording;
use super::timeline::{Exchange, Pattern};
use crate::TraceError;

/// How long before its last rank arrives a collective may seem to end, and the share of collectives that
/// may be worse. Past the first limit there is a warning, and past the second no answer.
const DOUBTFUL: (i64, f64) = (200_000, 0.05);
const MISMATCHED: (i64, f64) = (2_000_000, 0.25);

/// From each of a rank's own times on, what to add to reach the merged trace's. Not empty.
pub struct Clock(Vec<(i64, i64)>);

impl Clock {
    pub fn shift(&self, time: i64) -> i64 {
        self.0[self.0.partition_point(|&(from, _)| from <= time).saturating_sub(1)].1
    }
}

pub struct Alignment {
    pub clocks: Vec<Clock>,
    pub offsets_ms: Vec<f64>,
    /// The median, over the collectives, of the time from the first rank's end to the last's.
    pub spread: i64,
}

/// Moves every timeline to a clock on which the earliest event is at zero.
pub fn align(
    ranks: &mut [Recording],
    meetings: &[Meeting],
    warnings: &mut Vec<String>,
) -> Result<Alignment, TraceError> {
    let is_mutual = |meeting: &&Meeting| {
        matches!(meeting.series.pattern, Pattern::Mutual | Pattern::Barrier)
            && meeting.members.len() > 1
    };
    let mut mutual = Vec::from_iter(meetings.iter().filter(is_mutual));
    let mut clocks = match ranks[0].is_ours {
        true => by_steps(ranks),
        false => by_collectives(ranks, &mutual)?,
    };
    let firsts =
        ranks.iter().zip(&clocks).map(|(it, clock)| it.earliest + clock.shift(it.earliest));
    let zero = firsts.min().unwrap_or(0);
    let mut readings = Vec::new();
    for (rank, clock) in ranks.iter_mut().zip(&mut clocks) {
        clock.0.iter_mut().for_each(|(_, shift)| *shift -= zero);
        rank.timeline.shift(|time| clock.shift(time));
        // What its own clock read at the merged trace's zero.
        readings.push(rank.base.unwrap_or(0) as i128 + rank.origin as i128 - clock.0[0].1 as i128);
    }
    let offsets_ms = readings.iter().map(|reading| (reading - readings[0]) as f64 / 1e6).collect();

    check(ranks, &mutual, warnings)?;
    let ends = |meeting: &Meeting| {
        let ends = meeting.exchanges(ranks).map(|(_, exchange)| exchange.end);
        ends.fold((i64::MAX, i64::MIN), |(first, last), end| (first.min(end), last.max(end)))
    };
    if ranks[0].is_ours {
        // Our traces show when a wait ended, not the sum, and only a step's last wait ends together.
        mutual.sort_by_key(|meeting| ends(meeting).1);
        mutual =
            BTreeMap::from_iter(mutual.iter().map(|&it| (it.step, it))).into_values().collect();
    }
    let spread = median(mutual.iter().map(|&it| ends(it)).map(|(first, last)| last - first));
    Ok(Alignment { clocks, offsets_ms, spread: spread.unwrap_or(0) })
}

/// No collective ends before all have arrived, so those that seem to are wrongly matched or aligned.
fn check(
    ranks: &[Recording],
    mutual: &[&Meeting],
    warnings: &mut Vec<String>,
) -> Result<(), TraceError> {
    let is_ours = ranks[0].is_ours;
    let excess = |meeting: &&Meeting| {
        // One of our ranks may lose its core between handing over a bucket and noting the time.
        let soonest = |it: &Exchange| it.arrival.filter(|_| !is_ours).unwrap_or(it.issued);
        let (arrival, late) =
            meeting.exchanges(ranks).map(|(place, it)| (soonest(it), place)).max()?;
        let (end, early) = meeting.exchanges(ranks).map(|(place, it)| (it.end, place)).min()?;
        // The first rank's clock is the one that the others are held to.
        Some((arrival - end, late.max(early)))
    };
    let excesses = Vec::from_iter(mutual.iter().filter_map(excess));
    let fault = |(tolerance, share): (i64, f64)| {
        let count = excesses.iter().filter(|(excess, _)| *excess > tolerance).count();
        let all = excesses.len();
        (count as f64 > share * all as f64)
            .then(|| format!("{count} of {all} collectives end before their last rank arrives"))
    };
    if let Some((fault, (_, place))) =
        fault(MISMATCHED).filter(|_| !is_ours).zip(excesses.iter().max())
    {
        return Err(ranks[*place].error(format!(
            "no offset fits its clock to the others', as {fault}; give whole traces of the same steps of one run"
        )));
    }
    warnings.extend(fault(DOUBTFUL).map(|fault| {
        let cause = if is_ours {
            "the ranks did not begin their steps together"
        } else {
            "the clocks drift, or the traces are not of the same steps"
        };
        format!("{fault}, so the critical path and the stragglers are in doubt; {cause}")
    }));
    Ok(())
}

/// Each step begins when the longest of those before it has ended.
fn by_steps(ranks: &[Recording]) -> Vec<Clock> {
    let mut clocks = Vec::from_iter(ranks.iter().map(|_| Clock(Vec::new())));
    let count = ranks.iter().map(|rank| rank.timeline.steps.len()).max().unwrap_or(0);
    let mut start = 0;
    for number in 0..count as u64 {
        let mut longest = 0;
        for (rank, clock) in ranks.iter().zip(&mut clocks) {
            let Some(step) = rank.timeline.steps.get(&number) else { continue };
            let next = rank.timeline.steps.get(&(number + 1)).map_or(step.end, |next| next.start);
            clock.0.push((step.start, start - step.start));
            longest = longest.max(next - step.start);
        }
        start += longest;
    }
    clocks
}

/// A rank that shares no collective with the first is aligned through others.
fn by_collectives(ranks: &[Recording], mutual: &[&Meeting]) -> Result<Vec<Clock>, TraceError> {
    let mut shifts = vec![None; ranks.len()];
    shifts[0] = Some(0);
    while let Some(unaligned) = shifts.iter().position(Option::is_none) {
        let mut pairs = vec![Vec::new(); ranks.len()];
        for meeting in mutual {
            let known = meeting.exchanges(ranks).find_map(|(place, it)| Some((it, shifts[place]?)));
            for (place, own) in meeting.exchanges(ranks).filter(|it| shifts[it.0].is_none()) {
                pairs[place].extend(known.map(|(other, shift)| (own, other, shift)));
            }
        }
        if pairs.iter().all(Vec::is_empty) {
            return Err(ranks[unaligned].error(format!(
                "none of its collectives matches one of {}, so its clock cannot be aligned; record \
                the same steps of one run on every rank",
                ranks[0].file()
            )));
        }
        for (shift, pairs) in shifts.iter_mut().zip(pairs) {
            *shift = shift.or_else(|| best_shift(&pairs));
        }
    }
    Ok(shifts.into_iter().flatten().map(|shift| Clock(vec![(0, shift)])).collect())
}

/// Takes a rank's exchanges, each with an aligned rank's and that one's shift.
fn best_shift(pairs: &[(&Exchange, &Exchange, i64)]) -> Option<i64> {
    let usual = median(pairs.iter().map(|(own, other, shift)| other.end + shift - own.end))?;
    // On a busy host one rank may always see the end late, but none sees it before the other arrives.
    let lows =
        pairs.iter().filter_map(|(own, other, shift)| Some(other.arrival? + shift - own.end));
    let highs =
        pairs.iter().filter_map(|(own, other, shift)| Some(other.end + shift - own.arrival?));
    let (low, high) = (lows.max()?, highs.min()?);
    Some(if low <= high { usual.clamp(low, high) } else { usual })
}
