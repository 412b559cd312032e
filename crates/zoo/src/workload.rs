//! What a workload is, and what a user may change in it.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use fathomer_data::{Facts, Source};
use fathomer_model::{BATCH, Builder, Dims, Model, ModelError};

use crate::{ZooError, suggest};

#[derive(Debug)]
pub struct Workload {
    pub name: &'static str,
    pub summary: &'static str,
    pub suites: &'static [&'static str],
    /// The published batch size.
    pub batch: usize,
    pub knobs: &'static [Knob],
    pub(crate) source: fn(&Recipe) -> Source,
    pub(crate) build: fn(&Builder, &Recipe, Facts),
}

/// A number that a user may change.
#[derive(Debug)]
pub struct Knob {
    pub kind: KnobKind,
    pub key: &'static str,
    pub meaning: &'static str,
    pub default: usize,
    pub range: RangeInclusive<usize>,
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
#[derive(Clone, Debug, Default)]
pub struct Choices {
    pub settings: BTreeMap<String, String>,
    pub dims: Dims,
}

impl Choices {
    /// Refuses a key that none of these workloads has.
    pub fn validate(&self, workloads: &[&Workload]) -> Result<(), ZooError> {
        let settings = self.settings.keys().map(|key| (KnobKind::Setting, key));
        for (kind, key) in settings.chain(self.dims.keys().map(|key| (KnobKind::Dimension, key))) {
            let knobs = workloads.iter().flat_map(|workload| workload.knobs);
            let known: Vec<&str> =
                knobs.filter(|knob| knob.kind == kind).map(|knob| knob.key).collect();
            if !known.contains(&key.as_str()) {
                let remedy = match suggest(key, known.into_iter()) {
                    _ if key == BATCH => "use --batch".to_owned(),
                    Some(suggestion) => suggestion,
                    None => "`fathomer list` shows what each takes".to_owned(),
                };
                return Err(ZooError::UnknownKnob { flag: kind.flag(), key: key.clone(), remedy });
            }
        }
        Ok(())
    }

    fn typed(&self, knob: &Knob) -> Option<String> {
        match knob.kind {
            KnobKind::Setting => self.settings.get(knob.key).cloned(),
            KnobKind::Dimension => self.dims.get(knob.key).map(usize::to_string),
        }
    }
}

/// A workload with a value for each of its knobs.
#[derive(Clone, Debug)]
pub struct Recipe {
    pub workload: &'static Workload,
    values: BTreeMap<&'static str, usize>,
}

impl Workload {
    pub fn recipe(&'static self, choices: &Choices) -> Result<Recipe, ZooError> {
        let values = self.knobs.iter().map(|knob| {
            let Some(typed) = choices.typed(knob) else { return Ok((knob.key, knob.default)) };
            let value = typed.trim().parse().ok().filter(|value| knob.range.contains(value));
            value.map(|value| (knob.key, value)).ok_or(ZooError::BadValue {
                workload: self.name,
                key: knob.key,
                value: typed,
                least: *knob.range.start(),
                most: *knob.range.end(),
            })
        });
        Ok(Recipe { workload: self, values: values.collect::<Result<_, _>>()? })
    }
}

impl PartialEq for Recipe {
    fn eq(&self, other: &Self) -> bool {
        self.workload.name == other.workload.name && self.values == other.values
    }
}

impl Recipe {
    pub fn source(&self) -> Source {
        (self.workload.source)(self)
    }

    /// The model for data with these facts; without data, pass `source().usual_facts()`.
    pub fn model(&self, facts: Facts) -> Result<Model, ModelError> {
        let builder = Builder::new(self.workload.name);
        (self.workload.build)(&builder, self, facts);
        builder.finish()
    }

    /// Every setting in force, defaults included.
    pub fn settings(&self) -> BTreeMap<String, usize> {
        self.values_of(KnobKind::Setting).collect()
    }

    /// A size for each of the model's symbolic dimensions.
    pub fn dims(&self, batch: usize) -> Dims {
        self.values_of(KnobKind::Dimension).chain([(BATCH.to_owned(), batch)]).collect()
    }

    pub(crate) fn get(&self, knob: &Knob) -> usize {
        self.values[knob.key]
    }

    fn values_of(&self, kind: KnobKind) -> impl Iterator<Item = (String, usize)> {
        let knobs = self.workload.knobs.iter().filter(move |knob| knob.kind == kind);
        knobs.map(|knob| (knob.key.to_owned(), self.get(knob)))
    }
}
