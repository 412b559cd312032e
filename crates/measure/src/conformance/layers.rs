//! Each layer alone over several sets of sizes, and the search for the smallest that shows a fault.

use fathomer_results::{Checked, Task};
use fathomer_zoo::probes::{Probe, Size};

use super::{Bench, LAYERS, judged, reproducer};
use crate::check::once;
use crate::{Case, CaseError, Event, Progress, RunError, source};

/// Each may need a build.
const MOST_ROUNDS: usize = 5;

struct Fault {
    /// Its place among the results.
    place: usize,
    task: Task,
    smallest: Probe,
    is_settled: bool,
}

pub(super) fn case(probe: &Probe, task: &Task) -> Result<Case, CaseError> {
    Case::new(task.clone(), probe.model.clone(), probe.weights.clone(), vec![probe.batch.clone()])
}

impl Bench<'_> {
    pub(super) fn layers(&mut self, progress: &mut dyn Progress) -> Result<Vec<Checked>, RunError> {
        let (plan, seed) = (self.plan, self.plan.options.seeds.first().copied().unwrap_or(0));
        let trials = |&kind| {
            (0..plan.settings.trials)
                .map(|trial| Probe::new(kind, seed, trial))
                .collect::<Result<Vec<_>, _>>()
        };
        let probes = plan
            .kinds
            .iter()
            .map(trials)
            .collect::<Result<Vec<_>, _>>()
            .map_err(CaseError::from)?;
        let (backend, mut all, mut faults) =
            (self.contender.typed(), Vec::<Checked>::new(), Vec::new());
        progress.event(Event::Checking { backend });
        source::build_ahead(self.contender, probes.iter().flatten().map(|probe| &probe.model));
        for (done, trials) in probes.iter().enumerate() {
            progress.event(Event::Trying { backend, what: LAYERS, done, of: probes.len() });
            for task in plan.tasks(&trials[0].model) {
                let mut worst = Checked { trials: 0, ..self.blank("layer", &task) };
                for probe in trials {
                    let found = Checked { trials: worst.trials + 1, ..self.try_out(probe, &task)? };
                    if found.status.is_failure() {
                        faults.push(Fault {
                            place: all.len(),
                            task,
                            smallest: probe.clone(),
                            is_settled: false,
                        });
                        worst = found;
                        break;
                    }
                    let (trials, error) =
                        (found.trials, found.error.into_iter().chain(worst.error).reduce(f64::max));
                    worst = Checked {
                        trials,
                        error,
                        ..if worst.reason.is_some() { worst } else { found }
                    };
                }
                all.push(worst);
            }
        }
        for done in 0..MOST_ROUNDS {
            if faults.iter().any(|fault| !fault.is_settled) {
                progress.event(Event::Trying {
                    backend,
                    what: "smaller sizes",
                    done,
                    of: MOST_ROUNDS,
                });
                self.shrink(&mut faults, &mut all)?;
            }
        }
        for Fault { place, task, smallest, .. } in faults {
            all[place].sizes =
                smallest.sizes.iter().map(|size| (size.name.clone(), size.value)).collect();
            all[place].reproducer =
                reproducer::write(plan, self.contender, (&smallest, &task), &all[place])?;
        }
        Ok(all)
    }

    fn try_out(&mut self, probe: &Probe, task: &Task) -> Result<Checked, RunError> {
        let (mut case, reference, contender) =
            (case(probe, task)?, &self.plan.reference, self.contender);
        case.timeout = self.plan.options.timeout;
        let outcome = self
            .only_infers(task)
            .map_or_else(|| once::check(&case, reference, contender, self.spare()), Err);
        Ok(judged(self.blank("layer", task), outcome))
    }

    /// Finds which sizes can each be lowered alone, and then lowers as many together as leave the fault.
    fn shrink(&mut self, faults: &mut [Fault], results: &mut [Checked]) -> Result<(), RunError> {
        let mut open = Vec::from_iter(faults.iter_mut().filter(|fault| !fault.is_settled));
        let singles = Vec::from_iter(open.iter().map(|fault| {
            Vec::from_iter(fault.smallest.reductions().into_iter().map(|change| vec![change]))
        }));
        let mut together = Vec::new();
        for (fault, candidates) in open.iter().zip(self.candidates(&open, singles)?) {
            let mut harmless = Vec::<Size>::new();
            for (changes, probe) in candidates {
                if harmless.iter().all(|size| size.name != changes[0].name)
                    && self.try_out(&probe, &fault.task)?.status == results[fault.place].status
                {
                    harmless.extend(changes);
                }
            }
            together
                .push((1..=harmless.len()).rev().map(|count| harmless[..count].to_vec()).collect());
        }
        let candidates = self.candidates(&open, together)?;
        for (fault, candidates) in open.iter_mut().zip(candidates) {
            fault.is_settled = true;
            for (_, probe) in candidates {
                let (found, known) =
                    (self.try_out(&probe, &fault.task)?, &mut results[fault.place]);
                if found.status == known.status {
                    (*known, fault.smallest, fault.is_settled) =
                        (Checked { trials: known.trials, ..found }, probe, false);
                    break;
                }
            }
        }
        Ok(())
    }

    /// For each fault, its probe under each set of changes, ready to run.
    fn candidates(
        &self,
        faults: &[&mut Fault],
        changes: Vec<Vec<Vec<Size>>>,
    ) -> Result<Vec<Vec<Candidate>>, CaseError> {
        let of = |(fault, changes): (&&mut Fault, Vec<Vec<Size>>)| {
            changes
                .into_iter()
                .map(|sizes| fault.smallest.reduced(&sizes).map(|probe| (sizes, probe)))
                .collect()
        };
        let all: Vec<Vec<Candidate>> =
            faults.iter().zip(changes).map(of).collect::<Result<_, _>>()?;
        source::build_ahead(self.contender, all.iter().flatten().map(|(_, probe)| &probe.model));
        Ok(all)
    }
}

type Candidate = (Vec<Size>, Probe);
