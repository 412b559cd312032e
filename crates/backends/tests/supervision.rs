//! Real processes that misbehave: each must become a fault, and leave nothing running.
//! They are watched through `/proc`.
#![cfg(target_os = "linux")]

use std::fs;
use std::process::Command;
use std::time::{Duration, Instant};

use fathomer_backends::protocol::Time;
use fathomer_backends::{Backends, Fault, FaultKind, Host, Limits, Worker};
use fathomer_system::SYSTEM_VARIABLE;

const ONE_STEP: Time = Time { min_seconds: 0.0, min_steps: 1, max_steps: 1 };

struct Mock {
    name: &'static str,
    folder: tempfile::TempDir,
}

impl Mock {
    fn new(name: &'static str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/mocks/worker.sh");
        let link = folder.path().join(format!("fathomer-backend-{name}"));
        std::os::unix::fs::symlink(script, link).unwrap();
        Self { name, folder }
    }

    fn backends(&self) -> Backends {
        Backends::on(Host { path: vec![self.folder.path().to_owned()], ..Host::default() })
    }

    fn start(&self, timeout: Option<Duration>) -> Result<Worker, Fault> {
        Worker::start(&self.backends().resolve(self.name).unwrap(), Limits { threads: 1, timeout })
    }

    fn note(&self, name: &str) -> String {
        fs::read_to_string(self.folder.path().join(name)).unwrap()
    }

    /// The states of the worker and of its child, while they live.
    fn states(&self) -> String {
        let state = |pid| {
            let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
            stat.rsplit_once(") ")?.1.chars().next().filter(|state| !"ZX".contains(*state))
        };
        self.note("pids").split_whitespace().filter_map(state).collect()
    }

    /// A shell whose child was stopped inside `vfork` stays in `D`, and is as still as one in `T`.
    fn stopped_states(&self) -> String {
        self.states().replace('D', "T")
    }

    fn assert_all_gone(&self) {
        self.await_states("");
    }

    fn await_states(&self, wanted: &str) {
        let start = Instant::now();
        while self.stopped_states() != wanted {
            assert!(start.elapsed() < Duration::from_secs(30), "{}: {}", self.name, self.states());
            std::thread::sleep(Duration::from_millis(5));
        }
    }
}

fn is_fallback() -> bool {
    std::env::var_os(SYSTEM_VARIABLE).is_some_and(|name| name == "portable")
}

/// A process chooses its system once, so this runs the others again in a new one.
#[test]
fn the_portable_fallback_supervises_as_well() {
    let mut again = Command::new(std::env::current_exe().unwrap());
    let output =
        again.args(["--skip", "portable"]).env(SYSTEM_VARIABLE, "portable").output().unwrap();
    let said = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && said.contains("times_out ... ok"), "{said}");
}

#[test]
fn each_misbehaviour_is_named() {
    for (name, kind, message) in [
        ("crash", FaultKind::Failed, "exited with status 3 while being timed"),
        ("killed", FaultKind::Failed, "killed by SIGKILL"),
        ("half", FaultKind::Failed, "halfway through a reply"),
        ("endless", FaultKind::Failed, "line of over 8 MiB"),
        ("garbage", FaultKind::Failed, "Epoch 1/10"),
        ("instant", FaultKind::Failed, "gave a step no time"),
        ("lazy", FaultKind::Failed, "timed 0 steps"),
        ("milliseconds", FaultKind::Failed, "add up to 5000"),
        ("nan", FaultKind::Diverged, "loss became NaN"),
        ("refuses", FaultKind::Unsupported, "no such layer"),
    ] {
        let mock = Mock::new(name);
        let mut worker = mock.start(None).unwrap();
        let fault = worker.time(ONE_STEP).unwrap_err();
        assert_eq!((fault.kind, fault.log_tail.as_str()), (kind, "last words"), "{name}: {fault}");
        assert!(fault.message.contains(message), "{name}: {fault}");
        mock.assert_all_gone();
        assert!(worker.time(ONE_STEP).is_err() && worker.suspend().is_err());
    }
}

#[test]
fn a_hang_that_ignores_sigterm_times_out() {
    let mock = Mock::new("hang");
    let fault = mock.start(Some(Duration::from_secs(2))).unwrap().time(ONE_STEP).unwrap_err();
    assert_eq!((fault.kind, fault.log_tail.as_str()), (FaultKind::Timeout, "last words"));
    mock.assert_all_gone();
}

#[test]
fn much_output_is_fine_and_endless_output_is_not() {
    let chatty = Mock::new("chatty");
    let mut worker = chatty.start(None).unwrap();
    assert_eq!(worker.time(ONE_STEP).unwrap().step_seconds, [1e-6]);

    let mock = Mock::new("flood");
    let fault = mock.start(None).unwrap().time(ONE_STEP).unwrap_err();
    assert!(fault.message.contains("flooded"), "{fault}");
    assert!((1000..10_000).contains(&fault.log_tail.len()));
    mock.assert_all_gone();
}

#[test]
fn suspension_and_dropping_reach_children() {
    let mock = Mock::new("good");
    let mut worker = mock.start(None).unwrap();
    for _ in 0..20 {
        worker.suspend().unwrap();
        if is_fallback() {
            assert!(mock.states().starts_with('T'), "it awaits the leader alone");
            mock.await_states("TT");
        } else {
            assert_eq!(mock.stopped_states(), "TT");
        }
        worker.resume().unwrap();
        assert!(!mock.states().contains('T'));
        worker.time(ONE_STEP).unwrap();
    }
    worker.suspend().unwrap();
    drop(worker);
    mock.assert_all_gone();
}

#[test]
fn a_worker_outlives_the_thread_that_started_it_on_one_cpu() {
    let mock = Mock::new("good");
    let mut worker = std::thread::scope(|s| s.spawn(|| mock.start(None)).join()).unwrap().unwrap();
    worker.time(ONE_STEP).unwrap();
    let cpus = mock.note("cpus");
    if is_fallback() {
        assert!(fs::read_to_string("/proc/self/status").unwrap().contains(&cpus), "{cpus}");
    } else {
        assert!(cpus.split_whitespace().last().unwrap().parse::<usize>().is_ok(), "{cpus}");
    }
}

#[test]
fn the_listing_says_what_works_and_what_is_wrong() {
    let status = |name| Mock::new(name).backends().statuses().pop().unwrap();
    let good = status("good");
    assert_eq!((good.ready, good.versions["mock"].as_str()), (true, "1.2"));
    assert!(status("mute").problem.unwrap().contains("ImportError: no luck"));
    assert!(status("future").problem.unwrap().contains("version 2, not 1"));
}

#[test]
fn external_names_and_options_are_checked_up_front() {
    let mock = Mock::new("good");
    let refusal = |typed| mock.backends().resolve(typed).unwrap_err().to_string();
    assert_eq!(mock.backends().installed(), ["native", "good"]);
    assert_eq!(mock.backends().resolve("good:jit=on").unwrap().options()["jit"], "on");
    assert!(refusal("good:jitt=on").contains("did you mean `jit`?"));
    assert!(refusal("godo").contains("did you mean `good`?"));
    assert!(refusal("pytorch").contains("did you mean `torch`?"));
    assert!(refusal("torch").contains("fathomer backends install torch"));
    assert!(refusal("torch:source=absent.py").contains("absent.py"));
}
