//! Brings a dataset's files into its folder.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use crate::address::Address;
use crate::error::Fault;
use crate::http::Client;
use crate::transfer::{Expected, Transfer, lock};
use crate::{Dataset, Event, FetchError, Fetcher, Progress, Published};

/// Hidden, so that readers see none of a dataset's files until all have come.
const UNFINISHED: &str = ".fetching";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fetched {
    /// The dataset's own folder.
    pub path: PathBuf,
    /// How many files were not there yet.
    pub downloaded: usize,
}

impl Fetcher {
    /// Checks the files in `folder/NAME` and downloads those that it lacks. It replaces none.
    pub fn dataset(
        &self,
        dataset: &Dataset<'_>,
        folder: &Path,
        progress: Progress<'_>,
    ) -> Result<Fetched, FetchError> {
        let mirror =
            self.mirror.as_deref().map(|text| Address::typed("the mirror", text)).transpose()?;
        let path = folder.join(dataset.name);
        fs::create_dir_all(&path).map_err(FetchError::disk(&path))?;
        let _lock =
            lock(File::open(&path).map_err(FetchError::disk(&path))?, dataset.name, progress);

        let mut missing = Vec::new();
        for file in dataset.files {
            let place = path.join(file.name);
            if place.symlink_metadata().is_err() {
                missing.push(file);
            } else if let Some(difference) = expected(file).difference(&place)? {
                return Err(FetchError::Input(format!(
                    "{} is not the published file: {difference}; move or remove it, and fetch again",
                    place.display()
                )));
            }
        }
        if missing.is_empty() {
            return Ok(Fetched { path, downloaded: 0 });
        }

        let unfinished = path.join(UNFINISHED);
        fs::create_dir_all(&unfinished).map_err(FetchError::disk(&unfinished))?;
        let client = Client::new(self, self.patience, None);
        for file in &missing {
            let addresses = match &mirror {
                Some(mirror) => vec![mirror.below(&format!("{}/{}", dataset.name, file.name))?],
                None => publishers(file)?,
            };
            download(&client, file, &addresses, &path, progress)?;
        }
        for file in &missing {
            let place = path.join(file.name);
            fs::rename(unfinished.join(file.name), &place).map_err(FetchError::disk(&place))?;
        }
        // What is left is the start of a file that has since been put there by hand.
        let _ = fs::remove_dir_all(unfinished);
        Ok(Fetched { path, downloaded: missing.len() })
    }
}

fn expected<'a>(file: &Published<'a>) -> Expected<'a> {
    Expected { bytes: file.bytes, sha256: Some(file.sha256) }
}

fn publishers(file: &Published<'_>) -> Result<Vec<Address>, FetchError> {
    let whole = |text: &&str| {
        let address = Address::typed("the publisher", text)?;
        if text.ends_with('/') { address.below(file.name) } else { Ok(address) }
    };
    file.addresses.iter().map(whole).collect()
}

fn download(
    client: &Client<'_>,
    file: &Published<'_>,
    addresses: &[Address],
    folder: &Path,
    progress: Progress<'_>,
) -> Result<(), FetchError> {
    let draft = &folder.join(UNFINISHED).join(file.name);
    let mut causes = Vec::new();
    for address in addresses {
        if let Some(cause) = causes.last() {
            progress(Event::Note(&format!("{cause}. Trying {}.", address.host())));
        }
        match (Transfer { client, address, name: file.name, expected: expected(file), draft })
            .run(progress)
        {
            Ok(()) => return Ok(()),
            Err(Fault::Local(error)) => return Err(error),
            Err(fault) => causes.push(format!("{address}: {fault}")),
        }
    }
    Err(FetchError::Download {
        what: file.name.to_owned(),
        cause: causes.join("; "),
        remedy: format!(
            "run this again to resume, name a mirror with --mirror or FATHOMER_MIRROR, or save the \
             file yourself as {}",
            folder.join(file.name).display()
        ),
    })
}
