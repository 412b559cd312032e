//! Reads each rank's file, and puts the files in order of rank.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::timeline::{Span, Timeline};
use super::{median, own, pytorch};
use crate::events::{Event, Events, Kind, Label, Raw, nanoseconds, parsed};
use crate::{Producer, TraceError, scanner};

/// A week. What lies further from a trace's middle has a broken time, which could overflow the sums.
const MAX_DISTANCE: u64 = 7 * 24 * 3600 * 1_000_000_000;
/// The year 2001. Later times count from 1970 rather than from `baseTimeNanoseconds`.
const FIRST_ABSOLUTE_TIME: i64 = 1_000_000_000_000_000_000;
const MAX_MARKS: usize = 10_000_000;

pub struct Recording {
    pub path: PathBuf,
    pub number: usize,
    pub is_ours: bool,
    pub timeline: Timeline,
    pub labels: Vec<Label>,
    /// The file's time at the timeline's zero.
    pub origin: i64,
    /// Of all its events, on the timeline's own clock.
    pub earliest: i64,
    /// What the file's times count from.
    pub base: Option<i64>,
    job: Job,
    /// The first warning about the file, which may be why it does not match the others.
    damage: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Job {
    rank: Option<usize>,
    world_size: usize,
    pg_count: usize,
}

/// An event that may be part of an exchange, with the arguments that say of which.
pub struct Mark {
    pub event: Event,
    pub thread: usize,
    pub group: String,
    pub exchange: Option<u64>,
    pub peer: Option<usize>,
    pub collective: Option<String>,
}

impl Recording {
    pub fn file(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub fn error(&self, cause: impl Into<String>) -> TraceError {
        error(&self.path, cause.into(), self.damage.as_ref())
    }
}

fn error(path: &Path, cause: String, damage: Option<&String>) -> TraceError {
    let damage = damage.and_then(|damage| damage.split(';').next());
    let cause = cause + &damage.map_or(String::new(), |damage| format!(" ({damage})"));
    TraceError { path: path.to_owned(), cause }
}

pub fn read_all(paths: &[&Path], warnings: &mut Vec<String>) -> Result<Vec<Recording>, TraceError> {
    let (mut ranks, mut seen) = (Vec::new(), BTreeSet::new());
    for (place, &path) in paths.iter().enumerate() {
        if path.canonicalize().is_ok_and(|real| !seen.insert(real)) {
            return Err(error(
                path,
                "it is given twice; give one trace for each rank".to_owned(),
                None,
            ));
        }
        let mut damage = Vec::new();
        let rank =
            read(path, place, &mut damage).map_err(|cause| error(path, cause, damage.first()))?;
        warnings.extend(damage.iter().map(|damage| format!("{}: {damage}", rank.file())));
        ranks.push(rank);
    }
    if let Some(odd) = ranks.iter().find(|rank| rank.is_ours != ranks[0].is_ours) {
        let first = ranks[0].path.display();
        return Err(odd.error(format!(
            "it and {first} come from different profilers; give the traces of one run"
        )));
    }
    number(&mut ranks, warnings)?;
    // A file that is cut short may have lost its base, which ranks nearly always share.
    let known = ranks.iter().find_map(|rank| rank.base);
    for rank in ranks.iter_mut().filter(|rank| rank.origin < FIRST_ABSOLUTE_TIME) {
        rank.base = rank.base.or(known);
    }
    let hides_groups = |rank: &Recording| {
        rank.job.pg_count > 1 && rank.timeline.exchanges.iter().any(|it| it.series.group.is_empty())
    };
    if ranks.iter().any(hides_groups) {
        warnings.push(
            "the job has several process groups, and the traces do not say which a collective used; \
            each was taken to be of all ranks"
                .to_owned(),
        );
    }
    Ok(ranks)
}

fn number(ranks: &mut [Recording], warnings: &mut Vec<String>) -> Result<(), TraceError> {
    if let Some(nameless) = ranks.iter().find(|rank| rank.job.rank.is_none()) {
        if ranks.iter().any(|rank| rank.job.rank.is_some()) {
            warnings.push(format!(
                "{} does not say its rank, so all are numbered in the order given",
                nameless.file()
            ));
        }
        return Ok(());
    }
    for rank in ranks.iter_mut() {
        rank.number = rank.job.rank.unwrap_or(rank.number);
    }
    ranks.sort_by_key(|rank| rank.number);
    if let Some(pair) = ranks.windows(2).find(|pair| pair[0].number == pair[1].number) {
        let (number, other) = (pair[0].number, pair[0].path.display());
        return Err(pair[1].error(format!(
            "it is of rank {number}, and so is {other}; give one trace for each rank, all of one run"
        )));
    }
    let world = ranks.iter().map(|rank| rank.job.world_size).max().unwrap_or(0);
    if world > ranks.len() {
        warnings.push(format!(
            "only {} of the job's {world} ranks were given; a wait for a missing one counts as communication",
            ranks.len()
        ));
    }
    Ok(())
}

fn read(path: &Path, place: usize, warnings: &mut Vec<String>) -> Result<Recording, String> {
    let (mut events, mut marks, mut steps) = (Events::default(), Vec::new(), Vec::new());
    // Each is lower than the one before. The lowest of all may turn out to be broken.
    let mut lows = Vec::<i64>::new();
    let scanned = scanner::scan(scanner::open(path)?, &mut |raw, _| {
        let is_sound = events.add(&raw)?;
        let start = nanoseconds(raw.ts).filter(|_| raw.ph != "M" && lows.len() < MAX_MARKS);
        lows.extend(start.filter(|start| lows.last().is_none_or(|low| start < low)));
        let Some((event, thread)) = events.newest else { return Ok(is_sound) };
        if events.labels[event.label as usize].kind == Kind::Step {
            let number = raw.name.strip_prefix("ProfilerStep#").and_then(|it| it.parse().ok());
            steps.push((number, event));
        } else if own::is_mark(&raw) || pytorch::is_mark(&raw) {
            marks.push(Mark::new(&raw, event, thread));
        }
        match marks.len() + steps.len() > MAX_MARKS {
            true => Err(format!("it has more than {MAX_MARKS} collectives; record fewer steps")),
            false => Ok(is_sound),
        }
    })?;
    warnings.clone_from(&scanned.warnings);

    let Events { producer, labels, mut threads, .. } = events;
    let starts = threads.iter().flatten().map(|event| event.start);
    let Some(origin) = median(starts).filter(|_| producer != Producer::OnnxRuntime) else {
        return Err("it holds no operation of PyTorch or Fathomer; record each rank with the CPU \
            activity on, around at least one step"
            .to_owned());
    };
    let is_near = |time: i64| time.abs_diff(origin) < MAX_DISTANCE;
    let rebase = |event: &mut Event| {
        let is_kept = is_near(event.start) && is_near(event.end);
        if is_kept {
            (event.start, event.end) = (event.start - origin, event.end - origin);
        }
        is_kept
    };
    let count = |threads: &[Vec<Event>]| threads.iter().map(Vec::len).sum::<usize>();
    let before = count(&threads);
    threads.iter_mut().for_each(|events| events.retain_mut(rebase));
    marks.retain_mut(|mark| rebase(&mut mark.event));
    steps.retain_mut(|(_, event)| rebase(event));
    if let strays @ 1.. = before - count(&threads) {
        warnings.push(format!("events more than a week from the rest were dropped: {strays}"));
    }
    marks.sort_by_key(|mark| mark.event.start);

    let is_ours = producer == Producer::Fathomer;
    let steps = numbered(steps, is_ours)?;
    let timeline = match is_ours {
        true => own::timeline(threads, &labels, &marks, steps, place)?,
        false => pytorch::timeline(threads, &labels, &marks, steps)?,
    };
    let lows = lows.into_iter().filter(|&low| is_near(low)).map(|low| low - origin);
    Ok(Recording {
        path: path.to_owned(),
        number: place,
        is_ours,
        earliest: lows.fold(timeline.extent().start, i64::min),
        timeline,
        labels,
        origin,
        base: scanned.field("baseTimeNanoseconds"),
        job: scanned.field("distributedInfo").unwrap_or_default(),
        damage: warnings.first().cloned(),
    })
}

fn numbered(
    mut marked: Vec<(Option<u64>, Event)>,
    is_ours: bool,
) -> Result<BTreeMap<u64, Span>, String> {
    marked.sort_by_key(|(_, event)| event.start);
    let mut steps = BTreeMap::<u64, Span>::new();
    for (place, (number, event)) in marked.into_iter().enumerate() {
        let number = number.filter(|_| !is_ours).unwrap_or(place as u64);
        let mut span = Span::of(event);
        if let Some((&last, before)) = steps.last_key_value() {
            if number <= last || span.middle() < before.end {
                return Err("its steps overlap or repeat, as those of a merged trace do; give \
                    each rank's own trace"
                    .to_owned());
            }
            // Rounding can make neighbours overlap a little.
            span.start = span.start.max(before.end);
        }
        steps.insert(number, span);
    }
    Ok(steps)
}

impl Mark {
    fn new(raw: &Raw<'_>, event: Event, thread: usize) -> Self {
        let it = raw.args.unwrap_or_default();
        let group = [it.group, it.group_name, it.group_ranks].into_iter().flatten();
        Self {
            event,
            thread,
            group: group.map(|value| value.get()).collect(),
            exchange: parsed(it.exchange),
            peer: parsed(it.peer),
            collective: parsed(it.collective),
        }
    }
}
