//! Labelled images: publishers' packed files, a folder for each class, or a label table.

mod augment;
mod catalogue;
mod cifar;
mod columns;
mod decode;
mod find;
mod folders;
mod imitation;
mod mnist;
mod picture;
mod sheet;
mod store;
mod table;
mod tree;
mod wordnet;

use std::path::Path;

use crate::prefetch::map_in_parallel;
use crate::samples::Opened;
use crate::{DataError, Facts, ImageSet, Images, Kind, Split, Survey};
use catalogue::{Catalogue, Part};
pub(crate) use decode::is_named_as_image;
use find::{Found, Publisher};
use store::{Pixels, Store};
use tree::Tree;

pub(crate) fn open(source: &Images, path: &Path, split: Split) -> Result<Opened, DataError> {
    match find::find(Some(source.usual), path)? {
        Found::Packed(publisher, place) => {
            let packed = (publisher.read)(&place, split)?;
            let labels = packed.labels.iter().map(|&label| vec![label.into()]).collect();
            let pixels = Pixels::Packed { shape: packed.shape, bytes: packed.pixels };
            let store = Store::new(source, pixels, labels, packed.classes.len());
            Ok(Opened::new(packed.name, store.facts(), store).encoding(packed.classes))
        }
        Found::Files(tree, catalogue) => open_files(source, tree, *catalogue, split),
    }
}

fn open_files(
    source: &Images,
    tree: Tree,
    mut catalogue: Catalogue,
    split: Split,
) -> Result<Opened, DataError> {
    if !catalogue.faults.is_empty() {
        return Err(catalogue.faults.swap_remove(0));
    }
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
    let pixels = Pixels::Files { tree, files };
    let store = Store::new(source, pixels, labels, catalogue.classes.len()).grouped(groups);
    store.read_if_small()?;
    let opened = Opened::new(name, store.facts(), store).encoding(&catalogue.classes);
    let warnings = catalogue.warnings.iter().map(|warning| format!("{warning}."));
    Ok(Opened { unsplit, notes: warnings.chain(catalogue.notes).collect(), ..opened })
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
    let mut survey = Survey::new(kind, tree.root());
    if catalogue.faults.is_empty() {
        survey.sound(catalogue.require_classes(tree));
    }
    survey.problems.extend(catalogue.faults.iter().chain(&catalogue.warnings).map(|e| e.to_string()));
    let decoded = map_in_parallel(&catalogue.rows, |row| tree.picture(row.file).map(drop));
    for (row, decoded) in catalogue.rows.iter().zip(decoded) {
        if survey.sound(decoded).is_some() {
            survey.count(row.part.map(Part::name), 1);
        }
    }
    catalogue.take(Split::Train);
    Survey { classes: catalogue.classes, notes: catalogue.notes, ..survey }
}
