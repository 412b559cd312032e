//! What a user may change in a workload.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeInclusive;

use fathomer_model::{BATCH, Dims};

use crate::{Workload, ZooError};

#[derive(Debug)]
pub struct Knob {
    pub kind: KnobKind,
    pub key: &'static str,
    pub meaning: &'static str,
    pub values: Values,
}

#[derive(Debug)]
pub enum Values {
    Number {
        default: usize,
        range: RangeInclusive<usize>,
    },
    /// The first is the default.
    Words(&'static [&'static str]),
    WordsOrNone(&'static [&'static str]),
    PositiveOrNone,
    CountOrAll,
    /// An empty default stands for none.
    Text {
        default: &'static str,
    },
}

impl Knob {
    pub(crate) const fn number(
        key: &'static str,
        meaning: &'static str,
        default: usize,
        range: RangeInclusive<usize>,
    ) -> Self {
        Self { kind: KnobKind::Setting, key, meaning, values: Values::Number { default, range } }
    }

    pub(crate) const fn dimension(
        key: &'static str,
        meaning: &'static str,
        default: usize,
        range: RangeInclusive<usize>,
    ) -> Self {
        Self { kind: KnobKind::Dimension, ..Self::number(key, meaning, default, range) }
    }

    pub(crate) const fn word(
        key: &'static str,
        meaning: &'static str,
        words: &'static [&'static str],
    ) -> Self {
        Self { kind: KnobKind::Setting, key, meaning, values: Values::Words(words) }
    }

    pub(crate) const fn text(
        key: &'static str,
        meaning: &'static str,
        default: &'static str,
    ) -> Self {
        Self { kind: KnobKind::Setting, key, meaning, values: Values::Text { default } }
    }
}

impl Values {
    pub fn default_text(&self) -> String {
        match self {
            Self::Number { default, .. } => default.to_string(),
            Self::Words(words) => words[0].to_owned(),
            Self::WordsOrNone(_) | Self::PositiveOrNone | Self::CountOrAll => String::new(),
            Self::Text { default } => (*default).to_owned(),
        }
    }

    /// The value in its one spelling, if it is allowed.
    pub(crate) fn accept(&self, typed: &str) -> Option<String> {
        match self {
            Self::Number { range, .. } => typed
                .trim()
                .parse()
                .ok()
                .filter(|number| range.contains(number))
                .map(|n| n.to_string()),
            Self::WordsOrNone(_) | Self::PositiveOrNone | Self::CountOrAll if typed.is_empty() => {
                Some(String::new())
            }
            Self::CountOrAll if typed.trim().eq_ignore_ascii_case("all") => Some("all".to_owned()),
            Self::CountOrAll => {
                typed.trim().parse::<std::num::NonZeroU32>().ok().map(|it| it.to_string())
            }
            Self::PositiveOrNone => {
                let number = typed.trim().parse::<f64>().ok();
                number.filter(|number| (1e-12..=1e6).contains(number)).map(|it| it.to_string())
            }
            Self::Words(words) | Self::WordsOrNone(words) => {
                Some(typed.trim().to_lowercase()).filter(|word| words.contains(&&**word))
            }
            Self::Text { .. } => Some(typed.to_owned()),
        }
    }
}

impl fmt::Display for Values {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number { range, .. } => write!(f, "{} to {}", range.start(), range.end()),
            Self::Words(words) | Self::WordsOrNone(words) => f.write_str(&words.join(" or ")),
            Self::PositiveOrNone => f.write_str("a positive number"),
            Self::CountOrAll => f.write_str("a whole number above zero, or all"),
            Self::Text { .. } => f.write_str("text"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KnobKind {
    /// Changes the model or its data.
    Setting,
    /// Binds a symbolic dimension of the model.
    Dimension,
}

impl KnobKind {
    pub fn flag(self) -> &'static str {
        match self {
            Self::Setting => "--set",
            Self::Dimension => "--dim",
        }
    }
}

/// What a user gave with `--set` and `--dim`. Each applies to the workloads that have its key.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Choices {
    pub settings: BTreeMap<String, String>,
    pub dims: Dims,
}

impl Choices {
    /// Refuses a key that none of these workloads has.
    pub fn validate(&self, workloads: &[&Workload]) -> Result<(), ZooError> {
        let settings = self.settings.keys().map(|key| (KnobKind::Setting, key));
        for (kind, key) in settings.chain(self.dims.keys().map(|key| (KnobKind::Dimension, key))) {
            let knobs = workloads.iter().flat_map(|workload| workload.all_knobs());
            let known: Vec<&str> =
                knobs.filter(|knob| knob.kind == kind).map(|knob| knob.key).collect();
            if !known.contains(&key.as_str()) {
                let remedy = match fathomer_typed::did_you_mean(key, known) {
                    _ if key == BATCH => "use --batch".to_owned(),
                    Some(suggestion) => suggestion,
                    None => "`fathomer list` shows what each takes".to_owned(),
                };
                return Err(ZooError::UnknownKnob { flag: kind.flag(), key: key.clone(), remedy });
            }
        }
        Ok(())
    }

    pub(crate) fn typed(&self, knob: &Knob) -> Option<String> {
        match knob.kind {
            KnobKind::Setting => self.settings.get(knob.key).cloned(),
            KnobKind::Dimension => self.dims.get(knob.key).map(usize::to_string),
        }
    }
}
