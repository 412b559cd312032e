//! Labelled images: publishers' packed files, a folder for each class, a label table, or shards.

mod augment;
mod cifar;
mod columns;
mod decode;
mod encode;
mod find;
mod imitation;
mod mnist;
mod picture;
mod region;
mod shards;
mod store;
mod table;
mod wordnet;

use std::path::Path;

use crate::files::catalogue::{self, Catalogue, Part};
use crate::files::has_extension;
use crate::files::tree::{Medium, Tree};
use crate::prefetch::map_in_parallel;
use crate::samples::{NO_EPOCH, Opened};
use crate::{DataError, Facts, ImageSet, Images, Kind, Split, Survey};
pub(crate) use decode::is_named_as_image;
pub use encode::Encoding;
use find::{Found, Publisher};
use picture::Picture;
use shards::Shards;
pub(crate) use shards::WINDOW;
pub use shards::{Packed, Packing, Remote, Shelf, pack, pack_made};
use store::Pixels;
pub use store::Stage;
pub(crate) use store::Store;
pub(crate) use wordnet::is_id as is_wordnet_id;

const MEDIUM: Medium = Medium {
    noun: "image",
    is_sample: is_named_as_image,
    is_table: |name| name == wordnet::INDEX || has_extension(name, &["csv", "tsv", "txt"]),
    signature: Some(decode::begins_as_image),
};

pub(crate) fn open(source: &Images, path: &Path, split: Split) -> Result<Opened, DataError> {
    let opened = open_unread(source, path, split)?;
    let store: Option<&Store> = (&*opened.samples as &dyn std::any::Any).downcast_ref();
    store.map_or(Ok(()), Store::read_if_small).map(|()| opened)
}

pub(crate) fn open_shards(
    source: &Images,
    shelf: Shelf,
    split: Split,
) -> Result<Opened, DataError> {
    let shards = Shards::open(shelf, split)?;
    let labels = shards.labels().map(|label| vec![label]).collect();
    let (name, classes) = (shards.name.clone(), shards.classes.clone());
    let store = Store::new(source, Pixels::Shards(shards.into()), labels, classes.clone());
    Ok(Opened::new(name, store.facts(), store).encoding(classes))
}

/// A broken file is found only when it is wanted.
pub(crate) fn open_unread(source: &Images, path: &Path, split: Split) -> Result<Opened, DataError> {
    match find::find(Some(source.usual), path)? {
        Found::Shards(folder) => open_shards(source, Shelf::Folder(folder), split),
        Found::Packed(publisher, place) => {
            let packed = (publisher.read)(&place, split)?;
            let labels = packed.labels.iter().map(|&label| vec![label.into()]).collect();
            let pixels = Pixels::Packed { shape: packed.shape, bytes: packed.pixels };
            let store =
                Store::new(source, pixels, labels, packed.classes.map(str::to_owned).into());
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
    let store = Store::new(source, pixels, labels, catalogue.classes.clone()).grouped(groups);
    let opened = Opened::new(name, store.facts(), store).encoding(&catalogue.classes);
    Ok(Opened { unsplit, is_sorted: true, notes: catalogue.into_notes(), ..opened })
}

fn read(tree: &Tree, file: usize) -> Result<Picture<'static>, DataError> {
    decode::decode(&tree.read(&tree.samples()[file])?)
}

pub(crate) fn generated(source: &Images, facts: Facts, seed: u64) -> Opened {
    let labels = imitation::labels(source.usual, facts.classes, seed);
    let classes = vec![String::new(); facts.classes];
    Opened::generated(facts, Store::new(source, Pixels::Generated { seed }, labels, classes))
}

/// Fails where the path cannot even be listed.
pub(crate) fn survey(path: &Path) -> Result<Option<Survey>, DataError> {
    match find::find(None, path) {
        Ok(Found::Packed(publisher, place)) => Ok(Some(survey_packed(publisher, &place))),
        Ok(Found::Shards(folder)) => Ok(Some(survey_shards(&folder))),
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

fn survey_shards(folder: &Path) -> Survey {
    let mut survey = Survey::new(Kind::Images, folder);
    for (split, part) in [(Split::Train, Part::Train), (Split::Test, Part::Test)] {
        let Some(shards) = survey.sound(Shards::open(Shelf::Folder(folder.into()), split)) else {
            continue;
        };
        let rows = Vec::from_iter(0..shards.labels().count());
        let read = |&row: &usize| decode::decode(&shards.read(row, NO_EPOCH)?).map(drop);
        let sound =
            map_in_parallel(&rows, read).into_iter().filter_map(|it| survey.sound(it)).count();
        survey.count(Some(part.name()), sound);
        survey.classes = shards.classes;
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
