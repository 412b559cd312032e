//! MNIST and Fashion-MNIST: IDX files of unsigned bytes.

use std::path::Path;

use super::find::{Packed, Publisher};
use crate::file::File;
use crate::layout::Layout;
use crate::{DataError, Split};

pub(super) const PUBLISHER: Publisher = Publisher { layout: LAYOUT, classes: DIGITS, read };
const DIGITS: [&str; 10] = ["0", "1", "2", "3", "4", "5", "6", "7", "8", "9"];
const GARMENTS: [&str; 10] = [
    "T-shirt/top",
    "Trouser",
    "Pullover",
    "Dress",
    "Coat",
    "Sandal",
    "Shirt",
    "Sneaker",
    "Bag",
    "Ankle boot",
];
const SHAPE: [usize; 3] = [1, 28, 28];

/// Fashion-MNIST's files have MNIST's names, so each split is told by its first labels.
const FASHION_LABELS: [[u8; 10]; 2] =
    [[9, 0, 0, 3, 0, 2, 7, 2, 5, 5], [9, 2, 1, 1, 6, 1, 4, 6, 5, 7]];

const LAYOUT: Layout = Layout {
    dataset: "MNIST",
    expected: "the folder that holds train-images-idx3-ubyte or its .gz, or of other images",
    names: &["mnist"],
    folders: &[""],
    owns: |name| {
        // Some unpackers restore the older spelling, `train-images.idx3-ubyte`.
        let name = name.strip_suffix(".gz").unwrap_or(name).replace('.', "-");
        matches!(
            name.split_once('-'),
            Some(("train" | "t10k", "images-idx3-ubyte" | "labels-idx1-ubyte"))
        )
    },
};

fn read(path: &Path, split: Split) -> Result<Packed, DataError> {
    let prefix = match split {
        Split::Train => "train",
        Split::Test | Split::Scored => "t10k",
    };
    let found = LAYOUT.read(path, &|_, name| name.starts_with(prefix))?;
    let image_file =
        found.matching(&format!("{prefix}-images-idx3-ubyte"), |name| name.contains("images"))?[0];
    let label_file =
        found.matching(&format!("{prefix}-labels-idx1-ubyte"), |name| name.contains("labels"))?[0];
    let (images, pixels) = idx(image_file, &SHAPE[1..])?;
    let (count, labels) = idx(label_file, &[])?;
    if images != count {
        let name = image_file.name();
        return Err(label_file.damaged(format!("{count} labels for the {images} images of {name}")));
    }
    if let Some(index) = labels.iter().position(|&label| label > 9) {
        let label = labels[index];
        return Err(label_file.damaged(format!("image {index} has the label {label}, above 9")));
    }
    let fashion = FASHION_LABELS.iter().any(|first| labels.starts_with(first));
    let (name, classes) = if fashion { ("fashion-mnist", GARMENTS) } else { ("mnist", DIGITS) };
    Ok(Packed { name, classes, shape: SHAPE, pixels: pixels.to_vec(), labels: labels.to_vec() })
}

/// The number of items in an IDX file, and their bytes.
fn idx<'a>(file: &'a File, item_shape: &[usize]) -> Result<(usize, &'a [u8]), DataError> {
    let rank = 1 + item_shape.len();
    let Some((header, body)) = file.bytes.split_at_checked(4 + 4 * rank) else {
        return Err(file.damaged("it is cut short within its header"));
    };
    if header[..4] != [0, 0, 8, rank as u8] {
        return Err(file.damaged(format!("this is not an idx{rank} file of unsigned bytes")));
    }
    let sizes = header[4..].as_chunks().0.iter().map(|&size| u32::from_be_bytes(size) as usize);
    let sizes: Vec<_> = sizes.collect();
    let (count, shape) = (sizes[0], &sizes[1..]);
    if shape != item_shape {
        return Err(file.damaged(format!("its images are {shape:?}, not {item_shape:?}")));
    }
    let (promised, held) = (count.saturating_mul(shape.iter().product()), body.len());
    if count == 0 {
        Err(file.damaged("it holds no samples"))
    } else if held != promised {
        let fault = if held < promised { "cut short" } else { "too long" };
        Err(file.damaged(format!("it is {fault}: {held} bytes of data, not {promised}")))
    } else {
        Ok((count, body))
    }
}
