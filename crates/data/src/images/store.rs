//! Labelled images as samples, wherever their pixels lie.

use std::sync::OnceLock;

use fathomer_tensor::{Tensor, Tensors};
use rand::Rng;
use sha2::{Digest, Sha256};

use super::augment::{self, Changes, Painter};
use super::imitation;
use super::picture::Picture;
use crate::files::tree::Tree;
use crate::prefetch::map_in_parallel;
use crate::samples::{Draws, Request, Samples, stream};
use crate::{Crop, DataError, Facts, Flip, ImageSet, Images};

/// Centre crops are kept if all of them fit in this.
const MAX_CACHE_BYTES: usize = 512 << 20;
/// Files up to this in all take a few seconds to decode, so a broken one is found at the start.
const MAX_EAGER_BYTES: u64 = 128 << 20;
/// Hashing every file of ImageNet would take longer than most runs.
const MAX_HASHED_FILES: usize = 10_000;

pub(super) enum Pixels {
    /// Pictures of these channels, height and width, side by side.
    Packed {
        shape: [usize; 3],
        bytes: Vec<u8>,
    },
    /// Each row's number in the tree.
    Files {
        tree: Box<Tree>,
        files: Vec<usize>,
    },
    Generated {
        seed: u64,
    },
}

pub(super) struct Store {
    source: Images,
    painter: Painter,
    pixels: Pixels,
    /// Each row has exactly one, but for chest X-rays.
    labels: Vec<Vec<u32>>,
    classes: usize,
    groups: Option<Vec<usize>>,
    /// One for each row, or none.
    centres: Vec<OnceLock<Vec<u8>>>,
}

impl Store {
    pub fn new(source: &Images, pixels: Pixels, labels: Vec<Vec<u32>>, classes: usize) -> Self {
        let bytes = labels.len() * source.usual.channels() * source.side.pow(2);
        let is_cached = bytes <= MAX_CACHE_BYTES && !matches!(pixels, Pixels::Packed { .. });
        let centres = vec![OnceLock::new(); if is_cached { labels.len() } else { 0 }];
        let painter = Painter::new(source);
        Self { source: *source, painter, pixels, labels, classes, groups: None, centres }
    }

    pub fn grouped(self, groups: Vec<usize>) -> Self {
        Self { groups: Some(groups), ..self }
    }

    pub fn facts(&self) -> Facts {
        Facts { classes: self.classes, ..Facts::default() }
    }

    /// Decodes every file of a small set.
    pub fn read_if_small(&self) -> Result<(), DataError> {
        let Pixels::Files { tree, files } = &self.pixels else { return Ok(()) };
        let left =
            files.iter().try_fold(MAX_EAGER_BYTES, |left, &f| left.checked_sub(tree.size(f)));
        let rows: Vec<_> = (0..left.map_or(0, |_| files.len())).collect();
        map_in_parallel(&rows, |&row| self.centre(row).map(drop)).into_iter().collect()
    }

    fn whole(&self, row: usize) -> Result<Picture<'_>, DataError> {
        let picture = match &self.pixels {
            &Pixels::Packed { shape: [channels, height, width], ref bytes } => {
                let size = channels * height * width;
                Picture::new([height, width], &bytes[row * size..][..size])
            }
            Pixels::Files { tree, files } => super::read(tree, files[row])?,
            &Pixels::Generated { seed } => imitation::picture(&self.source, seed, row),
        };
        Ok(if self.source.usual.channels() == 1 { picture.into_grey() } else { picture })
    }

    fn centre(&self, row: usize) -> Result<Picture<'_>, DataError> {
        let cut = || {
            let whole = self.whole(row)?;
            let cuts = augment::centre(&self.source, whole.size);
            Ok::<_, DataError>(whole.cut(cuts))
        };
        let Some(cached) = self.centres.get(row) else { return cut() };
        let planes = match cached.get() {
            Some(planes) => planes,
            None => cut().map(|picture| cached.get_or_init(|| picture.planes.into_owned()))?,
        };
        Ok(Picture::new([self.source.side; 2], &planes[..]))
    }

    fn augmented(
        &self,
        row: usize,
        place: usize,
        draws: Draws,
    ) -> Result<(Picture<'_>, Changes), DataError> {
        let random = &mut draws.for_sample(place);
        let picture = match self.source.augment.crop {
            Crop::Centre | Crop::Shifted(_) | Crop::Reflected(_) => self.centre(row)?,
            Crop::Anywhere | Crop::Resized => {
                let whole = self.whole(row)?;
                let cuts = augment::random_cut(&self.source, whole.size, random);
                whole.cut(cuts)
            }
        };
        let is_flipped = match self.source.augment.flip {
            Flip::Never => false,
            Flip::Random => random.random(),
            Flip::Alternating => {
                stream("flip", [draws.seed, row as u64, 0]).random::<bool>()
                    ^ (draws.epoch % 2 == 1)
            }
        };
        Ok((picture, Changes::draw(&self.source, is_flipped, random)))
    }

    fn labels_of(&self, rows: &[usize]) -> Tensor {
        let labels = rows.iter().map(|&row| &self.labels[row]);
        if self.source.usual != ImageSet::ChestXray {
            return Tensor::i64([rows.len()], labels.map(|labels| labels[0].into()).collect());
        }
        let classes = 0..self.classes as u32;
        let marks =
            labels.flat_map(|own| classes.clone().map(|class| f32::from(own.contains(&class))));
        Tensor::f32([rows.len(), self.classes], marks.collect())
    }
}

impl Samples for Store {
    fn count(&self) -> usize {
        self.labels.len()
    }

    fn group(&self, row: usize) -> usize {
        self.groups.as_ref().map_or(row, |groups| groups[row])
    }

    fn batch(&self, &Request { rows, draws, .. }: &Request<'_>) -> Result<Tensors, DataError> {
        let shape = [rows.len(), self.source.usual.channels(), self.source.side, self.source.side];
        let mut values = Vec::with_capacity(shape.iter().product());
        for (place, &row) in rows.iter().enumerate() {
            let (picture, changes) = match draws {
                Some(draws) => self.augmented(row, place, draws)?,
                None => (self.centre(row)?, Changes::default()),
            };
            self.painter.paint(&picture, &changes, &mut values);
        }
        let images = Tensor::f32(shape, values);
        Ok([("images".to_owned(), images), ("labels".to_owned(), self.labels_of(rows))].into())
    }

    fn hash(&self, rows: &[usize], hasher: &mut Sha256) {
        let Images { usual, side, .. } = self.source;
        hasher.update(format!("images {} {:?}\n", rows.len(), [usual.channels(), side, side]));
        match &self.pixels {
            Pixels::Packed { shape, bytes } => {
                let size = shape.iter().product::<usize>();
                rows.iter().for_each(|row| hasher.update(&bytes[row * size..][..size]));
            }
            Pixels::Files { tree, files } => {
                for &row in rows.iter().step_by(rows.len().div_ceil(MAX_HASHED_FILES)) {
                    // The batch that needs an unreadable file reports it.
                    let file = tree.read(&tree.samples()[files[row]]);
                    hasher.update(file.map(|file| file.bytes).unwrap_or_default());
                }
            }
            Pixels::Generated { seed } => hasher.update(seed.to_le_bytes()),
        }
        hasher.update(format!("labels {} []\n", rows.len()));
        for labels in rows.iter().map(|&row| &self.labels[row]) {
            labels.iter().for_each(|label| hasher.update(label.to_le_bytes()));
            if usual == ImageSet::ChestXray {
                hasher.update(u32::MAX.to_le_bytes());
            }
        }
    }
}
