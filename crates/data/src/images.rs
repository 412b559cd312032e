//! Labelled images: publishers' packed files, a folder for each class, or a label table.

mod augment;
mod cifar;
mod columns;
mod decode;
mod find;
mod imitation;
mod mnist;
mod picture;
mod store;
mod table;
mod wordnet;

use std::path::Path;

use crate::files::catalogue::{self, Catalogue, Part};
use crate::files::has_extension;
use crate::files::tree::{Medium, Tree};
use crate::samples::Opened;
use crate::{DataError, Facts, ImageSet, Images, Kind, Split, Survey};
pub(crate) use decode::is_named_as_image;
use find::{Found, Publisher};
use picture::Picture;
use store::{Pixels, Store};
pub(crate) use wordnet::is_id as is_wordnet_id;

const MEDIUM: Medium = Medium {
    noun: "image",
    is_sample: is_named_as_image,
    is_table: |name| name == wordnet::INDEX || has_extension(name, &["csv", "tsv", "txt"]),
    signature: Some(decode::begins_as_image),
};

pub(crate) fn open(source: &Images, path: &Path, split: Split) -> Result<Opened, DataError> {
    match find::find(Some(source.usual), path)? {
        Found::Packed(publisher, place) => {
            let packed = (publisher.read)(&place, split)?;
            let labels = packed.labels.iter().map(|&label| vec![label.into()]).collect();
            let pixels = Pixels::Packed { shape: packed.shape, bytes: packed.pixels };
            let store = Store::new(source, pixels, labels, packed.classes.len());
            Ok(Opened::new(packed.name, store.facts(), store).encoding(packed.classes))
        }
        Found::Files(tree, catalogue) => open_files(source, *tree, *catalogue, split),
    }
}

fn open_files(
    source: &Images,
    tree: Tree,
    mut catalogue: Catalogue,
    split: Split,
) -> Result<Opened, DataError> {
    catalogue.require_sound()?;
    // An autoencoder needs no labels, and nor do features.
    if source.usual != ImageSet::Mnist && split != Split::Scored {
        catalogue.require_classes(&tree)?;
    }
    if source.usual != ImageSet::ChestXray {
        catalogue.require_one_label_each(&tree)?;
    }
    let (rows, unsplit) = catalogue.take(split);
    let groups = catalogue::number_groups(&rows);
    let (files, labels) = rows.into_iter().map(|row| (row.file, row.labels)).unzip();
    let name = catalogue.name.map_or_else(|| tree.name(), str::to_owned);
    let pixels = Pixels::Files { tree: tree.into(), files };
    let store = Store::new(source, pixels, labels, catalogue.classes.len()).grouped(groups);
    store.read_if_small()?;
    let opened = Opened::new(name, store.facts(), store).encoding(&catalogue.classes);
    Ok(Opened { unsplit, is_sorted: true, notes: catalogue.into_notes(), ..opened })
}

fn read(tree: &Tree, file: usize) -> Result<Picture<'static>, DataError> {
    decode::decode(&tree.read(&tree.samples()[file])?)
}

pub(crate) fn generated(source: &Images, facts: Facts, seed: u64) -> Opened {
    let labels = imitation::labels(source.usual, facts.classes, seed);
    Opened::generated(facts, Store::new(source, Pixels::Generated { seed }, labels, facts.classes))
}

/// Fails where the path cannot even be listed.
pub(crate) fn survey(path: &Path) -> Result<Option<Survey>, DataError> {
    match find::find(None, path) {
        Ok(Found::Packed(publisher, place)) => Ok(Some(survey_packed(publisher, &place))),
        Ok(Found::Files(tree, catalogue)) => Ok(Some(survey_files(&tree, *catalogue))),
        Err(error) if error.is_absent() => Ok(None),
        Err(error) => Err(error),
    }
}

fn survey_packed(publisher: &Publisher, place: &Path) -> Survey {
    let mut survey = Survey::new(Kind::Images, place);
    survey.classes = publisher.classes.map(str::to_owned).into();
    for (split, part) in [(Split::Train, Part::Train), (Split::Test, Part::Test)] {
        if let Some(packed) = survey.sound((publisher.read)(place, split)) {
            survey.count(Some(part.name()), packed.labels.len());
            survey.classes = packed.classes.map(str::to_owned).into();
        }
    }
    survey
}

fn survey_files(tree: &Tree, mut catalogue: Catalogue) -> Survey {
    let has_one_label_each = catalogue.require_one_label_each(tree).is_ok();
    let kind = if has_one_label_each { Kind::Images } else { Kind::MultiLabelImages };
    if catalogue.faults.is_empty() {
        catalogue.faults.extend(catalogue.require_classes(tree).err());
    }
    catalogue.survey(kind, tree, |row| read(tree, row.file).map(drop))
}
