//! The pipeline that `train` uses, as a contender of `loaders`.

use std::sync::Arc;
use std::time::{Duration, Instant};

use fathomer_data::{
    Augment, Crop, DataError, Dataset, Flip, ImageSet, Images, Packing, Pass, Shelf, Split, Stage,
    pack, prefetch,
};
use fathomer_tensor::{Tensor, Tensors};

use super::Outcome;
use crate::protocol::{Loaded, LoaderJob, Reply, Show, Staged, Take, Taken, Transform};
use crate::remote::remote_shelf;

type Batch = (Tensors, Vec<usize>);

pub struct Loader {
    dataset: Arc<Dataset>,
    batches: Box<dyn Iterator<Item = Result<Batch, DataError>>>,
    epoch_batches: usize,
    /// The batches and the samples of this epoch so far.
    given: (usize, u64),
}

/// As the data's readers take it.
pub fn images(Transform { side, shift, area, flip, mean, deviation, .. }: Transform) -> Images {
    let stretched = if area[0] > 1.0 { Crop::Whole } else { Crop::Resized };
    let flip = if flip > 0.0 { Flip::Random } else { Flip::Never };
    let augment = Augment { crop: shift.map_or(stretched, Crop::Shifted), flip, cutout: 0 };
    Images {
        usual: ImageSet::ImageNet,
        side,
        resize: side,
        normalise: Some([mean, deviation]),
        augment,
    }
}

pub fn convert(job: &LoaderJob) -> Outcome<Reply> {
    let copy = Packing { usual: ImageSet::ImageNet, limit: None, has_test: false, verifies: false };
    match pack(&job.source, &job.folder, copy)?.problems.into_iter().next() {
        Some(problem) => Err(problem.into()),
        None => Ok(Reply::Done),
    }
}

impl Loader {
    pub fn open(job: &LoaderJob) -> Outcome<(Self, Reply)> {
        let started = Instant::now();
        let shelf = match &job.remote {
            Some(at) => remote_shelf(&at.address, at.endpoint.as_deref())?,
            None => Shelf::Folder(job.folder.clone()),
        };
        let mut dataset = Dataset::of_shards(&images(job.transform), shelf, Split::Train)?;
        if let Some(classes) = &job.classes {
            dataset = dataset.of_classes(classes).ok_or("no image is of those classes")?;
        }
        let pass = Pass { batch: job.batch, seed: job.seed, rank: job.rank, ranks: job.ranks };
        let (epoch_batches, dataset) = (dataset.pass_batches(pass), Arc::new(dataset));
        if epoch_batches == 0 {
            return Err("there are more ranks than samples".into());
        }
        let shared = dataset.clone();
        let make = move |step| shared.pass_batch(pass, step);
        let batches: Box<dyn Iterator<Item = _>> = match job.workers {
            0 => Box::new((0..).map(make)),
            threads => Box::new(prefetch(0..u64::MAX, threads, make)),
        };
        let build = if cfg!(debug_assertions) { "debug" } else { "release" };
        let ahead = &dataset.read_ahead_samples().to_string();
        let settings = [
            ("format", "tar shards"),
            ("workers", "threads"),
            ("build", build),
            ("read_ahead", ahead),
        ];
        let loaded = Loaded {
            settings: settings.map(|(key, value)| (key.to_owned(), value.to_owned())).into(),
            setup_seconds: started.elapsed().as_secs_f64(),
            ..Loaded::default()
        };
        Ok((Self { dataset, batches, epoch_batches, given: (0, 0) }, Reply::Loaded(loaded)))
    }

    /// With the samples of the epoch, if this is its last batch.
    fn next(&mut self) -> Outcome<(Batch, Option<u64>)> {
        let batch = self.batches.next().expect("epochs never end")?;
        self.given = (self.given.0 + 1, self.given.1 + batch.1.len() as u64);
        let is_last = self.given.0 == self.epoch_batches;
        Ok((batch, is_last.then(|| std::mem::take(&mut self.given).1)))
    }

    pub fn take(&mut self, Take { time, pause_seconds }: Take) -> Outcome<Reply> {
        let (mut taken, started) = (Taken::default(), Instant::now());
        while !time.is_met(taken.wait_seconds.len(), started.elapsed().as_secs_f64()) {
            let clock = Instant::now();
            let ((tensors, ids), epoch) = self.next()?;
            taken.wait_seconds.push(clock.elapsed().as_secs_f64().max(1e-9));
            taken.samples += ids.len() as u64;
            taken.epochs.extend(epoch);
            if pause_seconds > 0.0 {
                let clock = Instant::now();
                std::thread::sleep(Duration::try_from_secs_f64(pause_seconds)?);
                taken.paused_seconds += clock.elapsed().as_secs_f64();
            }
            self.dataset.recycle(tensors);
        }
        Ok(Reply::Taken(taken))
    }

    pub fn show(&mut self, show: &Show) -> Outcome<Reply> {
        let (mut ids, mut labels, mut pixels) = (Vec::new(), Vec::new(), Vec::new());
        let (mut shape, has_ended) = loop {
            let ((tensors, own), epoch) = self.next()?;
            ids.extend(own.into_iter().map(|id| id as i64));
            labels.extend(tensors["labels"].as_i64().into_iter().flatten());
            pixels.extend(tensors["images"].as_f32().filter(|_| show.pixels).into_iter().flatten());
            if epoch.is_some() || ids.len() >= show.samples {
                break (tensors["images"].shape().to_vec(), epoch.is_some());
            }
            self.dataset.recycle(tensors);
        };
        shape[0] = ids.len();
        let lists = [("ids", ids), ("labels", labels)];
        let mut all = Tensors::from(
            lists.map(|(name, list)| (name.to_owned(), Tensor::i64([list.len()], list))),
        );
        all.extend(show.pixels.then(|| ("images".to_owned(), Tensor::f32(shape, pixels))));
        all.insert("ended".to_owned(), Tensor::bool([1], vec![has_ended]));
        fathomer_tensor::save(&show.out, &all)?;
        Ok(Reply::Done)
    }

    /// The quickest of three tries that take turns.
    pub fn stages(&self, samples: usize) -> Outcome<Reply> {
        let (mut seconds, count) = ([f64::INFINITY; 3], samples.min(self.dataset.samples()));
        for attempt in 0..3 {
            let time = |stage| {
                let clock = Instant::now();
                self.dataset.rehearse(count, stage, attempt)?;
                Outcome::Ok(clock.elapsed().as_secs_f64() / count as f64)
            };
            // Every stage reads, but only the first from a store.
            let [read, again] = [time(Stage::Read)?, time(Stage::Read)?];
            let own = [read, time(Stage::Decode)? - again, time(Stage::Transform)? - again];
            seconds.iter_mut().zip(own).for_each(|(least, own)| *least = least.min(own.max(0.0)));
        }
        Ok(Reply::Staged(Staged { seconds: Some(seconds) }))
    }
}
