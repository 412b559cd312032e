//! Which records may be compared, and what they say.

use std::collections::HashMap;

use fathomer_results::{Record, Task};
use serde::Serialize;

use crate::{Speedup, speedup};

/// One contender against the first of its lineup.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Comparison<'a> {
    #[serde(flatten)]
    pub task: &'a Task,
    pub baseline: &'a str,
    pub backend: &'a str,
    #[serde(flatten)]
    pub speedup: Speedup,
    /// The ids of the two records, which tell apart a contender named twice.
    pub baseline_record: &'a str,
    pub record: &'a str,
}

/// Groups the records that were measured together, each group in the order of `--on`.
///
/// Groups keep the order of their first records. A record with no lineup is a group of one.
pub fn lineups<'a>(records: impl IntoIterator<Item = &'a Record>) -> Vec<Vec<&'a Record>> {
    let mut groups: Vec<Vec<&Record>> = Vec::new();
    let mut index_by_id = HashMap::new();
    for record in records {
        let id = record.lineup.as_ref().map_or(&record.id, |lineup| &lineup.id);
        let index = *index_by_id.entry(id).or_insert(groups.len());
        if index == groups.len() {
            groups.push(Vec::new());
        }
        groups[index].push(record);
    }
    for group in &mut groups {
        group.sort_by_key(|record| position(record));
    }
    groups
}

/// Compares every `ok` record with the first of its lineup, where that is present and `ok` too.
pub fn comparisons<'a>(records: impl IntoIterator<Item = &'a Record>) -> Vec<Comparison<'a>> {
    let mut found = Vec::new();
    for group in lineups(records) {
        if let [baseline, others @ ..] = &group[..]
            && position(baseline) == Some(0)
        {
            found.extend(others.iter().filter_map(|record| compare(baseline, record)));
        }
    }
    found
}

fn position(record: &Record) -> Option<usize> {
    record.lineup.as_ref().map(|lineup| lineup.position)
}

fn compare<'a>(baseline: &'a Record, record: &'a Record) -> Option<Comparison<'a>> {
    if baseline.task != record.task {
        return None;
    }
    let of_steps = || speedup(baseline.ranked_timing()?, record.ranked_timing()?);
    Some(Comparison {
        task: &record.task,
        baseline: &baseline.backend,
        backend: &record.backend,
        speedup: of_steps().or_else(|| crate::loading::speedup(baseline, record))?,
        baseline_record: &baseline.id,
        record: &record.id,
    })
}
