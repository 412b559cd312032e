mod jobs;

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use fathomer_results::Timelines;
use jobs::Profiler::{Gloo, Nccl, Ours};
use jobs::{Job, event, offset, pipelines};
use serde_json::{Value, json};

fn save(folder: &Path, traces: &[impl ToString]) -> Vec<PathBuf> {
    let save = |(place, trace): (usize, &_)| {
        let path = folder.join(format!("{place}.json"));
        fs::write(&path, ToString::to_string(trace)).unwrap();
        path
    };
    traces.iter().enumerate().map(save).collect()
}

fn merge_files(paths: &[PathBuf], out: Option<&Path>) -> Result<Timelines, String> {
    let paths = Vec::from_iter(paths.iter().map(PathBuf::as_path));
    fathomer_trace::merge(&paths, out).map_err(|error| error.to_string())
}

fn merge(traces: &[impl ToString]) -> Result<Timelines, String> {
    let folder = tempfile::tempdir().unwrap();
    merge_files(&save(folder.path(), traces), Some(&folder.path().join("merged.json")))
}

fn events(trace: &mut Value) -> &mut Vec<Value> {
    trace["traceEvents"].as_array_mut().unwrap()
}

fn parts(found: &Timelines) -> Vec<(usize, &str, f64)> {
    found.critical_path.iter().map(|part| (part.rank, &*part.operation, part.ms)).collect()
}

#[track_caller]
fn assert_near(found: f64, expected: f64) {
    assert!((found - expected).abs() < 1e-6, "{found} is not {expected}");
}

#[track_caller]
fn assert_says(text: &str, words: &[&str]) {
    assert!(words.iter().all(|word| text.contains(word)), "{text}");
}

#[test]
fn a_slow_rank_is_named_and_holds_the_path() {
    for profiler in [Gloo, Nccl, Ours] {
        let found = merge(&Job::new(profiler, &[0.0, 3000.0, 0.0]).traces()).unwrap();
        assert_eq!((found.steps, found.step_ms, &*found.stragglers), (10, 14.5, &[1][..]));
        assert_eq!((found.alignment_spread_ms, found.warnings.len()), (0.0, 0));
        assert_eq!(parts(&found)[..2], [(1, "forward", 7.0), (1, "backward", 6.0)]);
        assert_near(found.communication_share, 0.5 / 14.5);
        assert_near(found.ranks.iter().map(|rank| rank.critical_share).sum(), 14.0 / 14.5);
        for (number, rank) in found.ranks.iter().enumerate() {
            let expected = if number == 1 { [14.0, 0.5, 1.0, 3.0] } else { [11.0, 3.5, 0.0, 0.0] };
            let all = [rank.computing_ms, rank.waiting_ms, rank.last_share, rank.lateness_ms];
            assert_eq!(all, expected, "{profiler:?}, rank {number}");
            assert_near(
                rank.clock_offset_ms,
                if profiler == Ours { 0.0 } else { offset(number) / 1e3 },
            );
        }
    }
}

#[test]
fn a_slow_link_is_communication() {
    for profiler in [Gloo, Nccl, Ours] {
        let job = Job { transit: 10_000.0, ..Job::new(profiler, &[0.0, 1000.0]) };
        let found = merge(&job.traces()).unwrap();
        assert_eq!((found.step_ms, found.ranks[1].waiting_ms), (38.0, 26.0), "{profiler:?}");
        assert_near(found.communication_share, 26.0 / 38.0);
        assert_eq!((found.ranks[1].lateness_ms, found.ranks[1].last_share), (1.0, 1.0));
        // It is always last, but by too little to matter.
        assert!(found.stragglers.is_empty());
    }
}

#[test]
fn without_steps_times_are_totals() {
    for profiler in [Gloo, Nccl] {
        let job = Job { marks_steps: false, ..Job::new(profiler, &[3000.0, 0.0]) };
        let found = merge(&job.traces()).unwrap();
        assert_eq!((found.steps, found.step_ms, &*found.stragglers), (0, 145.0, &[0][..]));
        assert_eq!((found.ranks[0].lateness_ms, found.ranks[1].waiting_ms), (30.0, 35.0));
    }
}

#[test]
fn noise_makes_no_straggler_and_hides_none() {
    for (profiler, marks_steps) in [(Gloo, true), (Gloo, false), (Nccl, false), (Ours, true)] {
        for seed in 0..12 {
            let mut delays = vec![0.0; 2 + seed as usize % 3];
            let stragglers = |delays: &[f64]| {
                let job = Job::new(profiler, delays);
                let job = Job { noise: 5000.0, steps: 20, marks_steps, seed, ..job };
                merge(&job.traces()).unwrap().stragglers
            };
            assert_eq!(stragglers(&delays), [0; 0], "{profiler:?}, seed {seed}");
            delays[1] = 4500.0;
            assert_eq!(stragglers(&delays), [1], "{profiler:?}, seed {seed}");
        }
    }
}

#[test]
fn too_few_steps_name_none_and_say_how_many_would_do() {
    let found = |steps| merge(&Job { steps, ..Job::new(Gloo, &[0.0, 3000.0]) }.traces()).unwrap();
    assert!(found(7).stragglers.is_empty());
    assert_says(&found(7).warnings[0], &["rank 1", "at least 8 steps"]);
    assert_eq!(found(8).stragglers, [1]);
}

#[test]
fn a_few_late_ends_do_not_move_the_clock() {
    let mut traces = Job::new(Gloo, &[0.0, 3000.0]).traces();
    let runs = events(&mut traces[1]).iter_mut().filter(|it| it["name"] == "gloo:all_reduce");
    runs.step_by(4).for_each(|run| run["dur"] = json!(run["dur"].as_f64().unwrap() + 900.0));
    assert_near(merge(&traces).unwrap().ranks[1].clock_offset_ms, 250.0);
}

#[test]
fn a_rank_is_aligned_through_another_group() {
    let mut traces = Job::new(Nccl, &[0.0; 3]).traces();
    for (rank, trace) in traces.iter_mut().enumerate() {
        // The first and the last rank each share a group with the middle one only.
        let mut count = 0;
        events(trace).retain_mut(|event| {
            if !event["name"].as_str().unwrap().starts_with("nccl") {
                return true;
            }
            count += 1;
            event["args"]["Process Group Name"] = json!((count % 2).to_string());
            rank == 1 || count % 2 == rank / 2
        });
    }
    assert_near(merge(&traces).unwrap().ranks[2].clock_offset_ms, offset(2) / 1e3);
    let error = merge(&[&traces[0], &traces[2]]).unwrap_err();
    assert_says(&error, &["1.json: ", "cannot be aligned"]);
}

#[test]
fn a_pipelines_path_crosses_its_stages_and_neither_straggles() {
    let found = merge(&pipelines(&[[1000.0, 4000.0]], 10)).unwrap();
    let expected =
        [(1, "backward", 4.0), (1, "forward", 4.0), (0, "backward", 1.0), (0, "forward", 1.0)];
    assert_eq!(parts(&found)[..4], expected);
    assert_eq!((found.step_ms, found.stragglers.len(), found.warnings.len()), (10.43, 0, 0));
    assert_near(found.communication_share, 0.41 / 10.43);
    assert_eq!((found.ranks[0].computing_ms, found.ranks[0].waiting_ms), (2.0, 8.41));
}

#[test]
fn a_stage_that_waits_for_a_straggler_is_not_one() {
    let found = merge(&pipelines(&[[1000.0, 4000.0], [1000.0, 5000.0]], 12)).unwrap();
    assert_eq!(found.stragglers, [3]);
    assert_eq!(Vec::from_iter(found.ranks.iter().map(|it| it.lateness_ms)), [0.0, 0.0, 0.0, 2.0]);
    assert_eq!(
        parts(&found)[..3],
        [(3, "backward", 5.0), (3, "forward", 5.0), (2, "backward", 1.0)]
    );
}

#[test]
fn pytorchs_sends_name_no_straggler() {
    let mut traces = Job::new(Gloo, &[0.0, 3000.0]).traces();
    events(&mut traces[0]).push(event("cpu_op", "c10d::send", 1, [4e12, 4e12 + 1.0], json!({})));
    let found = merge(&traces).unwrap();
    assert!(found.stragglers.is_empty());
    assert_says(&found.warnings[0], &["0.json", "not followed"]);
}

#[test]
fn ranks_come_from_the_files_if_all_say_them() {
    let all = Job::new(Gloo, &[0.0, 0.0, 3000.0]).traces();
    let mut traces = [all[2].clone(), all[0].clone()];
    let found = merge(&traces).unwrap();
    let ranks = Vec::from_iter(found.ranks.iter().map(|rank| (rank.rank, &*rank.file)));
    assert_eq!((ranks, found.stragglers), (vec![(0, "1.json"), (2, "0.json")], vec![2]));
    assert_says(&found.warnings[0], &["only 2 of the job's 3"]);
    traces[1]["distributedInfo"] = json!({});
    assert_eq!(merge(&traces).unwrap().stragglers, [0]);
    assert_says(&merge(&[&all[1], &all[1]]).unwrap_err(), &["0.json", "1.json", "rank 1"]);
}

#[test]
fn the_base_is_found_after_the_events_too() {
    let traces = Job::new(Gloo, &[0.0, 0.0]).traces();
    let (base, events) = (&traces[1]["baseTimeNanoseconds"], &traces[1]["traceEvents"]);
    let moved = format!(r#"{{"traceEvents": {events}, "baseTimeNanoseconds" : {base}}}"#);
    assert_near(merge(&[traces[0].to_string(), moved]).unwrap().ranks[1].clock_offset_ms, 250.0);
}

#[test]
fn unequal_counts_use_what_matches() {
    for profiler in [Gloo, Ours] {
        let mut traces = Job::new(profiler, &[0.0, 3000.0]).traces();
        let is_second = |it: &Value| it["name"] == "gloo:all_reduce" || it["args"]["exchange"] == 1;
        let mut lost = 0..if profiler == Ours { 2 } else { 1 };
        events(&mut traces[0]).retain(|it| !is_second(it) || lost.next().is_none());
        let found = merge(&traces).unwrap();
        assert_eq!((found.steps, found.step_ms, &*found.stragglers), (9, 14.5, &[1][..]));
        assert_says(&found.warnings[0], &["left out: 1", "0.json"]);
    }
    let job = Job { marks_steps: false, noise: 500.0, steps: 14, ..Job::new(Gloo, &[0.0, 3000.0]) };
    let mut traces = job.traces();
    let step = events(&mut traces[1]).len() / job.steps;
    events(&mut traces[1]).drain(..2 * step);
    events(&mut traces[1]).truncate(11 * step);
    let found = merge(&traces).unwrap();
    assert_near(found.ranks[1].clock_offset_ms, 250.0);
    assert_eq!((found.stragglers, (found.step_ms / 14.75).round()), (vec![1], 11.0));
    assert_says(&found.warnings[0], &["1.json", "33", "42"]);
}

#[test]
fn different_runs_are_refused_and_a_drifting_clock_is_doubted() {
    let run = |seed| Job { noise: 50_000.0, seed, ..Job::new(Gloo, &[0.0, 0.0]) }.traces();
    assert_says(&merge(&[&run(1)[0], &run(2)[1]]).unwrap_err(), &["1.json: ", "no offset fits"]);
    let mut traces = Job::new(Gloo, &[0.0, 0.0]).traces();
    let first = traces[1]["traceEvents"][0]["ts"].as_f64().unwrap();
    for event in events(&mut traces[1]) {
        event["ts"] = json!(first + (event["ts"].as_f64().unwrap() - first) * 1.02);
    }
    assert_says(&merge(&traces).unwrap().warnings[0], &["in doubt"]);
}

#[test]
fn what_cannot_be_merged_is_refused_with_its_file_and_a_remedy() {
    let refusal = |profiler, edit: &dyn Fn(&mut Vec<Value>)| {
        let mut traces = Job::new(profiler, &[0.0, 0.0]).traces();
        edit(events(&mut traces[1]));
        merge(&traces).unwrap_err()
    };
    let without = |key: &'static str, value: &'static str| {
        move |all: &mut Vec<Value>| all.retain(|event| event[key] != value)
    };
    let only_calls = |all: &mut Vec<Value>| {
        without("cat", "kernel")(all);
        all[1]["name"] = json!("nccl:all_reduce");
    };
    let later = |all: &mut Vec<Value>| {
        for event in all {
            event["name"] = json!(event["name"].as_str().unwrap().replace('#', "#10"));
        }
    };
    let bare = |all: &mut Vec<Value>| all.iter_mut().for_each(|event| event["args"] = json!({}));
    for (error, words) in [
        (refusal(Gloo, &without("name", "gloo:all_reduce")), "no all-reduce"),
        (refusal(Gloo, &Vec::clear), "no operation"),
        (refusal(Gloo, &later), "record the same steps"),
        (refusal(Gloo, &|all| all.extend(all.clone())), "overlap or repeat"),
        (refusal(Nccl, &only_calls), "CUDA activity"),
        (refusal(Ours, &without("cat", "step")), "marks no step"),
        (
            refusal(Ours, &|all| all.retain(|it| it["args"]["exchange"] != 1)),
            "no step's collectives",
        ),
        (refusal(Ours, &bare), "lacks its `exchange`"),
    ] {
        assert_says(&error, &["1.json: ", words, "; "]);
    }
    let [gloo, ours] = [Gloo, Ours].map(|profiler| Job::new(profiler, &[0.0, 0.0]).traces());
    assert_says(&merge(&[&gloo[0], &ours[1]]).unwrap_err(), &["different profilers"]);
    assert_says(&merge(&gloo[..1]).unwrap_err(), &["one trace for each rank"]);
    assert_says(&merge(&gloo[..0]).unwrap_err(), &["one trace for each rank"]);
    let mut stages = pipelines(&[[1000.0, 1000.0]], 2);
    stages.reverse();
    assert_says(&merge(&stages).unwrap_err(), &["no other end", "in order of rank"]);
}

#[test]
fn damage_is_told_and_never_panics() {
    for profiler in [Gloo, Nccl, Ours] {
        let traces = Job { steps: 3, ..Job::new(profiler, &[0.0, 3000.0]) }.traces();
        let [first, whole] = [0, 1].map(|rank| traces[rank].to_string());
        for cut in (0..whole.len() - 2).step_by(211) {
            match merge(&[&*first, &whole[..cut]]) {
                Ok(found) => assert_says(&found.warnings[0], &["1.json", "cut short"]),
                Err(error) => assert_says(&error, &["1.json"]),
            }
        }
        for (key, time) in [("ts", -4e15), ("ts", 0.0), ("dur", 4e15), ("dur", 1e9), ("dur", -1.0)]
        {
            for place in 0..14 {
                let mut broken = traces.clone();
                events(&mut broken[1])[place][key] = json!(time);
                let Ok(found) = merge(&broken) else { continue };
                let shares = found.ranks.iter().map(|rank| rank.critical_share);
                assert_near(shares.sum::<f64>() + found.communication_share, 1.0);
                assert!(
                    found.ranks.iter().all(|it| it.computing_ms >= 0.0 && it.waiting_ms >= 0.0)
                );
            }
        }
    }
}

#[test]
fn no_input_is_written_over_and_a_failure_leaves_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let paths = save(folder.path(), &Job::new(Ours, &[0.0, 0.0]).traces());
    let before = fs::read(&paths[1]).unwrap();
    for (out, words) in [
        ("./1.json", "another name"),
        (".", "not a file"),
        ("absent/out.json", "cannot be written"),
    ] {
        assert_says(&merge_files(&paths, Some(&folder.path().join(out))).unwrap_err(), &[words]);
    }
    assert_says(&merge_files(&[paths[0].clone(), paths[0].clone()], None).unwrap_err(), &["twice"]);
    assert_eq!(fs::read(&paths[1]).unwrap(), before);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
}

#[test]
fn the_merged_trace_has_every_event_on_one_clock() {
    let mut gloo = Job::new(Gloo, &[0.0, 3000.0]).traces();
    for trace in &mut gloo {
        let ts = trace["traceEvents"][0]["ts"].clone();
        let flow = |ph| json!({"ph": ph, "cat": "fwdbwd", "id": 1, "pid": 7, "tid": 1, "ts": ts});
        events(trace).extend([flow("s"), flow("f")]);
    }
    let ours = pipelines(&[[1000.0, 4000.0]], 10);
    for (mut traces, together) in [(gloo, "gloo:all_reduce"), (ours, "barrier_wait")] {
        let folder = tempfile::tempdir().unwrap();
        let paths = save(folder.path(), &traces);
        let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        packed.write_all(traces[1].to_string().as_bytes()).unwrap();
        fs::write(&paths[1], packed.finish().unwrap()).unwrap();
        let [plain, packed] = ["merged.json", "merged.json.gz"].map(|it| folder.path().join(it));
        let found = merge_files(&paths, Some(&plain)).unwrap();
        assert_eq!(merge_files(&paths, Some(&packed)).unwrap(), found);
        let again = fathomer_trace::read(&packed).unwrap();
        assert_eq!((again.steps, again.warnings.len()), (20, 0));

        let mut merged: Value = serde_json::from_slice(&fs::read(&plain).unwrap()).unwrap();
        let (mut names, mut processes) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for event in events(&mut merged).iter() {
            if event["name"] == "process_name" {
                names.push(event["args"]["name"].clone());
            } else if event["ph"] != "M" {
                processes.entry(event["pid"].as_u64().unwrap()).or_default().push(event);
            }
        }
        assert_eq!(names, ["critical path", "rank 0", "rank 1"]);
        let [path, first, second] = Vec::from_iter(processes.into_values()).try_into().unwrap();
        assert_eq!([first.len(), second.len()], [0, 1].map(|it| events(&mut traces[it]).len()));
        let end = |it: &Value| it["ts"].as_f64().unwrap() + it["dur"].as_f64().unwrap();
        let ends = |all: &[&Value]| {
            Vec::from_iter(all.iter().filter(|it| it["name"] == together).map(|it| end(it)))
        };
        assert_eq!(ends(&first), ends(&second));
        assert!(path.windows(2).all(|pair| pair[1]["ts"] == end(pair[0])));
        assert_near(end(path[path.len() - 1]), found.step_ms * 1e4);
        let flows = |all: &[&Value]| Vec::from_iter(all.iter().filter_map(|it| it["id"].as_u64()));
        if let ([a, b], [c, d]) = (&*flows(&first), &*flows(&second)) {
            assert!(a == b && c == d && a != c);
        }
    }
}
