//! Clips with transcripts.

mod audio;
mod clips;
mod features;
mod generated;
mod transcripts;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use sha2::{Digest, Sha256};

use crate::files::catalogue::Row;
use crate::files::tree::{Medium, Tree};
use crate::files::{self, has_extension, is_named_as_table};
use crate::layout::lower_name;
use crate::prefetch::map_in_parallel;
use crate::samples::Opened;
use crate::{DataError, Facts, Kind, Speech, Split, Survey};
use audio::Sound;
pub(crate) use clips::Clips;
use clips::{Clip, frames, spellable};
use features::Extractor;
pub(crate) use generated::generated;

/// The features of files up to this in all are kept, and take about as much again.
const MAX_KEPT_BYTES: u64 = 512 << 20;

/// Formats that cannot be read count too, so that none is passed over.
const MEDIUM: Medium = Medium {
    noun: "clip",
    is_sample: |name| has_extension(name, &["wav", "wave", "flac", "mp3", "ogg", "opus", "m4a"]),
    is_table: |name| name == "text" || has_extension(name, &["csv", "tsv", "txt", "lab"]),
    signature: None,
};

pub(crate) fn open(source: &Speech, path: &Path, split: Split) -> Result<Opened, DataError> {
    let tree = Arc::new(find(path)?);
    let mut catalogue = transcripts::catalogue(&tree);
    catalogue.require_sound()?;
    let letters = catalogue.classes.iter().flat_map(|text| text.chars()).chain([' ']);
    let alphabet: Vec<_> = letters.collect::<BTreeSet<_>>().into_iter().collect();

    let (rows, unsplit) = catalogue.take(split);
    let (rate, extractor) =
        (source.sample_rate, Extractor::new(source.features, source.sample_rate));
    let is_small = rows.iter().map(|row| tree.size(row.file)).sum::<u64>() <= MAX_KEPT_BYTES;
    let clip = |row: &Row| {
        let sound = read(&tree, row.file)?;
        let bytes: Vec<_> = sound.samples.iter().flat_map(|sample| sample.to_le_bytes()).collect();
        let clip = Clip {
            text: catalogue.classes[row.labels[0] as usize].clone(),
            windows: extractor.windows(sound.length_at(rate)),
            digest: Sha256::new_with_prefix(sound.rate.to_le_bytes())
                .chain_update(bytes)
                .finalize()
                .into(),
            features: is_small.then(|| extractor.extract(sound.resampled(rate))),
        };
        Ok((row.file, clip))
    };
    let clips = map_in_parallel(&rows, clip).into_iter().collect::<Result<Vec<_>, DataError>>()?;
    let (fitting, short): (Vec<_>, Vec<_>) = clips.into_iter().partition(|(_, clip)| {
        spellable(&clip.text, frames(clip.windows)) == clip.text.chars().count()
    });
    let short: Vec<_> = short.iter().map(|&(file, _)| &tree.samples()[file].name).collect();
    catalogue.leave_out("clips too short for their transcripts", &short);

    let name = catalogue.name.map_or_else(|| tree.name(), str::to_owned);
    let (files, clips): (Vec<_>, _) = fitting.into_iter().unzip();
    let extract =
        Box::new(move |row: usize| Ok(extractor.extract(read(&tree, files[row])?.resampled(rate))));
    let (facts, meanings) =
        (Facts { classes: alphabet.len() + 1, ..Facts::default() }, String::from_iter(&alphabet));
    let clips = Clips { source: *source, alphabet, clips, extract };
    let cut_when_fixed = clips.cut_when_fixed();
    let opened = Opened::new(name, facts, clips).encoding([meanings]);
    Ok(Opened { unsplit, is_sorted: true, cut_when_fixed, notes: catalogue.into_notes(), ..opened })
}

pub(crate) fn survey(path: &Path) -> Option<Survey> {
    /// More distinct transcripts than this are sentences, not classes.
    const MAX_CLASSES: usize = 100;
    let tree = find(path).ok()?;
    let survey = transcripts::catalogue(&tree)
        .survey(Kind::Speech, &tree, |row| read(&tree, row.file).map(drop));
    let are_words = survey.classes.len() <= MAX_CLASSES
        && survey.classes.iter().all(|text| !text.contains(' '));
    Some(if are_words { survey } else { Survey { classes: Vec::new(), ..survey } })
}

/// A table of transcripts stands for its folder.
fn find(path: &Path) -> Result<Tree, DataError> {
    let table = std::path::absolute(path)
        .ok()
        .filter(|path| path.is_file() && is_named_as_table(&lower_name(path)));
    let tree =
        files::find(table.as_deref().and_then(Path::parent).unwrap_or(path), "fsdd", &MEDIUM)?;
    tree.filter(|tree| (MEDIUM.is_sample)(&tree.samples()[0].name.to_lowercase())).ok_or_else(
        || {
            let expected = "a folder of WAV files with their transcripts";
            DataError::NotFound { dataset: "speech", path: path.to_owned(), expected }
        },
    )
}

fn read(tree: &Tree, file: usize) -> Result<Sound, DataError> {
    Sound::decode(&tree.read_unpacked(&tree.samples()[file])?)
}
