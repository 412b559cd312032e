//! Writes the merged trace, reading each rank's file a second time.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;
use foldhash::HashMap;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::clocks::Clock;
use super::path::Leg;
use super::reading::Recording;
use crate::events::{nanoseconds, parsed};
use crate::{TraceError, scanner};

/// The process and the thread of the critical path. The ranks' follow, in order.
const PATH_TRACK: usize = 1;

type Fields<'a> = BTreeMap<String, &'a RawValue>;

pub fn check(out: &Path, inputs: &[&Path]) -> Result<(), TraceError> {
    let Ok(real) = out.canonicalize() else { return Ok(()) };
    let cause = if inputs.iter().any(|input| input.canonicalize().is_ok_and(|it| it == real)) {
        "it is one of the traces to merge; give the merged trace another name"
    } else if !real.is_file() {
        "it is not a file; give the merged trace a file's name"
    } else {
        return Ok(());
    };
    Err(TraceError { path: out.to_owned(), cause: cause.to_owned() })
}

pub fn write(
    out: &Path,
    ranks: &[Recording],
    clocks: &[Clock],
    legs: &[Leg<'_>],
) -> Result<(), TraceError> {
    let write = |mut file: &File| {
        if out.extension().is_some_and(|extension| extension == "gz") {
            let mut encoder = GzEncoder::new(file, Compression::fast());
            write_all(&mut encoder, ranks, clocks, legs)?;
            encoder.finish().map(drop)
        } else {
            write_all(&mut file, ranks, clocks, legs)
        }
    };
    fathomer_system::replace_file(out, write).map_err(|error| match error.downcast::<TraceError>() {
        Ok(of_input) => of_input,
        Err(error) => TraceError {
            path: out.to_owned(),
            cause: format!(
                "it cannot be written ({}); check its folder, its permissions and the free space",
                error.kind()
            ),
        },
    })
}

fn write_all(
    stream: &mut dyn Write,
    ranks: &[Recording],
    clocks: &[Clock],
    legs: &[Leg<'_>],
) -> io::Result<()> {
    let mut writer = Writer { out: BufWriter::new(stream), last_number: PATH_TRACK };
    let first = metadata("thread_name", PATH_TRACK, PATH_TRACK, json!({"name": "critical path"}));
    write!(writer.out, "{{\"displayTimeUnit\":\"ms\",\"traceEvents\":[\n{first}")?;
    writer.name_process(PATH_TRACK, "critical path")?;
    for Leg { span, work } in legs {
        let name = work.map_or("communication".to_owned(), |(place, operation)| {
            format!("rank {}: {operation}", ranks[place].number)
        });
        let (name, ts, dur) = (json!(name), microseconds(span.start), microseconds(span.length()));
        writer.event(format_args!(
            r#"{{"ph":"X","cat":"critical_path","name":{name},"pid":{PATH_TRACK},"tid":{PATH_TRACK},"ts":{ts},"dur":{dur}}}"#
        ))?;
    }
    for (rank, clock) in ranks.iter().zip(clocks) {
        writer.copy(rank, clock)?;
    }
    writer.out.write_all(b"\n]}\n")?;
    writer.out.flush()
}

struct Writer<'a> {
    out: BufWriter<&'a mut dyn Write>,
    /// Processes, threads and flows are numbered afresh, as ranks on different hosts may share theirs.
    last_number: usize,
}

/// What one rank's file calls things.
#[derive(Default)]
struct Names {
    processes: BTreeMap<String, Process>,
    threads: HashMap<(usize, String), usize>,
    flows: HashMap<String, usize>,
}

struct Process {
    number: usize,
    /// Such as `GPU 0`.
    label: Option<String>,
    has_events: bool,
}

impl Writer<'_> {
    fn event(&mut self, event: impl Display) -> io::Result<()> {
        write!(self.out, ",\n{event}")
    }

    fn next_number(&mut self) -> usize {
        self.last_number += 1;
        self.last_number
    }

    fn name_process(&mut self, number: usize, name: &str) -> io::Result<()> {
        self.event(metadata("process_name", number, 0, json!({"name": name})))?;
        self.event(metadata("process_sort_index", number, 0, json!({"sort_index": number})))
    }

    fn copy(&mut self, rank: &Recording, clock: &Clock) -> io::Result<()> {
        let (mut names, mut failure) = (Names::default(), None);
        let scanned = scanner::open(&rank.path).and_then(|stream| {
            scanner::scan(stream, &mut |_, text| {
                let text = String::from_utf8_lossy(text);
                let Ok(fields) = serde_json::from_str(&text) else { return Ok(false) };
                failure = self.copy_event(&fields, rank, clock, &mut names).err();
                if failure.is_some() { Err(String::new()) } else { Ok(true) }
            })
        });
        failure.map_or(Ok(()), Err)?;
        scanned.map_err(|cause| io::Error::other(rank.error(cause)))?;
        for process in names.processes.values().filter(|process| process.has_events) {
            let label = process.label.as_ref().map_or(String::new(), |it| format!(" ({it})"));
            self.name_process(process.number, &format!("rank {}{label}", rank.number))?;
        }
        Ok(())
    }

    fn copy_event(
        &mut self,
        fields: &Fields<'_>,
        rank: &Recording,
        clock: &Clock,
        names: &mut Names,
    ) -> io::Result<()> {
        let field = |key: &str| fields.get(key).copied();
        let text = |key: &str| field(key).map_or("", |value| value.get().trim_matches('"'));
        let word = |key: &str| {
            let is_word = |it: &String| !it.is_empty() && it.parse::<i64>().is_err();
            parsed::<String>(field(key)).filter(is_word)
        };
        let process = names.processes.entry(text("pid").to_owned()).or_insert_with(|| Process {
            number: self.next_number(),
            label: word("pid"),
            has_events: false,
        });
        let is_metadata = text("ph") == "M";
        if is_metadata && text("name").starts_with("process_") {
            let arguments = parsed::<Value>(field("args")).unwrap_or_default();
            let label = arguments["labels"].as_str().map(str::to_owned);
            process.label = label.or(process.label.take());
            return Ok(());
        }
        let start = match merged_time(fields, rank, clock) {
            Some(start) => start,
            None if is_metadata => 0,
            None => return Ok(()),
        };
        process.has_events |= !is_metadata;
        let (pid, key) = (process.number, (process.number, text("tid").to_owned()));
        let tid = match names.threads.get(&key) {
            Some(&known) => known,
            None => {
                let tid = self.next_number();
                names.threads.insert(key, tid);
                if let Some(name) = word("tid") {
                    self.event(metadata("thread_name", pid, tid, json!({"name": name})))?;
                }
                tid
            }
        };
        self.event(format_args!(r#"{{"pid":{pid},"tid":{tid},"ts":{}"#, microseconds(start)))?;
        for (key, value) in fields {
            match &**key {
                "pid" | "tid" | "ts" => {}
                "id" | "bind_id" => {
                    let flow = names.flows.entry(text(key).to_owned());
                    let flow = *flow.or_insert_with(|| self.next_number());
                    write!(self.out, ",\"{key}\":{flow}")?;
                }
                _ => write!(self.out, ",{}:{value}", json!(key))?,
            }
        }
        self.out.write_all(b"}")
    }
}

/// `None` if the event's times are broken.
fn merged_time(fields: &Fields<'_>, rank: &Recording, clock: &Clock) -> Option<i64> {
    let start = nanoseconds(fields.get("ts").copied())?.checked_sub(rank.origin)?;
    let duration = fields.get("dur").map_or(Some(0), |&dur| nanoseconds(Some(dur)))?;
    let merged = start.checked_add(clock.shift(start.checked_add(duration / 2)?))?;
    (merged >= 0 && duration >= 0).then_some(merged)
}

fn metadata(name: &str, pid: usize, tid: usize, arguments: Value) -> Value {
    json!({"ph": "M", "name": name, "pid": pid, "tid": tid, "args": arguments})
}

/// Exact, which a float is not.
fn microseconds(nanoseconds: i64) -> String {
    format!("{}.{:03}", nanoseconds / 1000, nanoseconds % 1000)
}
