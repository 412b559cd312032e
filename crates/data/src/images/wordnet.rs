//! ImageNet's classes, which are WordNet ids, numbered as published weights have them.

use std::collections::BTreeMap;

use crate::DataError;
use crate::file::File;
use crate::files::catalogue::{Catalogue, some_of};
use crate::files::tree::{Tree, read_file};

pub(super) const INDEX: &str = "imagenet_class_index.json";
/// How many folders above the images' the index may lie.
const LEVELS_ABOVE: usize = 3;
const CLASSES: usize = 1000;

/// Such as `n01440764`.
pub(crate) fn is_id(name: &str) -> bool {
    let digits = name.strip_prefix('n').unwrap_or_default();
    digits.len() == 8 && digits.bytes().all(|digit| digit.is_ascii_digit())
}

/// Where the classes are WordNet ids and the index is at hand, takes all classes from that.
pub(super) fn renumber(catalogue: &mut Catalogue, tree: &Tree) {
    if !catalogue.classes.iter().any(|class| is_id(class)) {
        return;
    }
    let present = catalogue.classes.len();
    let Some(file) = find_index(tree) else {
        // The index lists the ids in order, so all of them need none.
        if present != CLASSES {
            catalogue.notes.push(format!(
                "No {INDEX} is beside or above the images, so their {present} classes are not \
                 numbered as pretrained weights have them."
            ));
        }
        return;
    };
    if let Err(fault) = file.and_then(|file| apply(catalogue, &file)) {
        catalogue.faults.push(fault);
    } else if present < catalogue.classes.len() {
        let all = catalogue.classes.len();
        catalogue.notes.push(format!("{present} of the {all} classes in {INDEX} have images."));
    }
}

fn find_index(tree: &Tree) -> Option<Result<File, DataError>> {
    let inside = tree.texts().iter().find(|text| text.name.to_lowercase().ends_with(INDEX));
    inside.map(|entry| tree.read(entry)).or_else(|| {
        let root = std::path::absolute(tree.root()).ok()?;
        let mut above =
            root.ancestors().skip(1).take(LEVELS_ABOVE).map(|folder| folder.join(INDEX));
        above.find(|path| path.is_file()).map(|path| read_file(&path))
    })
}

fn apply(catalogue: &mut Catalogue, file: &File) -> Result<(), DataError> {
    let text = file.text()?;
    let index: BTreeMap<u32, (String, String)> =
        serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| {
            file.damaged(format!("this is not ImageNet's class index ({error})"))
        })?;
    if !index.keys().copied().eq(0..index.len() as u32) {
        return Err(file.damaged("its classes are not numbered from 0 without gaps"));
    }
    let numbers: BTreeMap<_, _> = index.iter().map(|(&number, (id, _))| (id, number)).collect();
    let unknown: Vec<_> = catalogue.classes.iter().filter(|c| !numbers.contains_key(c)).collect();
    if !unknown.is_empty() {
        let cause = format!("it lacks the class {}", some_of(&unknown));
        let remedy = "remove such images, or move the index away to number the classes afresh";
        return Err(DataError::invalid(&file.path, cause, remedy));
    }
    for label in catalogue.rows.iter_mut().flat_map(|row| &mut row.labels) {
        *label = numbers[&catalogue.classes[*label as usize]];
    }
    catalogue.classes = index.into_values().map(|(id, _)| id).collect();
    catalogue.name = Some("imagenet");
    Ok(())
}
