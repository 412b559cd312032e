//! Finds which of the ranks' exchanges are one and the same.

use std::collections::{BTreeMap, BTreeSet};

use super::median;
use super::reading::Recording;
use super::timeline::{Exchange, Pattern, Series};
use crate::TraceError;

/// How many collectives one rank may have recorded before another began to.
const MAX_HEAD_START: usize = 4096;
/// How many collectives are compared to find that number.
const MAX_COMPARED: usize = 512;

/// A collective or a transfer.
pub struct Meeting {
    pub series: Series,
    pub step: Option<u64>,
    /// Each is a rank's place, and the place of the exchange in its timeline. In order of rank.
    pub members: Vec<(usize, usize)>,
}

impl Meeting {
    pub fn exchanges<'a>(
        &'a self,
        ranks: &'a [Recording],
    ) -> impl Iterator<Item = (usize, &'a Exchange)> {
        self.members.iter().map(|&(place, it)| (place, &ranks[place].timeline.exchanges[it]))
    }

    /// Each with its rank's place.
    pub fn arrivals<'a>(&'a self, ranks: &'a [Recording]) -> impl Iterator<Item = (i64, usize)> {
        self.exchanges(ranks).filter_map(|(place, exchange)| Some((exchange.arrival?, place)))
    }
}

pub struct Matched {
    /// Those in which everything matches. Empty if none are marked.
    pub steps: Vec<u64>,
    pub meetings: Vec<Meeting>,
}

/// For each rank of a group, its exchanges of one series in order.
type Lists = BTreeMap<usize, Vec<usize>>;

pub fn find(ranks: &mut [Recording], warnings: &mut Vec<String>) -> Result<Matched, TraceError> {
    let unmarked = ranks.iter().find(|rank| rank.timeline.steps.is_empty());
    let matched = match unmarked {
        None => by_step(ranks, warnings)?,
        Some(unmarked) => {
            if ranks.iter().any(|rank| !rank.timeline.steps.is_empty()) {
                let file = unmarked.file();
                warnings.push(format!("{file} marks no steps, so times are totals for all ranks"));
            }
            by_order(ranks, warnings)
        }
    };
    for (number, meeting) in matched.meetings.iter().enumerate() {
        for &(place, exchange) in &meeting.members {
            ranks[place].timeline.exchanges[exchange].meeting = Some(number);
        }
    }
    Ok(matched)
}

fn lists(ranks: &[Recording], has_steps: bool) -> BTreeMap<(Option<u64>, &Series), Lists> {
    let mut groups = BTreeMap::from([("", BTreeSet::from_iter(0..ranks.len()))]);
    let mut all = BTreeMap::<_, Lists>::new();
    for (place, rank) in ranks.iter().enumerate() {
        for (number, exchange) in rank.timeline.exchanges.iter().enumerate() {
            groups.entry(&exchange.series.group).or_default().insert(place);
            let key = (exchange.step.filter(|_| has_steps), &exchange.series);
            all.entry(key).or_default().entry(place).or_default().push(number);
        }
    }
    for ((_, series), lists) in &mut all {
        for &place in &groups[&*series.group] {
            lists.entry(place).or_default();
        }
    }
    all
}

fn meetings(series: &Series, step: Option<u64>, lists: &Lists) -> impl Iterator<Item = Meeting> {
    (0..lists.values().map(Vec::len).min().unwrap_or(0)).map(move |nth| Meeting {
        series: series.clone(),
        step,
        members: lists.iter().map(|(&place, list)| (place, list[nth])).collect(),
    })
}

/// A step in which the counts differ is left out, as nothing says which exchange is the odd one.
fn by_step(ranks: &[Recording], warnings: &mut Vec<String>) -> Result<Matched, TraceError> {
    let mut steps = BTreeSet::from_iter(ranks[0].timeline.steps.keys().copied());
    for rank in ranks {
        steps.retain(|step| rank.timeline.steps.contains_key(step));
        if steps.is_empty() {
            return Err(rank.error(
                "it has none of the steps that the ranks before it share; record the same steps \
                on every rank",
            ));
        }
    }
    if let Some(longer) = ranks.iter().find(|rank| rank.timeline.steps.len() > steps.len()) {
        warnings.push(format!(
            "{} has {} steps, and only the {} that every rank has count",
            longer.file(),
            longer.timeline.steps.len(),
            steps.len()
        ));
    }
    let (all, shared, mut first_fault) = (lists(ranks, true), steps.len(), None);
    for (&(step, series), lists) in &all {
        let counts = || lists.iter().map(|(&place, list)| (list.len(), place));
        let (Some((fewest, place)), Some((most, _))) = (counts().min(), counts().max()) else {
            continue;
        };
        let lacks_peer = series.pattern == Pattern::Transfer && lists.len() != 2;
        if let Some(step) = step.filter(|step| (fewest < most || lacks_peer) && steps.remove(step))
        {
            let name = &series.name;
            let fault = match lacks_peer {
                true => format!("in step {step} its {name} has no other end"),
                false => {
                    format!("in step {step} it has {fewest} of `{name}`, and another rank {most}")
                }
            };
            first_fault.get_or_insert((&ranks[place], fault));
        }
    }
    match first_fault {
        Some((rank, fault)) if steps.is_empty() => {
            return Err(rank.error(format!(
                "no step's collectives match those of the other ranks ({fault}); give whole traces \
                of one run, in order of rank"
            )));
        }
        Some((rank, fault)) => warnings.push(format!(
            "steps whose collectives do not match were left out: {} ({}: {fault})",
            shared - steps.len(),
            rank.file()
        )),
        None => {}
    }
    let counted = all.iter().filter(|((step, _), _)| step.is_some_and(|it| steps.contains(&it)));
    let meetings = counted.flat_map(|(&(step, series), lists)| meetings(series, step, lists));
    Ok(Matched { meetings: meetings.collect(), steps: Vec::from_iter(steps) })
}

/// A rank that recorded more collectives began earlier, ended later, or both.
fn by_order(ranks: &[Recording], warnings: &mut Vec<String>) -> Matched {
    let (mut found, mut first_short) = (Vec::new(), None);
    for ((_, series), mut lists) in lists(ranks, false) {
        let ends = |place: usize, list: &[usize]| {
            Vec::from_iter(list.iter().map(|&it| ranks[place].timeline.exchanges[it].end))
        };
        let Some((&shortest, list)) = lists.iter().min_by_key(|(_, list)| list.len()) else {
            continue;
        };
        let pattern = ends(shortest, list);
        for (&place, list) in lists.iter_mut().filter(|(_, list)| list.len() > pattern.len()) {
            first_short.get_or_insert((shortest, &series.name, pattern.len(), list.len()));
            list.drain(..head_start(&ends(place, list), &pattern));
        }
        found.extend(meetings(series, None, &lists));
    }
    if let Some((place, name, fewest, more)) = first_short {
        warnings.push(format!(
            "{} has {fewest} of `{name}`, and another rank {more}; only those that match count",
            ranks[place].file()
        ));
    }
    Matched { steps: Vec::new(), meetings: found }
}

/// Where in `longer` the rhythm of `shorter` fits best.
fn head_start(longer: &[i64], shorter: &[i64]) -> usize {
    let misfit = |&skipped: &usize| {
        let gaps = || longer[skipped..].iter().zip(shorter).take(MAX_COMPARED).map(|(a, b)| a - b);
        let usual = median(gaps()).unwrap_or(0);
        gaps().map(|gap| (gap - usual).abs()).sum::<i64>()
    };
    (0..=(longer.len() - shorter.len()).min(MAX_HEAD_START)).min_by_key(misfit).unwrap_or(0)
}
