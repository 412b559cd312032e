//! What `run` is doing, on standard error: a bar on a terminal, else a line for each task.
//!
//! The bar moves only on events. A ticking thread would take time from the steps being measured.

use std::time::Duration;

use fathomer_measure::run::{Event, Plan, Progress};
use fathomer_report::{printable, units};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::output::note;

const TICKS_A_TASK: u64 = 100;
/// The part of a task's ticks that stands for its check.
const CHECK_TICKS: u64 = 25;

pub struct RunProgress {
    bar: ProgressBar,
    tasks: usize,
    task_start: u64,
}

impl RunProgress {
    /// Says what is about to be measured and how long it should take.
    pub fn announce(plan: &Plan) -> Self {
        let tasks = plan.tasks().len();
        note(&format!(
            "Measuring {} on {}. Expect {}.",
            units::counted(tasks, "task"),
            plan.contenders().collect::<Vec<_>>().join(", "),
            roughly(plan.expected_duration()),
        ));
        let style = ProgressStyle::with_template("{bar:24} {elapsed:>3} {prefix} {wide_msg}")
            .expect("the template is well formed");
        let bar = ProgressBar::new(tasks as u64 * TICKS_A_TASK)
            .with_style(style)
            .with_finish(ProgressFinish::AndClear);
        Self { bar, tasks, task_start: 0 }
    }

    fn show(&self, ticks: u64, activity: &str) {
        self.bar.set_position(self.task_start + ticks);
        self.bar.set_message(printable(activity));
    }
}

impl Progress for RunProgress {
    fn event(&mut self, event: Event<'_>) {
        match event {
            Event::Task { index, task } => {
                let title =
                    format!("[{}/{}] {} {}", index + 1, self.tasks, task.workload, task.mode);
                if self.bar.is_hidden() {
                    note(&format!(
                        "{title}, batch {}, {}",
                        task.batch,
                        units::counted(task.threads, "thread")
                    ));
                }
                self.task_start = index as u64 * TICKS_A_TASK;
                self.bar.set_prefix(printable(&title) + ":");
                self.show(0, "preparing");
            }
            Event::Checking { backend } => self.show(0, &format!("checking {backend}")),
            Event::Starting => self.show(CHECK_TICKS, "warming up"),
            Event::Round { index, of } => {
                let timed = (TICKS_A_TASK - CHECK_TICKS) * index as u64 / of as u64;
                self.show(CHECK_TICKS + timed, &format!("round {} of {of}", index + 1));
            }
            Event::Recorded(record) if record.status.is_failure() => {
                let (task, backend) = (&record.task, &record.backend);
                let line =
                    format!("{} {} on {backend}: {}", task.workload, task.mode, record.status);
                self.bar.suspend(|| note(&line));
            }
            Event::Recorded(_) => {}
        }
    }
}

fn roughly(duration: Duration) -> String {
    match duration.as_secs() {
        0..5 => "a few seconds".to_owned(),
        seconds @ 5..100 => format!("about {} seconds", seconds.next_multiple_of(5)),
        seconds @ 100..7200 => format!("about {} minutes", (seconds + 30) / 60),
        seconds => format!("about {} hours", seconds / 3600),
    }
}
