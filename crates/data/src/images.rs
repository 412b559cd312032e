//! Labelled images.

use std::path::Path;

use crate::samples::Opened;
use crate::{DataError, Facts, Images, Split};

pub(crate) fn open(_: &Images, _: &Path, _: Split) -> Result<Opened, DataError> {
    todo!()
}

pub(crate) fn generated(_: &Images, _: Facts, _: u64) -> Opened {
    todo!()
}
