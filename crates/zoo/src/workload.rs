//! What a workload is.

use std::collections::BTreeMap;

use fathomer_data::{DataError, Dataset, Facts, Source};
use fathomer_model::{BATCH, Builder, Dims, Model, ModelError};
use fathomer_tensor::Tensors;

use crate::{COMMON_KNOBS, Choices, Goal, Knob, KnobKind, ZooError, cheap_training, optimiser};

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
    pub goal: Goal,
    pub pretrained: Option<Pretrained>,
    /// Sets those first weights that come from the training data.
    pub prepare: Option<Prepare>,
}

pub(crate) type Prepare = fn(&Dataset, &mut Tensors) -> Result<(), DataError>;

/// How others' weights fit a model.
#[derive(Clone, Copy, Debug)]
pub struct Pretrained {
    /// The Hugging Face repository that `train` and `infer` start from, where the workload is those weights.
    pub repository: Option<&'static str>,
    /// Gives published tensors the model's names and shapes, and leaves the model's own as they are.
    pub adapt: fn(Tensors) -> Tensors,
    /// The last layer, which starts afresh in training if the file lacks it or has other classes.
    pub head: Option<&'static str>,
}

/// A workload with a value for each of its knobs.
#[derive(Clone, Debug)]
pub struct Recipe {
    pub workload: &'static Workload,
    values: BTreeMap<&'static str, String>,
}

impl Workload {
    pub fn all_knobs(&self) -> impl Iterator<Item = &'static Knob> + use<> {
        self.knobs.iter().chain(COMMON_KNOBS)
    }

    pub fn recipe(&'static self, choices: &Choices) -> Result<Recipe, ZooError> {
        let values = self.all_knobs().map(|knob| {
            let typed = choices.typed(knob).unwrap_or_else(|| knob.values.default_text());
            let value = knob.values.accept(&typed).ok_or_else(|| ZooError::BadValue {
                workload: self.name,
                key: knob.key,
                value: typed,
                allowed: knob.values.to_string(),
            });
            Ok((knob.key, value?))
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
        builder.change_optimiser(|own| optimiser::change(own, self));
        cheap_training::of(self).apply(builder.finish()?)
    }

    /// Every setting in force, defaults included.
    pub fn settings(&self) -> BTreeMap<String, String> {
        let keys = self.keys(KnobKind::Setting).filter(|key| !self.text(key).is_empty());
        keys.map(|key| (key.to_owned(), self.text(key).to_owned())).collect()
    }

    /// A size for each of the model's symbolic dimensions.
    pub fn dims(&self, batch: usize) -> Dims {
        let sizes = self.keys(KnobKind::Dimension).map(|key| (key.to_owned(), self.number(key)));
        sizes.chain([(BATCH.to_owned(), batch)]).collect()
    }

    pub(crate) fn number(&self, key: &str) -> usize {
        self.text(key).parse().expect("the knob is a number")
    }

    pub(crate) fn text(&self, key: &str) -> &str {
        &self.values[key]
    }

    /// A text, unless it is empty.
    pub(crate) fn given(&self, key: &str) -> Option<&str> {
        Some(self.text(key)).filter(|text| !text.is_empty())
    }

    fn keys(&self, kind: KnobKind) -> impl Iterator<Item = &'static str> {
        self.workload.all_knobs().filter(move |knob| knob.kind == kind).map(|knob| knob.key)
    }
}
