//! Tensors that are stored in other files, which must lie in the model's folder.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Component, Path};

use crate::data::stored_shape;
use crate::element::Element;
use crate::proto;

const MOVE_IT: &str =
    "put the data in that folder, and save the model with a plain file name for it";

pub struct Place<'a> {
    pub location: &'a str,
    pub offset: u64,
    /// Zero if neither the tensor nor its type tells.
    pub length: u64,
}

impl<'a> Place<'a> {
    pub fn of(tensor: &'a proto::Tensor) -> Result<Option<Self>, String> {
        if !tensor.is_external {
            return Ok(None);
        }
        let text = |key: &str| {
            tensor.external.iter().rfind(|pair| pair.key == key).map(|pair| pair.value.as_str())
        };
        let damaged = |what: &str| {
            format!(
                "the external data of `{:.100}` has no sound {what}; export it again",
                tensor.name
            )
        };
        let number = |key: &str| {
            text(key).map(|text| text.trim().parse::<u64>().map_err(|_| damaged(key))).transpose()
        };
        let location = text("location")
            .filter(|location| !location.is_empty())
            .ok_or_else(|| damaged("location"))?;
        if !Path::new(location)
            .components()
            .all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
        {
            return Err(format!(
                "its external data `{location:.200}` lies outside the model's folder; {MOVE_IT}"
            ));
        }
        let count: usize = stored_shape(&tensor.dims)?.iter().product();
        let (due, stated) = (
            Element(tensor.element).bytes().map(|bytes| (count * bytes) as u64),
            number("length")?.filter(|&it| it > 0),
        );
        if due.zip(stated).is_some_and(|(due, stated)| due != stated) {
            return Err(damaged("length"));
        }
        Ok(Some(Self {
            location,
            offset: number("offset")?.unwrap_or(0),
            length: due.or(stated).unwrap_or(0),
        }))
    }

    /// A link may lead to where the model's own link does, as in Hugging Face's cache.
    pub fn verify(&self, model: &Path) -> Result<(), String> {
        let (folder, location) = (model.parent().unwrap_or(model), self.location);
        let absent = |error: io::Error| {
            format!(
                "cannot read its external data `{location:.200}`: {error}; put that file beside the model"
            )
        };
        let real = fs::canonicalize(folder.join(location)).map_err(absent)?;
        let homes =
            [fs::canonicalize(folder), fs::canonicalize(model).map(|real| real.with_file_name(""))];
        if !homes.iter().flatten().any(|home| real.starts_with(home)) {
            return Err(format!(
                "its external data `{location:.200}` is a link to outside the model's folder; {MOVE_IT}"
            ));
        }
        let (about, needed) =
            (fs::metadata(&real).map_err(absent)?, self.offset.saturating_add(self.length));
        if !about.is_file() {
            return Err(absent(io::Error::other("it is not a file")));
        }
        if about.len() < needed {
            let remedy = "download it again, or if it is a Git LFS pointer run `git lfs pull`";
            return Err(format!(
                "its external data `{location:.200}` is cut short: {} bytes of at least {needed}; {remedy}",
                about.len()
            ));
        }
        Ok(())
    }

    pub fn read(&self, folder: &Path) -> Result<Vec<u8>, String> {
        let read = || {
            let (mut file, mut bytes) = (File::open(folder.join(self.location))?, Vec::new());
            file.seek(SeekFrom::Start(self.offset))?;
            bytes.try_reserve_exact(self.length as usize)?;
            file.take(self.length).read_to_end(&mut bytes).map(|_| bytes)
        };
        read().map_err(|error: io::Error| format!("cannot read `{}`: {error}", self.location))
    }
}
