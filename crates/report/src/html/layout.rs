//! What goes where on the page: by machine, then by series of repeated runs.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use fathomer_results::{Machine, Record, SourceFile};

use crate::contest::{Contest, distinctions, machine_outline};

/// Records shown with charts and full evidence. The rest get a table row each, so that a page of
/// ten thousand records still opens at once.
const DETAILED_RECORDS: usize = 300;
/// The number of `.c0`, `.c1`… classes in the style sheet.
const COLOURS: usize = 6;

pub struct Layout<'a> {
    /// The most recently used first.
    pub machines: Vec<MachineGroup<'a>>,
    /// Each distinct file of the detailed records, with the first record that holds it.
    pub sources: Vec<(&'a Record, &'a SourceFile)>,
    detailed: HashSet<&'a str>,
    colours: HashMap<&'a str, usize>,
    /// By record.
    anchors: HashMap<&'a str, String>,
}

pub struct MachineGroup<'a> {
    pub machine: &'a Machine,
    /// In the order of their tasks.
    pub series: Vec<Series<'a>>,
}

/// Runs of the same contenders on the same task, model and data.
pub struct Series<'a> {
    /// The newest first; never empty.
    pub runs: Vec<&'a Contest<'a>>,
    /// The title, with the conditions that tell it from its neighbours.
    pub name: String,
    pub anchor: String,
}

impl<'a> Series<'a> {
    pub fn latest(&self) -> &'a Contest<'a> {
        self.runs[0]
    }
}

pub fn newest_first<'a>(contest: &Contest<'a>) -> Reverse<(&'a str, &'a str)> {
    let record = contest.first().record;
    Reverse((&record.created, &record.id))
}

impl<'a> Layout<'a> {
    pub fn new(contests: &'a [Contest<'a>]) -> Self {
        let mut contests: Vec<&Contest> = contests.iter().collect();
        contests.sort_by_key(|contest| newest_first(contest));
        let machines = by_machine(&contests);

        // The latest run of every series comes before any earlier one.
        let series = machines.iter().flat_map(|group| &group.series);
        let mut runs: Vec<_> = series.flat_map(|series| series.runs.iter().enumerate()).collect();
        runs.sort_by_key(|&(age, contest)| (age > 0, newest_first(contest)));
        let runs: Vec<&Contest> = runs.into_iter().map(|(_, &contest)| contest).collect();

        let mut anchors = HashMap::new();
        for series in machines.iter().flat_map(|group| &group.series) {
            let entries = series.runs.iter().flat_map(|contest| &contest.entries);
            anchors.extend(entries.map(|entry| (entry.record.id.as_str(), series.anchor.clone())));
        }
        let mut layout = Self {
            anchors,
            machines,
            sources: Vec::new(),
            detailed: HashSet::new(),
            colours: HashMap::new(),
        };
        for entry in runs.iter().flat_map(|contest| &contest.entries).take(DETAILED_RECORDS) {
            layout.detailed.insert(&entry.record.id);
        }
        for contest in runs {
            if layout.is_detailed(contest) {
                contest.entries.iter().for_each(|entry| layout.add_detail(entry.record));
            }
        }
        layout
    }

    fn add_detail(&mut self, record: &'a Record) {
        let next = self.colours.len() % COLOURS;
        self.colours.entry(&record.backend).or_insert(next);
        for file in &record.source {
            if self.source_index(file).is_none() {
                self.sources.push((record, file));
            }
        }
    }

    pub fn is_detailed(&self, contest: &Contest) -> bool {
        self.detailed.contains(contest.first().record.id.as_str())
    }

    pub fn anchor_of(&self, record: &Record) -> Option<&String> {
        self.anchors.get(record.id.as_str())
    }

    pub fn source_index(&self, file: &SourceFile) -> Option<usize> {
        self.sources.iter().position(|(_, known)| *known == file)
    }

    /// A colour class for each entry: the backend's own, unless a rival already has it.
    pub fn colours(&self, contest: &Contest) -> Vec<String> {
        let mut taken = Vec::new();
        for entry in &contest.entries {
            let own = self.colours.get(entry.record.backend.as_str()).copied().unwrap_or(0);
            let free = (own..own + COLOURS).map(|c| c % COLOURS).find(|c| !taken.contains(c));
            taken.push(free.unwrap_or(taken.len() % COLOURS));
        }
        taken.iter().map(|colour| format!("c{colour}")).collect()
    }
}

/// Machines are told apart as far as the page shows: the memory that a system reports moves by a
/// few kibibytes from boot to boot.
fn by_machine<'a>(contests: &[&'a Contest<'a>]) -> Vec<MachineGroup<'a>> {
    let mut indices = HashMap::new();
    let mut groups: Vec<Vec<&Contest>> = Vec::new();
    for &contest in contests {
        let machine = &contest.first().record.machine;
        let index =
            *indices.entry((&machine.cpu, machine_outline(machine))).or_insert(groups.len());
        if index == groups.len() {
            groups.push(Vec::new());
        }
        groups[index].push(contest);
    }
    let group = |(index, contests): (usize, &Vec<&'a Contest<'a>>)| MachineGroup {
        machine: &contests[0].first().record.machine,
        series: by_series(contests, index),
    };
    groups.iter().enumerate().map(group).collect()
}

fn by_series<'a>(contests: &[&'a Contest<'a>], machine: usize) -> Vec<Series<'a>> {
    let mut series = BTreeMap::<_, Vec<&Contest>>::new();
    for &contest in contests {
        let record = contest.first().record;
        let backends: Vec<_> = contest.entries.iter().map(|entry| &entry.record.backend).collect();
        let model = record.model.as_ref().map(|model| (&model.hash, &model.weights_hash));
        let data =
            record.data.as_ref().map(|data| (data.generated, &data.dataset_hash, &data.test_hash));
        let goal = record.goal.as_ref().map(|goal| goal.target.map(f64::to_bits));
        let length =
            record.training.as_ref().map(|it| (it.planned_samples, it.rate_factor.to_bits()));

        let kind = (contest.experiment(), contest.subject());
        series
            .entry((contest.task(), kind, (goal, length), backends, model, data))
            .or_default()
            .push(contest);
    }
    let latest: Vec<&Contest> = series.values().map(|runs| runs[0]).collect();
    let named = series.into_values().zip(distinctions(&latest)).enumerate();
    named
        .map(|(index, (runs, distinction))| Series {
            name: [vec![runs[0].title()], distinction].concat().join(", "),
            anchor: format!("result-{machine}-{index}"),
            runs,
        })
        .collect()
}
