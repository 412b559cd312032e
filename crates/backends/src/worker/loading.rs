//! The calls of a worker that is a data loader.

use std::time::{Duration, Instant};

use super::{Endable, Fault, FaultKind, Worker, refusal};
use crate::protocol::{LOADER, Loaded, LoaderJob, Reply, Request, Show, Take, Taken};

/// A large dataset is given time to be converted even at fifty samples a second.
const A_SAMPLE: Duration = Duration::from_millis(20);

impl Worker {
    pub fn convert(&mut self, job: LoaderJob) -> Result<(), Fault> {
        self.require_loader()?;
        let (deadline, phase) =
            (self.work_deadline.max(A_SAMPLE * job.samples as u32), "converting the data");
        match self.ask(&Request::Convert { job }, deadline, phase)? {
            Reply::Done => Ok(()),
            other => Err(refusal(&mut self.link, other, "done", phase)),
        }
    }

    pub fn open(&mut self, job: LoaderJob) -> Result<Loaded, Fault> {
        self.require_loader()?;
        let phase = "opening the data";
        match self.ask(&Request::Open { job }, self.work_deadline, phase)? {
            Reply::Loaded(loaded) => Ok(loaded),
            other => Err(refusal(&mut self.link, other, "loaded", phase)),
        }
    }

    pub fn show(&mut self, request: Show) -> Result<(), Fault> {
        self.command(&Request::Show(request), "giving checked batches")
    }

    /// Gives as many batches as were asked for, in no more time than it took to answer.
    pub fn take(&mut self, request: Take) -> Result<Taken, Fault> {
        let Take { time, pause_seconds } = request;
        let planned =
            Duration::from_secs_f64(time.min_seconds + pause_seconds * time.min_steps as f64);
        let (phase, asked) = ("giving batches", Instant::now());
        let taken = match self.ask(&Request::Take(request), self.work_deadline + planned, phase)? {
            Reply::Taken(taken) => taken,
            other => return Err(refusal(&mut self.link, other, "taken", phase)),
        };
        match super::implausible(&time, &taken.wait_seconds, asked.elapsed()) {
            Some(cause) => Err(self.link.broke_protocol(phase, &cause)),
            None => Ok(taken),
        }
    }

    pub fn stages(&mut self, samples: usize) -> Result<Option<[f64; 3]>, Fault> {
        let phase = "timing its stages";
        match self.ask(&Request::Stages { samples }, self.work_deadline, phase)? {
            Reply::Staged(staged) => Ok(staged.seconds),
            other => Err(refusal(&mut self.link, other, "staged", phase)),
        }
    }

    fn require_loader(&mut self) -> Result<(), Fault> {
        match self.hello.jobs.iter().any(|kind| kind == LOADER) {
            true => Ok(()),
            false => Err(self.fault(FaultKind::Unsupported, "it is not a data loader".to_owned())),
        }
    }
}
