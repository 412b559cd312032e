//! The data that every loader's copy is made from, and what is done to its images.

use std::path::Path;

use fathomer_backends::native::images;
use fathomer_backends::protocol::{LoaderJob, Transform};
use fathomer_data::{
    DataError, Dataset, Encoding, ImageSet, Packed, Packing, Shelf, Split, pack, pack_made,
};
use fathomer_fetch::Fetcher;
use fathomer_results::DataInfo;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::Settings;
use crate::{Event, PlanError, Progress, download};

const USUAL_LIMIT: usize = 50_000;
/// The study's RANDOM, without the tenth that it holds out.
const RANDOM_SAMPLES: usize = 45_000;
const RANDOM_CLASSES: usize = 20;
const RANDOM_SIDE: usize = 256;
const MAX_RANDOM_SAMPLES: usize = 2_000_000;
/// Square images up to this side are shifted, as CIFAR-10's are.
const LARGEST_SHIFTED: usize = 64;
const NAMED_PROBLEMS: usize = 20;

const IMAGENET: Transform = Transform {
    side: 224,
    shift: None,
    area: [0.08, 1.0],
    aspect: [0.75, 4.0 / 3.0],
    flip: 0.5,
    mean: [0.485, 0.456, 0.406],
    deviation: [0.229, 0.224, 0.225],
};

pub(super) struct Stock {
    pub packed: Packed,
    /// With all that does not depend on the loader or the task.
    pub job: LoaderJob,
    /// Gives what the steady transform makes of each sample, by the exact decoder and scaler.
    pub reference: Dataset,
    pub info: DataInfo,
}

impl Stock {
    pub fn new(
        settings: &Settings,
        scratch: &Path,
        progress: &mut dyn Progress,
    ) -> Result<Self, PlanError> {
        let (source, data) = (folder(scratch, "source")?, &settings.data);
        let is_word = |word: &str| data.as_os_str() == word && !data.exists();
        progress.event(Event::Note("Reading the data, and writing it as shards."));
        let packing = |usual| Packing {
            usual,
            limit: settings.limit.or(Some(USUAL_LIMIT)),
            has_test: false,
            verifies: true,
        };
        let packed = if is_word("random") {
            random(&source, settings.limit.unwrap_or(RANDOM_SAMPLES), settings.seed)?
        } else if is_word("cifar10") {
            cifar(&source, packing(ImageSet::Cifar10), progress)?
        } else {
            pack(data, &source, packing(ImageSet::ImageNet))?
        };

        let mut notes = packed.notes.clone();
        if let count @ 1.. = packed.problems.len() {
            let more =
                if count > NAMED_PROBLEMS { " `fathomer data check` lists them all." } else { "" };
            notes.push(format!("Left out, as they cannot be read: {count}.{more}"));
            notes.extend(
                packed.problems.iter().take(NAMED_PROBLEMS).map(|problem| format!("{problem}.")),
            );
        }
        notes.iter().for_each(|note| progress.event(Event::Note(note)));

        let is_small = |&[height, width]: &[usize; 2]| {
            height == width
                && (16..=LARGEST_SHIFTED).contains(&width)
                && settings.side.is_none_or(|side| side == width)
        };
        let transform = match packed.size.filter(is_small) {
            Some([side, _]) => Transform { side, shift: Some(side / 8), ..IMAGENET },
            None => Transform { side: settings.side.unwrap_or(IMAGENET.side), ..IMAGENET },
        };
        let reference = Dataset::of_shards(
            &images(transform.steady()),
            Shelf::Folder(source.clone()),
            Split::Train,
        )?;
        let (samples, hash) = (packed.labels.len(), reference.hash());
        let info = DataInfo {
            name: packed.name.clone(),
            generated: is_word("random"),
            dataset_hash: Some(hash.clone()),
            hash,
            samples: Some(samples as u64),
            notes,
            ..DataInfo::default()
        };
        let raw = packed.size.filter(|_| packed.is_raw);
        let job = LoaderJob {
            source,
            samples,
            raw,
            transform,
            ranks: 1,
            readers: settings.readers(),
            seed: settings.seed,
            ..LoaderJob::default()
        };
        Ok(Self { packed, job, reference, info })
    }

    /// Without names: the study's classes for its data, and otherwise the first two that have images.
    pub fn labels_of(&self, names: &[String]) -> Result<Vec<u32>, PlanError> {
        let Packed { classes, labels, name, .. } = &self.packed;
        let find = |name: &str| classes.iter().position(|class| class == name).map(|at| at as u32);
        if names.is_empty() {
            let studied = match name.as_str() {
                "cifar10" => find("dog").zip(find("truck")),
                "random" => find("0").zip(find("13")),
                _ => None,
            };
            let present = (0..classes.len() as u32).filter(|label| labels.contains(label));
            return Ok(studied.map_or_else(|| present.take(2).collect(), |(a, b)| vec![a, b]));
        }
        let unknown = |name: &str| {
            let some = classes[..classes.len().min(20)].join(", ");
            PlanError::option(
                "--classes",
                format!("the data has no class `{name}`; its first are: {some}"),
            )
        };
        names.iter().map(|name| find(name).ok_or_else(|| unknown(name))).collect()
    }

    /// The ids of an epoch, rising.
    pub fn expected(&self, classes: Option<&[u32]>) -> Vec<usize> {
        let labels = &self.packed.labels;
        (0..labels.len())
            .filter(|&id| classes.is_none_or(|kept| kept.contains(&labels[id])))
            .collect()
    }
}

pub(super) fn folder(parent: &Path, name: &str) -> Result<std::path::PathBuf, DataError> {
    let path = parent.join(name);
    match std::fs::create_dir_all(&path) {
        Ok(()) => Ok(path),
        Err(cause) => Err(DataError::Unwritable { path, cause }),
    }
}

/// JPEGs of noise, at the quality and the colour resolution that Pillow saves by default.
fn random(out: &Path, count: usize, seed: u64) -> Result<Packed, PlanError> {
    if count > MAX_RANDOM_SAMPLES {
        return Err(PlanError::option(
            "--limit",
            format!("at most {MAX_RANDOM_SAMPLES} images are generated"),
        ));
    }
    let make = move |number: usize| {
        let (mut random, mut pixels) =
            (ChaCha8Rng::seed_from_u64(seed), vec![0_u8; 3 * RANDOM_SIDE.pow(2)]);
        random.set_stream(number as u64);
        random.fill(&mut pixels[..]);
        (pixels, random.random_range(0..RANDOM_CLASSES as u32))
    };
    Ok(pack_made(
        out,
        ("random", RANDOM_CLASSES),
        (count, [RANDOM_SIDE; 2], Encoding::Jpeg(75)),
        make,
    )?)
}

/// From the user's folder of datasets, fetched if it is not there.
fn cifar(out: &Path, packing: Packing, progress: &mut dyn Progress) -> Result<Packed, PlanError> {
    let fetcher = Fetcher::from_environment();
    let datasets = fetcher.data_folder()?;
    match pack(&datasets, out, packing) {
        Err(error) if error.is_absent() => {
            let published = fathomer_fetch::Dataset::named("cifar10")?;
            fetcher.dataset(published, &datasets, &mut download::relay(progress))?;
            Ok(pack(&datasets, out, packing)?)
        }
        outcome => Ok(outcome?),
    }
}
