//! What is said in each clip, from whichever usual place gives it.

use std::collections::{BTreeMap, BTreeSet};

use crate::DataError;
use crate::file::for_each_word;
use crate::files::catalogue::{Catalogue, Part, Row, some_of};
use crate::files::sheet::{Named, Names, SPLIT_HEADINGS, Sheet, refuse_workbook};
use crate::files::tree::{Entry, Tree};
use crate::files::{folders, is_about_the_data, is_named_as_table};

const DIGITS: [&str; 10] =
    ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"];
/// The spoken digits' publisher tests on each speaker's first takes.
const TEST_TAKES: u32 = 5;
/// Best first.
const HEADINGS: [&str; 7] =
    ["normalized_text", "transcript", "transcription", "sentence", "text", "words", "label"];

/// A transcript, and its clip's split if that is known.
type Said = (String, Option<Part>);
/// A clip as a listing names it, the line that does so, and what it says.
type Listed = (String, u64, Said);

/// Its classes are the distinct transcripts, in lower case and without punctuation.
pub(super) fn catalogue(tree: &Tree) -> Catalogue {
    let (mut catalogue, names) = (Catalogue::default(), Names::of(tree));
    let mut said = BTreeMap::new();
    for entry in tree.texts().iter().filter(|entry| !is_about_the_data(&entry.name)) {
        match transcripts(tree, entry, &names, &mut catalogue) {
            Ok(found) => {
                let part = Part::named(entry.name.rsplit('/').next().unwrap_or_default());
                // A sidecar's name is its clip's, which may have any word in it.
                let part = part.filter(|_| clip_of(entry, &names).is_none());
                for (file, (text, own)) in found {
                    let (_, known) = said.entry(file).or_insert((text, None));
                    *known = known.or(own).or(part);
                }
            }
            Err(fault) => catalogue.faults.push(fault),
        }
    }
    if said.is_empty() {
        let clips = tree.samples().iter().enumerate();
        said.extend(clips.filter_map(|(file, clip)| Some((file, spoken_digit(&clip.name)?))));
        catalogue.name = Some("fsdd").filter(|_| !said.is_empty());
        if !said.is_empty() && folders::catalogue(tree).classes.len() > 1 {
            let note = "There are no transcripts, so each clip says the digit that begins its name, whatever its folder.";
            catalogue.notes.push(note.into());
        }
    }
    if said.is_empty() {
        let by_folder = folders::catalogue(tree);
        if by_folder.classes.len() > 1 {
            catalogue
                .notes
                .push("There are no transcripts, so each clip says its folder's name.".into());
            let word = |row: &Row| by_folder.classes[row.labels[0] as usize].clone();
            said.extend(by_folder.rows.iter().map(|row| (row.file, (word(row), row.part))));
        }
    }
    fill(&mut catalogue, tree, said);
    catalogue
}

fn fill(catalogue: &mut Catalogue, tree: &Tree, mut said: BTreeMap<usize, Said>) {
    for (&file, (text, part)) in &mut said {
        let mut words = Vec::new();
        for_each_word(text, |word| words.push(word.to_owned()));
        *text = words.join(" ");
        *part = part.or_else(|| Part::of_folders(&tree.samples()[file].name));
    }
    said.retain(|_, (text, _)| !text.is_empty());
    let clips = tree.samples().iter().enumerate();
    let mute: Vec<_> =
        clips.filter(|(file, _)| !said.contains_key(file)).map(|(_, clip)| &clip.name).collect();
    if !mute.is_empty() {
        let cause = format!("{} of its clips have no transcript ({})", mute.len(), some_of(&mute));
        let remedy =
            "put NAME.txt beside each NAME.wav, or list files and transcripts in a CSV table";
        let problems =
            if said.is_empty() { &mut catalogue.faults } else { &mut catalogue.warnings };
        problems.push(DataError::invalid(tree.root(), cause, remedy));
    }
    let texts: BTreeSet<_> = said.values().map(|(text, _)| text).collect();
    catalogue.classes = texts.into_iter().cloned().collect();

    for (&file, (text, part)) in &said {
        let class = catalogue.classes.partition_point(|class| class < text) as u32;
        catalogue.rows.push(Row { file, labels: vec![class], part: *part, group: None });
    }
}

/// From a name such as `7_jackson_32.wav`.
fn spoken_digit(path: &str) -> Option<Said> {
    let (stem, _) = path.rsplit('/').next()?.rsplit_once('.')?;
    let [digit, _speaker, take] = stem.split('_').collect::<Vec<_>>()[..] else { return None };
    let part = if take.parse::<u32>().ok()? < TEST_TAKES { Part::Test } else { Part::Train };
    Some(((*DIGITS.get(digit.parse::<usize>().ok()?)?).to_owned(), Some(part)))
}

/// The clip that has this file's name, beside it or anywhere.
fn clip_of(entry: &Entry, names: &Names) -> Option<usize> {
    let (stem, _) =
        entry.name.rsplit_once('.').filter(|_| !is_named_as_table(&entry.name.to_lowercase()))?;
    match names.find(stem).or_else(|| names.find(stem.rsplit('/').next()?))? {
        Named::Sample(file) => Some(file),
        Named::Several => None,
    }
}

/// Those in one file, which is a clip's own, a table, or lines of a name and words.
fn transcripts(
    tree: &Tree,
    entry: &Entry,
    names: &Names,
    catalogue: &mut Catalogue,
) -> Result<Vec<(usize, Said)>, DataError> {
    let file = tree.read(entry)?;
    if let Some(clip) = clip_of(entry, names) {
        return Ok(vec![(clip, (file.lines()?, None))]);
    }
    refuse_workbook(&file)?;
    let listed = match Sheet::parse(&file, names)? {
        Some(sheet) => of_table(&sheet)?,
        None => of_lines(&file.lines()?),
    };
    let folder = entry.name.rsplit_once('/').map_or("", |(folder, _)| folder);
    let (mut found, mut missing) = (Vec::new(), Vec::new());
    for (clip, line, text) in listed {
        match names
            .find(&format!("{folder}/{clip}"))
            .filter(|&named| named != Named::Several)
            .or(names.find(&clip))
        {
            Some(Named::Sample(file)) => found.push((file, text)),
            _ => missing.push(format!("`{clip}` on line {line}")),
        }
    }
    if found.is_empty() && is_named_as_table(&entry.name.to_lowercase()) {
        let remedy = "give the clips' own names, such as 1.wav, or remove the table";
        catalogue.warnings.push(DataError::invalid(&file.path, "it names no clip", remedy));
    } else if !found.is_empty() && !missing.is_empty() {
        let cause =
            format!("{} of its lines name no single clip ({})", missing.len(), some_of(&missing));
        let remedy = "add the clips, or remove the lines, which are left out";
        catalogue.warnings.push(DataError::invalid(&file.path, cause, remedy));
    }
    Ok(found)
}

/// The column with a transcript's heading, or else the one with the most words.
fn of_table(sheet: &Sheet) -> Result<Vec<Listed>, DataError> {
    let headed = |headings| sheet.header.as_ref()?.column(headings);
    let split = headed(&SPLIT_HEADINGS[..]);
    let letters = |&column: &usize| {
        let letters = sheet.lines.iter().flat_map(|line| line.cell(column).chars());
        letters.filter(|&letter| letter.is_alphabetic() || letter == ' ').count()
    };
    let columns = 0..sheet.lines.first().map_or(0, |line| line.cells.len());
    let wordiest = columns
        .filter(|&column| column != sheet.files && Some(column) != split)
        .max_by_key(letters);
    let Some(column) = headed(&HEADINGS).or(wordiest) else { return Ok(Vec::new()) };
    // Hand-written tables leave the commas of a last column unquoted.
    let is_last =
        sheet.lines.iter().chain(&sheet.header).any(|line| line.cells.len() == column + 1);
    let listed = sheet.lines.iter().map(|line| {
        let text = line.cells.iter().skip(column).take(if is_last { usize::MAX } else { 1 });
        let said = (text.cloned().collect::<Vec<_>>().join(" "), line.split(split, &sheet.path)?);
        Ok((line.cell(sheet.files).to_owned(), line.number, said))
    });
    listed.collect()
}

/// As LibriSpeech and Kaldi write them.
fn of_lines(text: &str) -> Vec<Listed> {
    let listed = |(number, line): (u64, &str)| {
        let (clip, words) = line.trim().split_once(char::is_whitespace)?;
        Some((clip.to_owned(), number, (words.to_owned(), None)))
    };
    (1..).zip(text.lines()).filter_map(listed).collect()
}
