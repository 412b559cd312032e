//! The name of a file on the Hugging Face Hub.

use std::fmt;
use std::str::FromStr;

use crate::FetchError;

const MAIN: &str = "main";

/// `hf:OWNER/NAME[/FILE][@REVISION]`. The file is `model.safetensors` unless it is named.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HubFile {
    pub(crate) repository: String,
    pub(crate) file: String,
    pub(crate) revision: String,
}

impl HubFile {
    pub const PREFIX: &str = "hf:";

    /// The file of a name that gives none.
    pub const WEIGHTS: &str = "model.safetensors";

    pub fn file(&self) -> &str {
        &self.file
    }

    /// A file that lies in the same folder, or below it.
    pub fn beside(&self, name: &str) -> Result<Self, FetchError> {
        let folder = &self.file[..self.file.rfind('/').map_or(0, |last| last + 1)];
        format!(
            "{}{}/{folder}{}@{}",
            Self::PREFIX,
            self.repository,
            name.trim_start_matches("./"),
            self.revision
        )
        .parse()
    }

    /// `OWNER/NAME`.
    pub fn repository(&self) -> &str {
        &self.repository
    }

    /// Another file of the same repository and revision, such as `tokenizer.json`.
    pub fn sibling(&self, file: &'static str) -> Self {
        Self { file: file.to_owned(), ..self.clone() }
    }
}

impl FromStr for HubFile {
    type Err = FetchError;

    fn from_str(text: &str) -> Result<Self, FetchError> {
        parse(text).ok_or_else(|| {
            FetchError::Input(format!(
                "`{text:.200}` does not name a Hugging Face file; write \
                 hf:OWNER/NAME[/FILE][@REVISION], such as hf:openai-community/gpt2"
            ))
        })
    }
}

fn parse(text: &str) -> Option<HubFile> {
    let text = text.trim().strip_prefix(HubFile::PREFIX)?;
    let (path, revision) = text.rsplit_once('@').unwrap_or((text, MAIN));
    let mut parts = path.trim_end_matches('/').splitn(3, '/');
    let (owner, name) = (parts.next()?, parts.next()?);
    let file = parts.next().unwrap_or(HubFile::WEIGHTS);
    // In the cache, `--` parts the owner from the name.
    let is_name = |part: &str| is_plain_name(part) && !part.contains("--");
    let is_path = |path: &str| {
        path.split('/').all(|part| !matches!(part, "" | "." | ".."))
            && !path.contains(char::is_control)
    };
    (is_name(owner) && is_name(name) && is_path(file) && is_path(revision)).then(|| HubFile {
        repository: format!("{owner}/{name}"),
        file: file.to_owned(),
        revision: revision.to_owned(),
    })
}

/// Whether it is safe as a file's name and in an address.
pub(crate) fn is_plain_name(name: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    (1..=128).contains(&name.len()) && !name.starts_with('.') && name.bytes().all(is_plain)
}

impl fmt::Display for HubFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}/{}", Self::PREFIX, self.repository, self.file)?;
        if self.revision == MAIN { Ok(()) } else { write!(f, "@{}", self.revision) }
    }
}
