//! CIFAR-10, binary version: records of a label byte and three planes of pixels.

use std::path::Path;

use super::find::{Packed, Publisher};
use crate::layout::{Files, Layout};
use crate::{DataError, Split};

pub(super) const PUBLISHER: Publisher = Publisher { layout: LAYOUT, classes: CLASSES, read };
pub(super) const ARCHIVE: &str = "cifar-10-binary.tar.gz";
const CLASSES: [&str; 10] =
    ["airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"];
const SHAPE: [usize; 3] = [3, 32, 32];
const RECORD_BYTES: usize = 1 + 3 * 32 * 32;
const TRAIN: &[&str] =
    &["data_batch_1", "data_batch_2", "data_batch_3", "data_batch_4", "data_batch_5"];
const TEST: &[&str] = &["test_batch"];
const GET_BINARY: &str = "download the binary version, cifar-10-binary.tar.gz";

/// The Python and Matlab versions are found too, so that we can say what they are.
const LAYOUT: Layout = Layout {
    dataset: "CIFAR-10",
    expected: "cifar-10-binary.tar.gz, the folder that holds data_batch_1.bin, or other images",
    names: &["cifar10batchesbin", "cifar10binary", "cifar10", "cifar10batchespy", "cifar10python"],
    folders: &[""],
    owns: |name| {
        let (stem, extension) = name.split_once('.').unwrap_or((name, ""));
        (TRAIN.contains(&stem) || TEST.contains(&stem))
            && ["bin", "bin.gz", "", "mat"].contains(&extension)
    },
};

fn read(path: &Path, split: Split) -> Result<Packed, DataError> {
    let stems = match split {
        Split::Train => TRAIN,
        Split::Test | Split::Scored => TEST,
    };
    let found = LAYOUT.read(path, &|_, name| stems.iter().any(|stem| name.starts_with(stem)))?;
    refuse_other_versions(&found)?;
    let (mut pixels, mut labels) = (Vec::new(), Vec::new());
    for stem in stems {
        let wanted = format!("{stem}.bin");
        let file = found.matching(&wanted, |name| name.starts_with(&wanted))?[0];
        let (records, rest) = file.bytes.as_chunks::<RECORD_BYTES>();
        if file.bytes.starts_with(&[0x80]) {
            return Err(DataError::invalid(&file.path, "this is a Python pickle", GET_BINARY));
        }
        if !rest.is_empty() {
            let size = file.bytes.len();
            return Err(file.damaged(format!(
                "it is cut short or not CIFAR-10: {size} bytes are not whole records of {RECORD_BYTES}"
            )));
        }
        for (index, [label, image @ ..]) in records.iter().enumerate() {
            if *label > 9 {
                return Err(file.damaged(format!("image {index} has the label {label}, above 9")));
            }
            labels.push(*label);
            pixels.extend_from_slice(image);
        }
    }
    Ok(Packed { name: "cifar10", classes: CLASSES, shape: SHAPE, pixels, labels })
}

fn refuse_other_versions(found: &Files) -> Result<(), DataError> {
    let binary = found.files.iter().any(|file| file.name().to_lowercase().contains(".bin"));
    match found.files.first() {
        Some(file) if !binary => {
            let cause = "this is the Python or Matlab version of CIFAR-10";
            Err(DataError::invalid(&file.path, cause, GET_BINARY))
        }
        _ => Ok(()),
    }
}
