//! Labels and splits from the folders that samples lie in.

use std::collections::{BTreeMap, BTreeSet};

use crate::DataError;
use crate::files::catalogue::{Catalogue, Part, Row};
use crate::files::tree::Tree;
use crate::images::is_wordnet_id;

/// The samples at or below one folder.
#[derive(Default)]
struct Folder<'a> {
    /// From the root, with a final `/` unless it is the root.
    prefix: &'a str,
    loose: Vec<usize>,
    inner: BTreeMap<&'a str, Folder<'a>>,
}

impl<'a> Folder<'a> {
    fn of(tree: &'a Tree) -> Self {
        let mut root = Self::default();
        for (file, sample) in tree.samples().iter().enumerate() {
            let mut folder = &mut root;
            for (slash, _) in sample.name.match_indices('/') {
                let (name, prefix) =
                    (&sample.name[folder.prefix.len()..slash], &sample.name[..=slash]);
                folder =
                    folder.inner.entry(name).or_insert_with(|| Self { prefix, ..Self::default() });
            }
            folder.loose.push(file);
        }
        root
    }

    fn all(&self) -> Vec<usize> {
        self.inner.values().flat_map(Self::all).chain(self.loose.iter().copied()).collect()
    }

    /// Looks through folders that only wrap another, perhaps beside a few samples.
    fn unwrapped(&self, is_class: &dyn Fn(&str) -> bool) -> &Self {
        match self.inner.first_key_value() {
            Some((name, only))
                if self.inner.len() == 1
                    && !is_class(name)
                    && only.all().len() > self.loose.len() =>
            {
                only.unwrapped(is_class)
            }
            _ => self,
        }
    }

    /// The splits among the inner folders. A class may be called `train` too, but holds no classes.
    fn splits(&self) -> Vec<(Part, &Self)> {
        let named = self.inner.iter().filter_map(|(name, inner)| Some((Part::named(name)?, inner)));
        let mut splits: Vec<_> = named.collect();
        splits.sort_by_key(|&(part, _)| part);
        let parts: BTreeSet<_> = splits.iter().map(|(part, _)| part).collect();
        let holds_classes = |folder: &Self| folder.unwrapped(&is_wordnet_id).inner.len() > 1;
        let are_splits = parts.len() > 1 && splits.len() == self.inner.len()
            || splits.iter().any(|(_, folder)| holds_classes(folder));
        if are_splits { splits } else { Vec::new() }
    }
}

pub(crate) fn catalogue(tree: &Tree) -> Catalogue {
    let root = Folder::of(tree);
    let top = root.unwrapped(&is_wordnet_id);
    let (mut rows, mut levels) = (Vec::new(), Vec::new());
    match &top.splits()[..] {
        [] => levels.push((None, top)),
        splits => {
            let first = splits[0].1.unwrapped(&is_wordnet_id);
            let is_class = |name: &str| is_wordnet_id(name) || first.inner.contains_key(name);
            levels.extend(splits.iter().map(|&(part, f)| (Some(part), f.unwrapped(&is_class))));
        }
    }
    for &(part, level) in &levels {
        for (class, folder) in &level.inner {
            add_class(&mut rows, class, part, folder);
        }
    }
    let mut catalogue = Catalogue::default();
    if rows.is_empty() {
        let class = top.prefix.rsplit('/').nth(1).map_or_else(|| tree.name(), str::to_owned);
        add_class(&mut rows, &class, None, top);
    } else {
        report_the_rest(&mut catalogue, tree, &levels);
    }
    let files: BTreeSet<_> = rows.iter().map(|row| row.file).collect();
    let samples = tree.samples().iter().enumerate();
    let stray: Vec<_> =
        samples.filter(|(file, _)| !files.contains(file)).map(|(_, i)| &i.name).collect();
    catalogue.leave_out(&format!("{}s in no class's folder", tree.medium.noun), &stray);
    catalogue.fill(tree, rows);
    catalogue
}

/// Splits may lie within the classes, as well as around them.
fn add_class(rows: &mut Vec<Row<String>>, class: &str, part: Option<Part>, folder: &Folder<'_>) {
    let mut add = |part, files: Vec<usize>| {
        let row = |file| Row { file, labels: vec![class.to_owned()], part, group: None };
        rows.extend(files.into_iter().map(row));
    };
    let is_split =
        !folder.inner.is_empty() && folder.inner.keys().all(|n| Part::named(n).is_some());
    match part {
        None if is_split => folder.inner.iter().for_each(|(n, f)| add(Part::named(n), f.all())),
        _ => add(part, folder.all()),
    }
}

fn report_the_rest(catalogue: &mut Catalogue, tree: &Tree, levels: &[(Option<Part>, &Folder<'_>)]) {
    let levels = || levels.iter().map(|(_, level)| level).filter(|level| !level.inner.is_empty());
    let is_in_class = |name: &&str| {
        let mut inside = levels().filter_map(|level| name.strip_prefix(level.prefix));
        inside.any(|inside| inside.contains('/'))
    };
    let others: Vec<_> = tree.other_names().filter(is_in_class).collect();
    catalogue.leave_out(&format!("files that are not {}s", tree.medium.noun), &others);
    for folder in tree.empty_folders() {
        let mut inside = levels().filter_map(|level| folder.strip_prefix(level.prefix));
        if inside.any(|inside| !inside.contains('/')) {
            let remedy = "add this class's samples, or remove the folder";
            let cause = "the folder is empty";
            catalogue.warnings.push(DataError::invalid(&tree.path(folder), cause, remedy));
        }
    }
}
