//! Decides which images a path means.

use std::fs;
use std::path::{Path, PathBuf};

use super::{MEDIUM, cifar, is_named_as_image, mnist, shards, table, wordnet};
use crate::files::catalogue::Catalogue;
use crate::files::folders;
use crate::files::tree::Tree;
use crate::layout::{Layout, lower_name};
use crate::{DataError, ImageSet, Split, collection};

/// A larger archive is not searched for a publisher's packed files.
const MAX_PACKED_BYTES: u64 = 1 << 30;

/// A publisher's way of packing small images into a few files.
pub(super) struct Publisher {
    pub layout: Layout,
    pub classes: [&'static str; 10],
    pub read: fn(&Path, Split) -> Result<Packed, DataError>,
}

pub(super) struct Packed {
    pub name: &'static str,
    pub classes: [&'static str; 10],
    /// Channels, height and width.
    pub shape: [usize; 3],
    pub pixels: Vec<u8>,
    pub labels: Vec<u8>,
}

pub(super) enum Found {
    Packed(&'static Publisher, PathBuf),
    Shards(PathBuf),
    Files(Box<Tree>, Box<Catalogue>),
}

impl Found {
    fn files(tree: Tree, mut catalogue: Catalogue) -> Self {
        wordnet::renumber(&mut catalogue, &tree);
        Self::Files(tree.into(), catalogue.into())
    }
}

/// A folder of datasets gives only the usual set. Any other path gives whatever images it holds.
pub(super) fn find(usual: Option<ImageSet>, path: &Path) -> Result<Found, DataError> {
    let metadata = fs::metadata(path).map_err(|e| DataError::unreadable(path, e))?;
    // Opening a pipe would wait for ever.
    if !metadata.is_dir() && !metadata.is_file() {
        return Err(not_found(usual, path));
    }
    if path.join(shards::INDEX).is_file() {
        return Ok(Found::Shards(path.to_owned()));
    }
    let own = match usual {
        Some(ImageSet::Mnist) => Some(&mnist::PUBLISHER),
        Some(ImageSet::Cifar10) => Some(&cifar::PUBLISHER),
        _ => None,
    };
    if let Some(own) = own
        && let Some(found) = packed(own, path)?
    {
        return Ok(found);
    }
    let place =
        usual.map_or(Ok(Some(path.to_owned())), |usual| collection::narrow(path, usual.name()))?;
    let found = place.map(|place| within(&place, own)).transpose()?.flatten();
    found.ok_or_else(|| not_found(usual, path))
}

/// The images of one dataset, given that they are not the packed files of `tried`.
fn within(path: &Path, tried: Option<&Publisher>) -> Result<Option<Found>, DataError> {
    let name = lower_name(path);
    if path.join(shards::INDEX).is_file() {
        return Ok(Some(Found::Shards(path.to_owned())));
    }
    if path.is_file() && is_named_as_image(&name) {
        let remedy = "give the folder that holds the classes or the label table";
        return Err(DataError::invalid(path, "this is one image, not a dataset", remedy));
    }
    if path.is_file() && table::is_table(path) {
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
        let tree = Tree::list(folder.unwrap_or(Path::new(".")), &MEDIUM)?;
        return Ok(table::catalogue_of(&tree, path)?.map(|found| Found::files(tree, found)));
    }
    let tree = Tree::list(path, &MEDIUM)?;
    let catalogue =
        (!tree.samples().is_empty()).then(|| table::catalogue(&tree, folders::catalogue(&tree)));
    // A publisher's folder may have a few pictures of its own.
    if catalogue.as_ref().is_none_or(|catalogue| catalogue.classes.len() < 2) {
        for publisher in [&cifar::PUBLISHER, &mnist::PUBLISHER] {
            if tried.is_none_or(|tried| tried.layout.dataset != publisher.layout.dataset)
                && let Some(found) = packed(publisher, path)?
            {
                return Ok(Some(found));
            }
        }
    }
    match catalogue {
        Some(catalogue) => Ok(Some(Found::files(tree, catalogue))),
        None => in_archives(tree.archives()),
    }
}

/// The images in the one archive that has any.
fn in_archives(archives: &[PathBuf]) -> Result<Option<Found>, DataError> {
    let mut found: Option<(&PathBuf, Found)> = None;
    for archive in archives {
        let Some(images) = within(archive, None)? else { continue };
        if let Some((first, _)) = found {
            let cause = format!("its neighbour {} has images too", archive.display());
            return Err(DataError::invalid(first, cause, "give the path of one, or unpack both"));
        }
        found = Some((archive, images));
    }
    Ok(found.map(|(_, images)| images))
}

fn packed(publisher: &'static Publisher, path: &Path) -> Result<Option<Found>, DataError> {
    let confirmed = |place: PathBuf| {
        // Looking into the publisher's archive would take as long as reading it.
        if place.is_dir() || lower_name(&place) == cifar::ARCHIVE {
            return Ok(Some(place).filter(|p| p.is_dir() || publisher.layout.rank(p).is_some()));
        }
        if place.metadata().is_ok_and(|archive| archive.len() > MAX_PACKED_BYTES) {
            return Ok(None);
        }
        publisher.layout.read(&place, &|_, _| false).map(|_| Some(place))
    };
    match publisher.layout.locate(path).and_then(confirmed) {
        Ok(place) => Ok(place.map(|place| Found::Packed(publisher, place))),
        Err(DataError::NotFound { .. } | DataError::Crowded { .. }) => Ok(None),
        Err(error) => Err(error),
    }
}

fn not_found(usual: Option<ImageSet>, path: &Path) -> DataError {
    let (dataset, expected) = match usual {
        Some(ImageSet::Mnist) => return mnist::PUBLISHER.layout.not_found(path),
        Some(ImageSet::Cifar10) => return cifar::PUBLISHER.layout.not_found(path),
        Some(ImageSet::ImageNet) => ("ImageNet", "a folder of images for each class"),
        Some(ImageSet::ChestXray) => ("ChestX-ray", "images with a label table"),
        None => ("images", "a folder of images for each class"),
    };
    DataError::NotFound { dataset, path: path.to_owned(), expected }
}
