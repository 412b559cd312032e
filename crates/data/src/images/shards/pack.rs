//! Writes images as shards, shuffled, and in forms that every library reads alike.

use std::fs;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::sync::Arc;

use image::ImageFormat;
use rand::seq::SliceRandom;

use super::{FORMAT, INDEX, Index, Sample, Shard};
use crate::file::File;
use crate::images::encode::{Encoding, encode};
use crate::images::store::Store;
use crate::images::{decode, region};
use crate::samples::stream;
use crate::{Augment, DataError, Dataset, ImageSet, Images, Split, prefetch};

const SHARD_BYTES: u64 = 128 << 20;
const TAR_BLOCK: u64 = 512;
const JPEG_QUALITY: u8 = 95;

#[derive(Clone, Copy)]
pub struct Packing {
    /// What a folder of datasets stands for.
    pub usual: ImageSet,
    /// Only so many of each split, drawn at random.
    pub limit: Option<usize>,
    pub has_test: bool,
    /// Whether each image is decoded, which finds the broken ones. Otherwise it is only copied.
    pub verifies: bool,
}

/// All but the bytes and the sentences are of the training split.
#[derive(Clone, Debug, Default)]
pub struct Packed {
    pub name: String,
    pub classes: Vec<String>,
    /// In the shards' order.
    pub labels: Vec<u32>,
    pub test_samples: usize,
    pub bytes: u64,
    /// Height and width, if they are known and all have the same.
    pub size: Option<[usize; 2]>,
    /// Whether none is compressed.
    pub is_raw: bool,
    pub notes: Vec<String>,
    /// One for each image that was left out.
    pub problems: Vec<String>,
}

struct Image {
    bytes: Vec<u8>,
    label: u32,
    size: Option<[usize; 2]>,
    is_rewritten: bool,
}

/// Reads labelled images wherever `train` would, and writes them into an existing folder.
pub fn pack(from: &Path, out: &Path, packing: Packing) -> Result<Packed, DataError> {
    let (mut index, mut packed) = (Index::default(), Packed::default());
    let source = Images {
        usual: packing.usual,
        side: 1,
        resize: 1,
        normalise: None,
        augment: Augment::NONE,
    };
    for split in [Split::Train, Split::Test].into_iter().take(1 + usize::from(packing.has_test)) {
        let dataset = Arc::new(Dataset::of_unread_images(&source, from, split)?);
        let mut rows = Vec::from_iter((0..dataset.samples()).map(|at| dataset.stored_row(at)));
        packed.notes.extend(dataset.notes(crate::Shapes::Bucketed));
        if packing.verifies {
            rows.shuffle(&mut stream("shards", [0; 3]));
        }
        if let Some(limit) = packing.limit.filter(|&limit| limit < rows.len()) {
            packed
                .notes
                .push(format!("Of {} samples, only {limit} are kept: a random draw.", rows.len()));
            rows.truncate(limit);
        }
        (index.name, index.classes) =
            (dataset.name().to_owned(), store(&dataset).classes().to_vec());
        let count = rows.len();
        let shards = write(out, split, count, &mut packed, move |at| {
            let (file, label) = store(&dataset).file(rows[at])?;
            if packing.verifies {
                plain(file, label, !store(&dataset).has_loose_files())
            } else {
                Ok(Image { bytes: file.bytes, label, size: None, is_rewritten: false })
            }
        })?;
        *if split == Split::Train { &mut index.train } else { &mut index.test } = shards;
    }
    if packed.labels.is_empty() {
        let cause = format!("none of its images can be read, as {}", packed.problems[0]);
        return Err(DataError::invalid(from, cause, "`fathomer data check` lists them all"));
    }
    finish(out, index, packed)
}

/// Of images that `make` gives by number, each as rows of red, green and blue with its label.
pub fn pack_made(
    out: &Path,
    (name, classes): (&str, usize),
    (count, size, encoding): (usize, [usize; 2], Encoding),
    make: impl Fn(usize) -> (Vec<u8>, u32) + Send + Sync + 'static,
) -> Result<Packed, DataError> {
    let mut packed = Packed::default();
    let train = write(out, Split::Train, count, &mut packed, move |at| {
        let (pixels, label) = make(at);
        Ok(Image {
            bytes: encode(&pixels, size, encoding),
            label,
            size: Some(size),
            is_rewritten: false,
        })
    })?;
    let classes = (0..classes).map(|class| class.to_string()).collect();
    finish(out, Index { name: name.to_owned(), classes, train, ..Index::default() }, packed)
}

fn store(dataset: &Dataset) -> &Store {
    dataset.stored().expect("it was opened as images")
}

/// Libraries differ on turned images, on CMYK and on the rarer formats, so those are written anew.
fn plain(file: File, label: u32, keeps_raw: bool) -> Result<Image, DataError> {
    if let Some((size, _)) = decode::own_ppm(&file.bytes).filter(|_| keeps_raw) {
        return Ok(Image { bytes: file.bytes, label, size: Some(size), is_rewritten: false });
    }
    let image = decode::upright(&file)?;
    let size = [image.height(), image.width()].map(|side| side as usize);
    let encoding = match image::guess_format(&file.bytes) {
        Ok(ImageFormat::Jpeg) if region::plain_jpeg(&file.bytes).is_some() => None,
        Ok(ImageFormat::Jpeg) => Some(Encoding::Jpeg(JPEG_QUALITY)),
        Ok(ImageFormat::Png) if decode::is_plain_png(&file.bytes) => None,
        _ => Some(Encoding::Png),
    };
    let bytes = encoding.map_or(file.bytes, |it| encode(&image.into_rgb8(), size, it));
    Ok(Image { bytes, label, size: Some(size), is_rewritten: encoding.is_some() })
}

fn write(
    out: &Path,
    split: Split,
    count: usize,
    packed: &mut Packed,
    make: impl Fn(usize) -> Result<Image, DataError> + Send + Sync + 'static,
) -> Result<Vec<Shard>, DataError> {
    const AT_ONCE: usize = 16;
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let some = move |group: u64| {
        Vec::from_iter((group as usize * AT_ONCE..count).take(AT_ONCE).map(&make))
    };
    let stem = if split == Split::Train { "train" } else { "test" };
    let (mut writer, mut rewritten) = (Writer { out, stem, shards: Vec::new(), tar: None }, 0);
    for image in prefetch(0..count.div_ceil(AT_ONCE) as u64, cores, some).flatten() {
        let Ok(image) = image.map_err(|problem| packed.problems.push(problem.to_string())) else {
            continue;
        };
        if split == Split::Train {
            let is_first = packed.labels.is_empty();
            packed.size = image.size.filter(|_| is_first || packed.size == image.size);
            packed.is_raw = (is_first || packed.is_raw) && image.bytes.starts_with(b"P6");
            packed.labels.push(image.label);
        } else {
            packed.test_samples += 1;
        }
        rewritten += usize::from(image.is_rewritten);
        writer.add(&image).map_err(|cause| DataError::unwritable(out, cause))?;
    }
    packed.notes.extend(
        (rewritten > 0)
            .then(|| format!("Written anew as upright RGB, in the {stem} split: {rewritten}.")),
    );
    writer.close().map_err(|cause| DataError::unwritable(out, cause))?;
    Ok(writer.shards)
}

/// The index comes last, so a folder that has one is whole.
fn finish(out: &Path, index: Index, mut packed: Packed) -> Result<Packed, DataError> {
    let index = Index { format: FORMAT, ..index };
    let text = serde_json::to_vec(&index).expect("an index is plain data");
    fs::write(out.join(INDEX), &text).map_err(|cause| DataError::unwritable(out, cause))?;
    let shards = index.train.iter().chain(&index.test).map(|shard| shard.bytes);
    let mut said = std::collections::BTreeSet::new();
    packed.notes.retain(|note| said.insert(note.clone()));
    Ok(Packed {
        bytes: shards.sum::<u64>() + text.len() as u64,
        name: index.name,
        classes: index.classes,
        ..packed
    })
}

struct Writer<'a> {
    out: &'a Path,
    stem: &'a str,
    shards: Vec<Shard>,
    tar: Option<tar::Builder<BufWriter<fs::File>>>,
}

impl Writer<'_> {
    /// As WebDataset has it: the image, and then its class under the same name.
    fn add(&mut self, image: &Image) -> io::Result<()> {
        if self.shards.last().is_none_or(|shard| shard.bytes >= SHARD_BYTES) {
            self.close()?;
            let file = format!("{}-{:05}.tar", self.stem, self.shards.len());
            let stream = BufWriter::with_capacity(1 << 20, fs::File::create(self.out.join(&file))?);
            self.tar = Some(tar::Builder::new(stream));
            self.shards.push(Shard { file, bytes: 0, samples: Vec::new() });
        }
        let number = self.shards.len() - 1;
        let (shard, tar) = (&mut self.shards[number], self.tar.as_mut().expect("one is open"));
        let extension = match image.bytes[..] {
            [0xff, ..] => "jpg",
            [b'P', ..] => "ppm",
            _ => "png",
        };
        let (key, label) =
            (format!("{number:05}-{:06}", shard.samples.len()), image.label.to_string());
        let (len, checksum) = (image.bytes.len() as u32, crc32fast::hash(&image.bytes));
        shard.samples.push(Sample(shard.bytes + TAR_BLOCK, len, checksum, image.label));
        for (extension, bytes) in [(extension, &image.bytes[..]), ("cls", label.as_bytes())] {
            let mut header = tar::Header::new_ustar();
            header.set_size(bytes.len() as u64);
            header.set_mode(0o644);
            tar.append_data(&mut header, format!("{key}.{extension}"), bytes)?;
            shard.bytes += TAR_BLOCK + (bytes.len() as u64).next_multiple_of(TAR_BLOCK);
        }
        Ok(())
    }

    fn close(&mut self) -> io::Result<()> {
        let Some((tar, shard)) = self.tar.take().zip(self.shards.last_mut()) else { return Ok(()) };
        shard.bytes += 2 * TAR_BLOCK;
        tar.into_inner()?.flush()
    }
}
