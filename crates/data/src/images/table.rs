//! Labels from a table with a row for each image.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use super::columns::Columns;
use super::is_named_as_image;
use crate::DataError;
use crate::file::{File, refuse_placeholder};
use crate::files::catalogue::{Catalogue, Part, Row, some_of};
use crate::files::is_named_as_table;
use crate::files::sheet::{Named, Names, Sheet, refuse_workbook};
use crate::files::tree::{Tree, read_file};
use crate::layout::{is_litter, lower_name};

/// More files of one extension than this are annotations of single images.
const MAX_TABLES: usize = 32;
/// How ChestX-ray14 lists the images of its splits.
const LISTS: [(&str, Part); 2] =
    [("train_val_list.txt", Part::Train), ("test_list.txt", Part::Test)];

/// What one or more tables say.
#[derive(Default)]
struct Listing {
    rows: Vec<Row<String>>,
    /// Without rows and classes.
    remarks: Catalogue,
}

/// A file that may hold the labels.
struct Candidate {
    /// In lower case.
    name: String,
    file: Result<File, DataError>,
    /// In the folder above the images, so perhaps another dataset's.
    is_above: bool,
}

/// Excel saves "Unicode text" as `.txt`, which counts if it names an image.
pub(super) fn is_table(path: &Path) -> bool {
    let names_an_image = |file: File| {
        let text = file.text().map(|text| text.to_lowercase());
        text.is_ok_and(|text| text.split(['\t', ',', ';', '"']).any(is_named_as_image))
    };
    let name = lower_name(path);
    is_named_as_table(&name) || name.ends_with(".txt") && read_file(path).is_ok_and(names_an_image)
}

/// From this very table, if it names any of the images.
pub(super) fn catalogue_of(tree: &Tree, path: &Path) -> Result<Option<Catalogue>, DataError> {
    if tree.samples().is_empty() {
        return Ok(None);
    }
    let names = Names::of(tree);
    let Some(sheet) = parse(&read_file(path)?, &names)? else { return Ok(None) };
    let listing = Listing::of(&sheet, &Columns::of(&sheet, true)?, &names);
    Ok(Some(listing.finish(tree, &names)))
}

/// From the tables among or just above the images, if any gives labels; else what the folders say.
pub(super) fn catalogue(tree: &Tree, by_folder: Catalogue) -> Catalogue {
    let has_classes = by_folder.classes.len() > 1;
    let files = candidates(tree, has_classes);
    if files.is_empty() {
        return by_folder;
    }
    let names = Names::of(tree);
    let (mut listings, mut failures, mut idle) = (Vec::new(), Vec::new(), Vec::new());
    for Candidate { name, file, is_above } in files {
        let is_meant = !has_classes || name.contains("label") || name.starts_with("data_entry");
        let listing = file.and_then(|file| parse(&file, &names)).and_then(|sheet| {
            let listing = |sheet| Ok(Listing::of(&sheet, &Columns::of(&sheet, is_meant)?, &names));
            sheet.map(listing).transpose()
        });
        match listing {
            Ok(Some(listing)) => listings.push((name, listing)),
            Ok(None) if is_meant && !is_above && is_named_as_table(&name) => idle.push(name),
            Ok(None) => {}
            Err(_) if !is_named_as_table(&name) => {}
            Err(error) => failures.push((is_meant, error)),
        }
    }
    let is_labelled = !listings.is_empty();
    let mut catalogue = match is_labelled {
        true => choose(listings, tree).finish(tree, &names),
        false => by_folder,
    };
    catalogue.notes.extend(idle.iter().map(|name| {
        format!("Not used: {name}, as no row has the name of one of these images beside a label.")
    }));
    if !is_labelled {
        catalogue.idle_tables = idle;
    }
    for (is_meant, error) in failures {
        match is_meant && !is_labelled {
            true => catalogue.faults.push(error),
            false => catalogue.notes.push(format!("Not used: {error}.")),
        }
    }
    catalogue
}

fn candidates(tree: &Tree, has_classes: bool) -> Vec<Candidate> {
    let mut files = Vec::new();
    for extension in [".csv", ".tsv", ".txt"] {
        let named = tree.texts().iter().map(|text| (lower_name(Path::new(&text.name)), text));
        let mut found: Vec<_> = named.filter(|(name, _)| name.ends_with(extension)).collect();
        let depth = |name: &str| name.matches('/').count();
        if let Some(least) = found.iter().map(|(_, text)| depth(&text.name)).min()
            && found.len() > MAX_TABLES
        {
            found.retain(|(_, text)| depth(&text.name) == least);
        }
        if found.len() <= MAX_TABLES {
            let read = |(name, text)| Candidate { name, file: tree.read(text), is_above: false };
            files.extend(found.into_iter().map(read));
        }
    }
    if !has_classes && !files.iter().any(|it| is_named_as_table(&it.name)) {
        let above = std::path::absolute(tree.root()).ok();
        let entries =
            above.and_then(|root| fs::read_dir(root.parent()?).ok()).into_iter().flatten();
        let named = entries.flatten().map(|entry| (lower_name(&entry.path()), entry.path()));
        let mut tables: Vec<_> =
            named.filter(|(n, _)| is_named_as_table(n) && !is_litter(n)).collect();
        tables.sort();
        // What lies above may be another dataset's, so its faults are not ours.
        let sound = tables.into_iter().take(MAX_TABLES).filter_map(|(name, path)| {
            let file =
                read_file(&path).ok().filter(|file| !file.bytes.is_empty() && file.text().is_ok());
            Some(Candidate { name, file: Ok(file?), is_above: true })
        });
        files.extend(sound);
    }
    files
}

fn parse(file: &File, names: &Names) -> Result<Option<Sheet>, DataError> {
    refuse_workbook(file)?;
    refuse_placeholder(&file.path, &file.bytes)?;
    Sheet::parse(file, names)
}

/// The tables of each split together, or else the one that labels the most images.
fn choose(mut listings: Vec<(String, Listing)>, tree: &Tree) -> Listing {
    if listings.len() > 1 && listings.iter().any(|(name, _)| Part::named(name) == Some(Part::Train))
    {
        let mut all = Listing::default();
        for (name, mut listing) in listings {
            let Some(part) = Part::named(&name) else { continue };
            all.rows.extend(
                listing.rows.into_iter().map(|row| Row { part: row.part.or(Some(part)), ..row }),
            );
            all.remarks.notes.append(&mut listing.remarks.notes);
            all.remarks.warnings.append(&mut listing.remarks.warnings);
            all.remarks.faults.append(&mut listing.remarks.faults);
        }
        return all;
    }
    let images =
        |listing: &Listing| listing.rows.iter().map(|row| row.file).collect::<BTreeSet<_>>().len();
    listings.sort_by_cached_key(|(_, listing)| std::cmp::Reverse(images(listing)));
    let (first, mut best) = listings.remove(0);
    if let Some((second, other)) = listings.first()
        && images(other) == images(&best)
        && other.rows != best.rows
    {
        let cause = format!("{first} and {second} both label its images");
        best.remarks.faults.push(DataError::invalid(
            tree.root(),
            cause,
            "give the path of one table",
        ));
    }
    best
}

impl Listing {
    fn of(sheet: &Sheet, columns: &Columns, names: &Names) -> Self {
        let (mut listing, mut missing) = (Self::default(), Vec::new());
        listing.remarks.notes.push(columns.describe(sheet));
        for line in &sheet.lines {
            let cell = line.cell(sheet.files);
            let row = match names.find(cell) {
                None if cell.starts_with('#') => continue,
                None => {
                    missing.push(format!("`{cell}` on line {}", line.number));
                    continue;
                }
                Some(Named::Several) => {
                    let cause = format!("`{cell}` could be any of several images");
                    Err(sheet.refuse(line, cause, "add its folder and extension"))
                }
                Some(Named::Sample(file)) => columns.labels(sheet, line).and_then(|labels| {
                    let group =
                        columns.group.map(|at| line.cell(at)).filter(|cell| !cell.is_empty());
                    let part = line.split(columns.split, &sheet.path)?;
                    Ok(Row { file, labels, part, group: group.map(str::to_owned) })
                }),
            };
            match row {
                Ok(row) => listing.rows.push(row),
                Err(fault) => listing.remarks.faults.push(fault),
            }
        }
        if !missing.is_empty() {
            let (count, all, some) = (missing.len(), sheet.lines.len(), some_of(&missing));
            let cause = format!("the image is missing for {count} of its {all} rows ({some})");
            let remedy = "add the images, or remove the rows, which are left out";
            listing.remarks.warnings.push(DataError::invalid(&sheet.path, cause, remedy));
        }
        listing
    }

    fn finish(self, tree: &Tree, names: &Names) -> Catalogue {
        let Self { rows, remarks: mut catalogue } = self;
        let (mut rows, spellings) = merged(rows, tree, &mut catalogue);
        let images = tree.samples().iter().enumerate();
        let unlisted: Vec<_> =
            images.filter(|(file, _)| !rows.contains_key(file)).map(|(_, i)| &i.name).collect();
        catalogue.leave_out("images that no sound row labels", &unlisted);
        if rows.values().all(|row| row.part.is_none()) {
            split_by_lists_or_folders(&mut rows, tree, names, &mut catalogue);
        }
        for label in rows.values_mut().flat_map(|row| &mut row.labels) {
            *label = spellings[&label.to_lowercase()].clone();
        }
        catalogue.fill(tree, rows.into_values().collect());
        catalogue
    }
}

/// One row for each image, with the labels of all its rows; and one spelling of each label.
fn merged(
    rows: Vec<Row<String>>,
    tree: &Tree,
    catalogue: &mut Catalogue,
) -> (BTreeMap<usize, Row<String>>, BTreeMap<String, String>) {
    let (mut merged, mut repeats) = (BTreeMap::<_, Row<_>>::new(), Vec::new());
    let labels: BTreeSet<_> = rows.iter().flat_map(|row| &row.labels).collect();
    let spellings =
        labels.into_iter().rev().map(|label| (label.to_lowercase(), label.clone())).collect();
    for row in rows {
        let Some(first) = merged.get_mut(&row.file) else {
            merged.insert(row.file, row);
            continue;
        };
        let name = &tree.samples()[row.file].name;
        if first.part != row.part {
            let remedy = "list it in one";
            catalogue.faults.push(DataError::invalid(
                &tree.path(name),
                "it is in two splits",
                remedy,
            ));
        }
        repeats.push(name);
        first.labels.extend(row.labels);
    }
    if !repeats.is_empty() {
        let (count, some) = (repeats.len(), some_of(&repeats));
        catalogue.notes.push(format!("Merged, as further rows for one image: {count} ({some})."));
    }
    (merged, spellings)
}

fn split_by_lists_or_folders(
    rows: &mut BTreeMap<usize, Row<String>>,
    tree: &Tree,
    names: &Names,
    catalogue: &mut Catalogue,
) {
    let list = |name| tree.texts().iter().find(|text| lower_name(Path::new(&text.name)) == name);
    let lists: Option<Vec<_>> =
        LISTS.iter().map(|&(name, part)| Some((list(name)?, part))).collect();
    let mut parts = BTreeMap::new();
    for &(entry, part) in lists.iter().flatten() {
        match tree.read(entry).and_then(|file| file.lines()) {
            Ok(text) => {
                parts.extend(text.lines().filter_map(|line| match names.find(line.trim())? {
                    Named::Sample(file) => Some((file, part)),
                    Named::Several => None,
                }))
            }
            Err(fault) => catalogue.faults.push(fault),
        }
    }
    if lists.is_none() {
        let part = |file: usize| Part::of_folders(&tree.samples()[file].name);
        parts.extend(rows.keys().filter_map(|&file| Some((file, part(file)?))));
        if parts.len() < rows.len() {
            return;
        }
    }
    let unlisted = rows.keys().filter(|file| !parts.contains_key(file));
    let unlisted: Vec<_> = unlisted.map(|&file| &tree.samples()[file].name).collect();
    catalogue.leave_out("images in neither split's list", &unlisted);
    rows.retain(|file, row| {
        row.part = parts.get(file).copied();
        row.part.is_some()
    });
}
