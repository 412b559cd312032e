//! A plan as text: its waves, their kernels, why each stands alone, and their steps.

use fathomer_model::Model;

use super::{Access, Algorithm, Plan, Schedule, Space, Step, Work};
use crate::operations::name_of;

impl Plan {
    pub fn text(&self, model: &Model) -> String {
        let [prelude, body] =
            [&self.prelude, &self.body].map(|it| self.schedule_text(it, model).join("\n"));
        format!("# Once\n{prelude}\n# At each call\n{body}\n")
    }

    fn schedule_text(&self, schedule: &Schedule, model: &Model) -> Vec<String> {
        let mut lines = Vec::new();
        for (waves, within) in &schedule.runs {
            let rounds =
                within.map(|it| format!(", in each of {} rounds", it.length)).unwrap_or_default();
            for wave in &schedule.waves[waves.clone()] {
                let tasks = Vec::from_iter(wave.queues.iter().map(Vec::len));
                lines.push(format!("wave of {tasks:?} tasks{rounds}"));
                for kernel in &schedule.kernels[wave.kernels.clone()] {
                    let mut line = format!(
                        "  kernel of {} units, {} at a time",
                        kernel.grid.units(),
                        kernel.tile
                    );
                    line.extend(
                        kernel.whole_loop.map(|it| format!(", through {} rounds", it.length)),
                    );
                    line.extend(kernel.declined[0].map(|why| format!("; not chained, as {why}")));
                    line.extend(
                        kernel.declined[1].map(|why| format!("; the loop has barriers, as {why}")),
                    );
                    lines.push(line);
                    lines.extend(
                        schedule.steps[kernel.steps.clone()]
                            .iter()
                            .map(|step| self.step_text(step, model)),
                    );
                }
            }
        }
        lines
    }

    fn step_text(&self, step: &Step, model: &Model) -> String {
        let buffer = |access: &Access| {
            let letter = match self.addresses[access.place.buffer].space {
                Space::State => 's',
                Space::Arena | Space::Lent(_) => 'b',
                Space::Scratch => 't',
                Space::Inbox => 'i',
            };
            format!("{letter}{}[{}]", self.roots[access.place.buffer], access.len())
        };
        let [reads, writes] = [&step.reads, &step.writes]
            .map(|all| Vec::from_iter(all.iter().map(buffer)).join(", "));
        let how = match &step.work {
            Work::Correlate(conv) | Work::SpreadGradient(conv) | Work::FilterGradient(conv) => {
                match conv.algorithm {
                    Algorithm::Direct => " direct",
                    Algorithm::Im2col => " im2col",
                    Algorithm::Winograd(_) => " winograd",
                }
            }
            _ => "",
        };
        let name = name_of(model, step).0;
        format!("    {name}{how} ({reads}) -> {writes}  # {}", step.origin.text(model))
    }
}
