//! Where a task's ranks run, and what must hold before they do.

use std::path::{Path, PathBuf};

use fathomer_backends::Contender;
use fathomer_backends::ranks::{Layout, Seating};
use fathomer_exchange::{FileError, read_text};
use fathomer_results::{Machine, Mode, Task};

use crate::benchmark::Benchmark;
use crate::{Case, Options, PlanError};

pub(crate) const MAX_RANKS: usize = 1024;

/// A host file, as `mpirun` reads it.
#[derive(Clone, Debug)]
pub struct Hosts {
    pub path: PathBuf,
    /// A host for each slot, those of one host together.
    slots: Vec<String>,
}

impl Hosts {
    pub fn read(path: &Path) -> Result<Self, PlanError> {
        if !path.exists() {
            let cause = format!(
                "there is no file {}; it names one with a host on each line",
                path.display()
            );
            return Err(PlanError::option("--hosts", cause));
        }
        let mut hosts: Vec<(String, usize)> = Vec::new();
        for (line, number) in read_text(path, 1)?.lines().zip(1..) {
            let line = line.split('#').next().unwrap_or_default().trim();
            if !line.is_empty() {
                let (name, slots) =
                    host(line).map_err(|cause| FileError::new(path, number, cause))?;
                match hosts.iter_mut().find(|(known, _)| known == name) {
                    Some((_, known)) => *known += slots,
                    None => hosts.push((name.to_owned(), slots)),
                }
            }
            if hosts.len() > MAX_RANKS {
                return Err(FileError::new(
                    path,
                    number,
                    format!("it has over {MAX_RANKS} hosts; give fewer"),
                )
                .into());
            }
        }
        if hosts.is_empty() {
            return Err(FileError::new(
                path,
                None,
                "it names no host; write a line such as `node1 slots=2` for each",
            )
            .into());
        }
        let slots = hosts.into_iter().flat_map(|(name, slots)| std::iter::repeat_n(name, slots));
        Ok(Self { path: path.to_owned(), slots: slots.take(MAX_RANKS).collect() })
    }

    pub fn slots(&self) -> usize {
        self.slots.len()
    }
}

/// `NAME`, `NAME slots=N`, or MPICH's `NAME:N`. A name goes into commands, so it must be a plain one.
fn host(line: &str) -> Result<(&str, usize), String> {
    let (first, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    let rest = rest.to_lowercase().replace('=', " ");
    let (name, slots) = match (first.split_once(':'), &Vec::from_iter(rest.split_whitespace())[..])
    {
        (Some(both), []) => both,
        (None, []) => (first, "1"),
        (None, ["slots", slots] | ["slots", slots, "max_slots" | "max-slots", _]) => {
            (first, *slots)
        }
        _ => ("", ""),
    };
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    let name = first
        .get(..name.len())
        .filter(|it| !it.is_empty() && !it.starts_with('-') && it.chars().all(is_plain));
    name.zip(slots.parse().ok().filter(|slots| (1..=MAX_RANKS).contains(slots))).ok_or_else(|| {
        format!("cannot read `{line:.60}`; write a name or an IPv4 address, and if it takes several ranks `slots=N`, from 1 to {MAX_RANKS}")
    })
}

impl Options {
    pub(crate) fn check_ranks(&self) -> Result<(), PlanError> {
        let most = self.hosts.as_ref().map_or(MAX_RANKS, Hosts::slots);
        if let Some(ranks) = self.ranks.iter().find(|ranks| !(1..=most).contains(ranks)) {
            let why = self.hosts.as_ref().map(|it| format!(", the slots of {}", it.path.display()));
            let cause = format!(
                "{ranks} is out of range; give a number from 1 to {most}{}",
                why.unwrap_or_default()
            );
            return Err(PlanError::option("--ranks", cause));
        }
        Ok(())
    }

    /// One rank always runs on this machine.
    pub(crate) fn seat(&self, task: Task, ranks: usize) -> Task {
        let hosts =
            self.hosts.iter().filter(|_| ranks > 1).flat_map(|it| it.slots.iter().take(ranks));
        Task {
            ranks: Some(ranks).filter(|&ranks| ranks > 1),
            hosts: hosts.cloned().collect(),
            ..task
        }
    }

    /// The same for every number of ranks, so that more of them means more cores.
    pub(crate) fn default_threads(&self, machine: &Machine) -> usize {
        let most = self.seat(Task::default(), self.ranks.iter().copied().max().unwrap_or(1));
        (machine.default_threads() / most_on_a_host(&most)).max(1)
    }
}

pub(crate) fn most_on_a_host(task: &Task) -> usize {
    task.hosts.chunk_by(|a, b| a == b).map(<[_]>::len).max().unwrap_or(task.rank_count())
}

pub(crate) fn seating(task: &Task) -> Seating<'_> {
    Seating { ranks: task.rank_count(), hosts: &task.hosts, is_control: false }
}

/// Another backend's options of the same names mean something else.
pub(crate) fn layout(contender: &Contender, task: &Task) -> Result<Layout, String> {
    let none = Default::default();
    Layout::of(
        if contender.name() == "native" { contender.options() } else { &none },
        task.rank_count(),
    )
}

pub(crate) fn require(
    benchmark: Benchmark<'_>,
    task: &Task,
    contender: &Contender,
) -> Result<(), PlanError> {
    let check = || {
        let layout = layout(contender, task)?;
        match benchmark {
            Benchmark::Workload(subject) => {
                layout.first_nodes(&subject.model)?;
                layout.divides(task.batch, task.mode == Mode::Train)
            }
            Benchmark::Own(_) if layout.ranks() * layout.micro > 1 => Err(
                "a model of your own has a fixed batch, which cannot be shared; name a workload"
                    .to_owned(),
            ),
            Benchmark::Own(_) => Ok(()),
        }
    };
    check().map_err(|cause| {
        PlanError::option(
            "--ranks",
            format!("`{}` on {}: {cause}", contender.typed(), task.workload),
        )
    })
}

/// One process that computes what the contender's ranks should: on the whole batch at once, unless
/// each share has statistics of its own.
pub(crate) fn reference(plain: &Contender, contender: &Contender, case: &Case) -> Contender {
    let (mut reference, shares) =
        (plain.clone(), layout(contender, &case.task).map_or(1, |it| it.shares()));
    if shares > 1 && case.definition().is_ok_and(|it| it.model.normalises_over_batch(&it.entry)) {
        reference = reference.with_option("micro", shares);
    }
    if contender.name() == "native" && contender.has_option("stale", "on") {
        reference = reference.with_option("stale", "on");
    }
    reference
}

pub(crate) fn warning(contender: &Contender, case: &Case) -> Option<String> {
    let layout = layout(contender, &case.task).ok().filter(|layout| layout.micro > 1)?;
    let definition = case.definition().ok()?;
    let samples = case.task.batch / layout.shares();
    definition.model.normalises_over_batch(&definition.entry).then(|| {
        format!("its batch normalisation sees only {samples} samples at a time, so it may learn otherwise")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Vec<String>, String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        Hosts::read(file.path()).map(|hosts| hosts.slots).map_err(|error| error.to_string())
    }

    #[test]
    fn host_files_read_as_mpi_and_schedulers_write_them() {
        for text in [
            "a slots=2\nb\n",
            "\u{feff}# two\r\n\ta\tSlots = 2 max_slots=4 # big\r\n\r\nb",
            "a:2\nb:1",
            "a\nb\na",
        ] {
            assert_eq!(read(text).unwrap(), ["a", "a", "b"], "{text}");
        }
        for text in ["a\n-oProxyCommand=x", "a\nb;c", "a\nb slots=0", "a\nb cores=2", "a\nb:x"] {
            assert!(read(text).unwrap_err().contains("line 2"), "{text}");
        }
        assert!(read("# none\n").unwrap_err().contains("names no host"));
    }
}
