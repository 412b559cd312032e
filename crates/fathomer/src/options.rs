//! Options that several commands share, and the parsers of their values.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use fathomer_zoo::Choices;

use crate::output::Failure;

#[derive(clap::Args)]
pub struct Results {
    /// The folder of records
    #[arg(long = "results", value_name = "DIR", default_value = "fathomer-results")]
    pub folder: PathBuf,
}

/// What decides a workload's model and its first weights.
#[derive(clap::Args)]
pub struct ModelOptions {
    /// A dataset's folder or archive, or a folder of datasets by name [default: $FATHOMER_DATA,
    /// else generated batches]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// Change a workload's setting; `fathomer list` shows them
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair::<String>)]
    set: Vec<(String, String)>,
    /// Give the size of a model's named dimension
    #[arg(long, value_name = "NAME=N", value_parser = pair::<usize>)]
    dim: Vec<(String, usize)>,
    /// The seed of weights, batches and random layers
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
}

impl ModelOptions {
    pub fn data(&self) -> Option<PathBuf> {
        // Read here, as clap would refuse an empty variable rather than take it as unset.
        let variable = || std::env::var_os("FATHOMER_DATA").filter(|value| !value.is_empty());
        self.data.clone().or_else(|| variable().map(PathBuf::from))
    }

    pub fn choices(&self) -> Result<Choices, Failure> {
        Ok(Choices { settings: unique("--set", &self.set)?, dims: unique("--dim", &self.dim)? })
    }
}

fn unique<T: Clone>(flag: &str, pairs: &[(String, T)]) -> Result<BTreeMap<String, T>, Failure> {
    let mut map = BTreeMap::new();
    for (key, value) in pairs {
        if map.insert(key.clone(), value.clone()).is_some() {
            return Err(Failure::input(format!("{flag} gives `{key}` twice; give it once")));
        }
    }
    Ok(map)
}

fn pair<T: FromStr<Err: std::fmt::Display>>(text: &str) -> Result<(String, T), String> {
    let (key, value) = text.split_once('=').ok_or("give a name, `=` and a value")?;
    Ok((key.to_owned(), value.parse().map_err(|error| format!("`{value}`: {error}"))?))
}

/// A bare number counts seconds.
pub fn duration(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.strip_suffix('s').unwrap_or(text).parse().ok();
    let plain = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    plain
        .or_else(|| humantime::parse_duration(text).ok())
        .ok_or("give a time such as 500ms, 30s or 2m")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_as_people_and_records_write_them() {
        for (text, milliseconds) in
            [("30s", 30_000), ("30", 30_000), ("3.333s", 3333), ("500ms", 500), ("1m30s", 90_000)]
        {
            assert_eq!(duration(text), Ok(Duration::from_millis(milliseconds)), "{text}");
        }
        for text in ["", "s", "-1s", "nan", "inf", "1e99", "soon"] {
            assert!(duration(text).is_err(), "{text}");
        }
    }
}
