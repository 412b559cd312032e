//! Files from the Hugging Face Hub, in the cache that its Python client keeps.
//!
//! A repository's folder has each content once in `blobs/ETAG`, links to those in
//! `snapshots/COMMIT/FILE`, and each branch's commit in `refs/REVISION`.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::address::{Address, escaped};
use crate::error::Fault;
use crate::http::{Client, header};
use crate::hub_file::is_plain_name;
use crate::transfer::{Expected, Transfer, lock};
use crate::{Event, FetchError, Fetcher, HubFile, Progress};

const COMMIT: &str = "x-repo-commit";
const LINKED_SIZE: &str = "x-linked-size";

/// What the Hub says of a file.
struct Version {
    commit: String,
    etag: String,
    bytes: u64,
}

impl Fetcher {
    /// The file's path in the cache, after downloading it if the Hub has a version that the cache
    /// lacks. When the Hub cannot say, the cached version serves.
    pub fn hub_file(&self, name: &HubFile, progress: Progress<'_>) -> Result<PathBuf, FetchError> {
        let cache = Cache::new(self, name)?;
        let cached = cache.find();
        let is_offline = self.is_set("HF_HUB_OFFLINE");
        match cached {
            Some(path) if is_offline || is_hash(&name.revision, 40) => return Ok(path),
            None if is_offline => {
                return Err(FetchError::Input(format!(
                    "{name} is not in {}, and HF_HUB_OFFLINE is set; unset it, or give a local file",
                    cache.root.display()
                )));
            }
            _ => {}
        }
        let endpoint = self.text("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into());
        let endpoint = Address::typed("HF_ENDPOINT", &endpoint)?;
        let file: Vec<_> = name.file.split('/').map(escaped).collect();
        let address = |revision: &str| {
            endpoint.below(&format!(
                "{}/resolve/{}/{}",
                name.repository,
                escaped(revision),
                file.join("/")
            ))
        };
        let token = self.token()?;
        let token = token.as_deref().map(|token| (token, &endpoint));
        let asking = Client::new(self, self.timeout("HF_HUB_ETAG_TIMEOUT")?, token);
        let client = &Client::new(self, self.timeout("HF_HUB_DOWNLOAD_TIMEOUT")?, token);

        let (latest, mut failures) = (address(&name.revision)?, 0);
        let failed = |fault| explain(fault, name, &endpoint);
        let version = loop {
            failures += 1;
            match (version(&asking, &latest), &cached) {
                (Ok(version), _) => break version,
                (Err(fault), Some(path)) => {
                    let host = endpoint.host();
                    progress(Event::Note(&format!(
                        "Using the cached {name}. From {host}: {fault}."
                    )));
                    return Ok(path.clone());
                }
                (Err(fault), None) => {
                    asking.pause(fault, failures, &name.to_string(), progress).map_err(failed)?;
                }
            }
        };

        let path = cache.snapshot(&version.commit);
        if !path.is_file() {
            let _lock = lock(cache.lock_file(&version)?, &name.to_string(), progress);
            let blob = cache.blob(&version.etag);
            if !blob.is_file() {
                let draft = &cache.blob(&format!("{}.incomplete", version.etag));
                make_room(draft).map_err(FetchError::disk(draft))?;
                // A large file's tag is its SHA-256.
                let sha256 = Some(&*version.etag).filter(|etag| is_hash(etag, 64));
                let expected = Expected { bytes: version.bytes, sha256 };
                // By commit, in case the branch moves meanwhile.
                let (address, name) = (&address(&version.commit)?, &name.to_string());
                Transfer { client, address, name, expected, draft }
                    .run(progress)
                    .map_err(failed)?;
                fs::rename(draft, &blob).map_err(FetchError::disk(&blob))?;
            }
            cache.link(&version).map_err(FetchError::disk(&path))?;
        }
        // A cache that is shared may be read-only, and the file is there either way.
        let _ = cache.record(&version.commit);
        Ok(path)
    }

    fn is_set(&self, variable: &str) -> bool {
        self.text(variable)
            .is_some_and(|text| matches!(&*text.to_lowercase(), "1" | "on" | "yes" | "true"))
    }

    /// With `~` expanded, as the Python client does.
    fn hub_path(&self, variable: &str) -> Option<PathBuf> {
        let path = self.path(variable)?;
        let expanded = || Some(self.path("HOME")?.join(path.strip_prefix("~").ok()?));
        Some(expanded().unwrap_or(path))
    }

    fn hub_home(&self) -> Option<PathBuf> {
        self.hub_path("HF_HOME").or_else(|| Some(self.user_cache()?.join("huggingface")))
    }

    fn token(&self) -> Result<Option<String>, FetchError> {
        let saved = || {
            let path =
                self.hub_path("HF_TOKEN_PATH").or_else(|| Some(self.hub_home()?.join("token")));
            Some(fs::read_to_string(path?).ok()?.trim_start_matches('\u{feff}').trim().to_owned())
        };
        let token = self.text("HF_TOKEN").or_else(saved).filter(|token| !token.is_empty());
        match token.filter(|_| !self.is_set("HF_HUB_DISABLE_IMPLICIT_TOKEN")) {
            Some(token) if !token.bytes().all(|byte| byte.is_ascii_graphic()) => Err(FetchError::Input(
                "the Hugging Face token holds a space or a strange character; set HF_TOKEN again".into(),
            )),
            token => Ok(token),
        }
    }

    fn timeout(&self, variable: &str) -> Result<Duration, FetchError> {
        const A_DAY: f64 = 86_400.0;
        let Some(text) = self.text(variable) else { return Ok(self.patience) };
        match text.parse::<f64>() {
            Ok(seconds) if seconds > 0.0 => {
                Ok(Duration::from_secs_f64(seconds.clamp(0.001, A_DAY)))
            }
            _ => Err(FetchError::Input(format!(
                "{variable} is `{text:.40}`; set it to a number of seconds"
            ))),
        }
    }
}

fn version(client: &Client<'_>, address: &Address) -> Result<Version, Fault> {
    // A large file's own answer is a redirection, to a store that knows nothing of commits.
    let answer = client.head(address, LINKED_SIZE)?;
    let either = |linked, plain| header(&answer, linked).or_else(|| header(&answer, plain));
    let read = || {
        let commit = header(&answer, COMMIT).filter(|commit| is_hash(commit, 40))?;
        let etag = either("x-linked-etag", "etag")?.trim_start_matches("W/").trim_matches('"');
        let bytes = either(LINKED_SIZE, "content-length")?.parse().ok()?;
        is_plain_name(etag).then(|| Version { commit: commit.into(), etag: etag.into(), bytes })
    };
    read().ok_or_else(|| {
        Fault::Lasting("the server does not answer as the Hugging Face Hub does".into())
    })
}

fn explain(fault: Fault, name: &HubFile, endpoint: &Address) -> FetchError {
    let remedy = match fault {
        Fault::Local(error) => return error,
        Fault::Status(status) if matches!(status.as_u16(), 401 | 403 | 404) => {
            return FetchError::Input(format!(
                "cannot find {name} on {}: {fault}; check the repository, the file and the \
                 revision, and for a private or gated model set HF_TOKEN",
                endpoint.host()
            ));
        }
        _ => "run this again to resume, name a mirror with HF_ENDPOINT, or give a local file",
    };
    let what = format!("{name} from {}", endpoint.host());
    FetchError::Download { what, cause: fault.to_string(), remedy: remedy.into() }
}

fn is_hash(text: &str, digits: usize) -> bool {
    text.len() == digits && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

/// The places of one file in the cache.
struct Cache<'a> {
    root: PathBuf,
    /// The name of the repository's folder.
    folder: String,
    name: &'a HubFile,
}

impl<'a> Cache<'a> {
    fn new(fetcher: &Fetcher, name: &'a HubFile) -> Result<Self, FetchError> {
        let stated =
            fetcher.hub_path("HF_HUB_CACHE").or_else(|| fetcher.hub_path("HUGGINGFACE_HUB_CACHE"));
        let root = stated.or_else(|| Some(fetcher.hub_home()?.join("hub")));
        let folder = format!("models--{}", name.repository.replace('/', "--"));
        Ok(Self { root: root.ok_or(FetchError::NoHome("HF_HOME"))?, folder, name })
    }

    fn place(&self, kind: &str, entry: &str) -> PathBuf {
        self.root.join(&self.folder).join(kind).join(entry)
    }

    fn blob(&self, etag: &str) -> PathBuf {
        self.place("blobs", etag)
    }

    fn snapshot(&self, commit: &str) -> PathBuf {
        self.place("snapshots", commit).join(&self.name.file)
    }

    fn commit(&self) -> Option<String> {
        let revision = &self.name.revision;
        if is_hash(revision, 40) {
            return Some(revision.clone());
        }
        let recorded = fs::read_to_string(self.place("refs", revision)).ok()?;
        Some(recorded.trim().to_owned()).filter(|commit| is_hash(commit, 40))
    }

    fn find(&self) -> Option<PathBuf> {
        Some(self.snapshot(&self.commit()?)).filter(|path| path.is_file())
    }

    fn lock_file(&self, version: &Version) -> Result<File, FetchError> {
        let path =
            self.root.join(".locks").join(&self.folder).join(format!("{}.lock", version.etag));
        let open = |_| File::options().append(true).create(true).open(&path);
        make_room(&path).and_then(open).map_err(FetchError::disk(&path))
    }

    fn link(&self, version: &Version) -> io::Result<()> {
        let path = self.snapshot(&version.commit);
        if path.is_file() {
            return Ok(());
        }
        make_room(&path)?;
        // A link whose blob was removed.
        let _ = fs::remove_file(&path);
        let up = "../".repeat(2 + self.name.file.matches('/').count());
        // Some file systems have no links.
        symlink(format!("{up}blobs/{}", version.etag), &path).or_else(|_| {
            replace(&path, |mut file| {
                io::copy(&mut File::open(self.blob(&version.etag))?, &mut file).map(drop)
            })
        })
    }

    fn record(&self, commit: &str) -> io::Result<()> {
        if self.commit().as_deref() == Some(commit) || is_hash(&self.name.revision, 40) {
            return Ok(());
        }
        replace(&self.place("refs", &self.name.revision), |mut file| {
            file.write_all(commit.as_bytes())
        })
    }
}

/// Makes a file's folder.
fn make_room(path: &Path) -> io::Result<&Path> {
    let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    fs::create_dir_all(folder).map(|()| folder)
}

fn replace(path: &Path, write: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
    make_room(path)?;
    fathomer_system::replace_file(path, write)
}
