//! The results of `loaders`: a section for each scenario, and one for the formats and stages.

use std::collections::{BTreeMap, BTreeSet};

use fathomer_analysis::Verdict;
use fathomer_analysis::loading::{self, NO_WAITING, ranked};
use fathomer_results::{Loading, Record, Task};

use crate::findings;
use crate::section::{Figure, Grid, Medium, Quantity, Section, Series};
use crate::units::or_none;
use crate::units::{self, milliseconds, three_digits};

const NAMED_IN_A_TITLE: [&str; 5] = ["classes", "ranks", "store", "delay", "with"];
const APART: &str =
    "The loaders ran one after the other, so the machine's drift is in their ratios.";

/// The records that took turns together, by loader and then by workers.
struct Group<'a> {
    loaders: Vec<(String, Vec<&'a Record>)>,
}

/// Of the latest run of each task on each machine.
pub fn sections(records: &[Record], medium: Medium) -> Vec<Section> {
    let mut by_id = BTreeMap::<&str, Vec<&Record>>::new();
    for (record, loading) in records.iter().filter_map(|it| Some((it, it.loading.as_ref()?))) {
        by_id.entry(&loading.group).or_default().push(record);
    }
    let mut groups = Vec::from_iter(by_id.into_values().map(Group::new));
    groups.sort_by_key(|group| &group.first().created);
    let mut seen = BTreeSet::new();
    groups.reverse();
    groups.retain(|group| seen.insert(group.key()));
    groups.reverse();

    let has_machines = groups.iter().any(|it| it.machine() != groups[0].machine());
    let mut sections = Vec::new();
    for own in groups.chunk_by(|a, b| a.data() == b.data() && a.machine() == b.machine()) {
        let data = own[0].data()
            + &if has_machines { format!(", on {}", own[0].machine()) } else { String::new() };
        sections.extend(own.iter().map(|group| group.section(&data)));
        sections.extend(formats(own, &data, medium));
    }
    sections
}

fn workers(record: &Record) -> usize {
    record.loading.as_ref().map_or(0, |loading| loading.workers)
}

fn figure(record: &Record, name: &str) -> Option<f64> {
    ranked(record).and(record.figures.get(name).copied())
}

fn best<'a>(records: &[&'a Record]) -> Option<(&'a Record, f64)> {
    let rated = records
        .iter()
        .filter_map(|&record| Some((record, ranked(record).and(record.samples_per_s)?)));
    rated.max_by(|a, b| a.1.total_cmp(&b.1))
}

impl<'a> Group<'a> {
    fn new(mut records: Vec<&'a Record>) -> Self {
        let position = |record: &Record| record.lineup.as_ref().map_or(0, |lineup| lineup.position);
        records.sort_by_key(|record| (position(record), workers(record)));
        let named = |own: &[&'a Record]| {
            let (name, at) = (own[0].backend.clone(), position(own[0]));
            let is_twice =
                records.iter().any(|other| other.backend == name && position(other) != at);
            (if is_twice { format!("{name} #{}", at + 1) } else { name }, own.to_vec())
        };
        Self { loaders: records.chunk_by(|a, b| position(a) == position(b)).map(named).collect() }
    }

    fn first(&self) -> &'a Record {
        self.loaders[0].1[0]
    }

    /// What a later run must have to replace this one.
    fn key(&self) -> impl Ord + use<'a> {
        let all = self.loaders.iter().flat_map(|(_, own)| own);
        let tasks = Vec::from_iter(all.map(|it| (&it.backend, &it.task)));
        (self.machine(), self.first().data.as_ref().map(|data| &data.hash), tasks)
    }

    fn machine(&self) -> String {
        self.first().machine.name()
    }

    fn data(&self) -> String {
        let samples = self.first().data.as_ref().and_then(|data| data.samples).unwrap_or(0);
        format!("{}, {}", self.first().task.workload, units::counted(samples as usize, "image"))
    }

    fn section(&self, data: &str) -> Section {
        let Task { set, batch, threads, .. } = &self.first().task;
        let named =
            NAMED_IN_A_TITLE.iter().filter_map(|key| Some(format!(", {key} {}", set.get(*key)?)));
        let scenario = set.get("scenario").cloned().unwrap_or_default() + &String::from_iter(named);
        let title =
            format!("{data}: {scenario}; batch {batch}, {}", units::counted(*threads, "core"));
        let has_step = set.contains_key("with");
        let mut sentences = if has_step { self.waiting() } else { Vec::from_iter(self.fastest()) };
        let (headline, all) = (
            sentences.first().cloned(),
            Vec::from_iter(self.all().map(|(name, it)| (name.clone(), it))),
        );
        sentences.extend(findings::failures(&all));
        let is_apart = self.loaders.len() > 1
            && self.all().any(|(_, it)| ranked(it).is_some_and(|it| !it.interleaved));
        let notes =
            findings::doubts(&all).into_iter().chain(is_apart.then(|| APART.to_owned())).collect();

        let mut figures = Vec::new();
        let bars =
            self.loaders.iter().map(|(name, own)| (name.clone(), best(own).map_or(0.0, |it| it.1)));
        let is_swept = self.loaders.iter().any(|(_, own)| own.len() > 1);
        let title_of_bars = if is_swept {
            "Samples a second, with its best number of workers"
        } else {
            "Samples a second"
        };
        figures.push(Figure::Bars {
            title: title_of_bars,
            bars: bars.collect(),
            unit: three_digits,
        });
        if is_swept {
            let (title, y, series) = match has_step {
                true => ("Time spent waiting", Quantity::Share, self.curves(|it| it.waiting_share)),
                false => (
                    "Samples a second",
                    Quantity::SamplesASecond,
                    self.curves(|it| it.samples_per_s),
                ),
            };
            figures.push(Figure::Lines { title, x: Quantity::Workers, y, series });
        }

        let costs = Section {
            title: "What each uses".to_owned(),
            grid: self.costs(),
            ..Section::default()
        };
        let has_any = self.loaders.iter().any(|(_, own)| best(own).is_some());
        let parts = Vec::from_iter(has_any.then_some(costs));
        Section {
            title,
            headline,
            sentences,
            notes,
            figures,
            grid: self.speed(),
            records: Vec::new(),
            parts,
        }
    }

    fn all(&self) -> impl Iterator<Item = (&String, &'a Record)> {
        self.loaders.iter().flat_map(|(name, own)| own.iter().map(move |&record| (name, record)))
    }

    fn curves(&self, figure: fn(&Record) -> Option<f64>) -> Series<[f64; 2]> {
        let points = |own: &[&Record]| {
            own.iter()
                .filter_map(|it| Some([workers(it) as f64, ranked(it).and(figure(it))?]))
                .collect()
        };
        self.loaders.iter().map(|(name, own)| (name.clone(), points(own))).collect()
    }

    fn grid(
        &self,
        headings: &[&str],
        cells: impl Fn(&Record, Option<&Loading>) -> Vec<String>,
    ) -> Grid {
        let rows = self.all().map(|(name, record)| {
            [vec![name.clone(), workers(record).to_string()], cells(record, ranked(record))]
                .concat()
        });
        Grid::new(&["loader"], ["workers"].iter().chain(headings))
            .with(rows)
            .citing(self.all().map(|it| it.1))
    }

    fn speed(&self) -> Grid {
        let headings = [
            "samples/s",
            "waiting",
            "step",
            "speed-up",
            "95% interval",
            "result",
            "gap p50",
            "p99",
            "longest",
        ];
        let grid = self.grid(&headings, |record, loading| {
            let baseline =
                self.loaders[0].1.iter().find(|it| it.task == record.task && it.id != record.id);
            let speedup = baseline.and_then(|baseline| loading::speedup(baseline, record));
            let gaps = loading.and_then(|it| it.gaps);
            let times = [
                gaps.map(|it| it.p50_ms),
                gaps.and_then(|it| it.p99_ms),
                gaps.map(|it| it.longest_ms),
            ];
            let first = [
                or_none(loading.and(record.samples_per_s).map(three_digits)),
                loading.and(record.waiting_share).map(units::percent).unwrap_or_default(),
                loading.and(record.step_ms).map(milliseconds).unwrap_or_default(),
                speedup.map(|it| units::ratio(it.ratio)).unwrap_or_default(),
                speedup.as_ref().map(findings::interval).unwrap_or_default(),
                findings::outcome(record, speedup),
            ];
            first.into_iter().chain(times.map(|time| or_none(time.map(milliseconds)))).collect()
        });
        Grid {
            dispensable: &["longest", "gap p50", "step", "p99", "95% interval", "speed-up"],
            ..grid
        }
    }

    fn costs(&self) -> Grid {
        let headings =
            ["start", "set-up", "first batch", "cores", "memory", "read/sample", "page cache"];
        let grid = self.grid(&headings, |record, loading| {
            let times = ["start_s", "setup_s", "first_batch_s"]
                .map(|name| figure(record, name).map(units::seconds));
            let cache = |share: f64| match share {
                0.99.. => "warm".to_owned(),
                ..0.01 => "cold".to_owned(),
                _ => units::percent(share),
            };
            let rest = [
                figure(record, "cores").map(|cores| format!("{cores:.2}")),
                loading.and(record.peak_memory_bytes).map(units::bytes),
                figure(record, "read_bytes_per_sample").map(|bytes| units::bytes(bytes as u64)),
                figure(record, "page_cache_share").map(cache),
            ];
            times.into_iter().chain(rest).map(or_none).collect()
        });
        Grid { dispensable: &["start", "page cache", "read/sample", "set-up"], ..grid }
    }

    fn fastest(&self) -> Option<String> {
        let mut all =
            Vec::from_iter(self.loaders.iter().filter_map(|(name, own)| Some((name, best(own)?))));
        all.sort_by(|a, b| b.1.1.total_cmp(&a.1.1));
        let (name, (record, rate)) = *all.first()?;
        let start = format!(
            "{name} gives {} samples a second with {}",
            three_digits(rate),
            units::counted(workers(record), "worker")
        );
        let rivals = all[1..].iter().filter_map(|(rival, (other, _))| {
            let speedup = loading::speedup(other, record)?;
            let doubt = if speedup.verdict == Verdict::Faster {
                ""
            } else {
                ", which is not clearly faster"
            };
            Some(format!(
                "{} ({}) the rate of {rival}{doubt}",
                units::ratio(speedup.ratio),
                findings::interval(&speedup)
            ))
        });
        let rivals = Vec::from_iter(rivals).join("; ");
        Some(if rivals.is_empty() {
            start + "."
        } else {
            format!("{start}. Against each other's best, with 95% intervals, that is {rivals}.")
        })
    }

    fn waiting(&self) -> Vec<String> {
        let sentence = |(name, own): &(String, Vec<&Record>)| {
            let shares = own.iter().filter_map(|&it| Some((it, ranked(it).and(it.waiting_share)?)));
            let (least, share) = shares.min_by(|a, b| a.1.total_cmp(&b.1))?;
            let cause = ranked(least)?.stages.and_then(loading::cause);
            let cause = cause.map(|(stage, share)| {
                format!(
                    " Its slowest stage is {stage}, with {:.0}% of a sample's time.",
                    100.0 * share
                )
            });
            let is_cold = figure(least, "page_cache_share").is_some_and(|share| share < 0.99);
            let disk = is_cold.then(|| " But its copy was not all in the page cache, and those times leave the disk out.".to_owned());
            let slowdown = figure(loading::fewest_workers(own).unwrap_or(least), "step_slowdown");
            let slowdown = slowdown.map(|it| {
                format!(" Sharing the cores, a step takes {} its time alone.", units::ratio(it))
            });
            let ranks: f64 =
                least.task.set.get("ranks").and_then(|it| it.parse().ok()).unwrap_or(1.0);
            let verdict = match loading::fewest_workers(own) {
                Some(enough) => {
                    format!(
                        "{name} keeps the step waiting under {:.0}% of the time with {}.",
                        100.0 * NO_WAITING,
                        units::counted(workers(enough), "worker")
                    )
                }
                None => {
                    let need =
                        figure(least, "cpu_ms_per_sample").zip(least.step_ms).map(|(ms, step)| {
                            let cores = three_digits(ms * least.task.batch as f64 * ranks / step);
                            format!(" To keep up, it needs {cores} cores of its own.")
                        });
                    format!(
                        "{name} keeps the step waiting however many workers it has: at best {} of the time, with {}.{}",
                        units::percent(share),
                        units::counted(workers(least), "worker"),
                        need.unwrap_or_default()
                    )
                }
            };
            Some([Some(verdict), slowdown, cause, disk].into_iter().flatten().collect())
        };
        self.loaders.iter().filter_map(sentence).collect()
    }
}

/// One row for each copy of the data.
fn formats(groups: &[Group<'_>], data: &str, medium: Medium) -> Option<Section> {
    let mut rows = Vec::<(&Record, Vec<String>)>::new();
    for (name, record) in groups
        .iter()
        .rev()
        .flat_map(|it| it.loaders.iter().rev())
        .flat_map(|(name, own)| own.iter().map(move |it| (name, it)))
    {
        let Some((loading, conversion)) = ranked(record).and_then(|it| Some((it, it.conversion?)))
        else {
            continue;
        };
        let place = if record.task.set.contains_key("store") { "store" } else { "disk" };
        let stages = loading
            .stages
            .map_or([None; 3], |it| [it.read_ms, it.decode_ms, it.transform_ms].map(Some));
        let mut row =
            vec![name.clone(), place.to_owned(), or_none(record.settings.get("format").cloned())];
        row.extend([
            units::seconds(conversion.seconds),
            units::bytes(conversion.bytes),
            units::count(conversion.files),
        ]);
        row.extend(stages.map(|time| or_none(time.map(milliseconds))));
        if rows.iter().all(|(_, known)| known[..2] != row[..2]) {
            rows.insert(0, (record, row));
        }
    }
    let grid = Grid::new(
        &["loader", "from", "format"],
        ["conversion", "size", "files", "read", "decode", "transform"],
    )
    .citing(rows.iter().map(|row| row.0))
    .with(rows.into_iter().map(|row| row.1));
    let mut notes = vec!["The last three are a sample's times on one thread.".to_owned()];
    let told = groups[0].first().data.iter().filter(|_| medium == Medium::Page);
    notes.extend(told.flat_map(|data| data.notes.clone()));
    let grid = Grid { dispensable: &["files", "format"], ..grid };
    (!grid.rows.is_empty()).then(|| Section {
        title: format!("{data}: formats and stages"),
        notes,
        grid,
        ..Section::default()
    })
}
