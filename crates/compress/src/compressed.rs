//! A model on its way to being compressed, and at the end of it.

use std::collections::{BTreeMap, BTreeSet};

use fathomer_model::{Model, ModelError, State};
use fathomer_tensor::{Tensor, Tensors};

use crate::activations::{round_weight, rounded};
use crate::channels::Groups;
use crate::prune::{self, floats};
use crate::{Change, Coding, Format, Ranges, Rounding, Treatment, Treatments, norms};

/// Runs a model on the calibration data.
pub trait Probe {
    type Error: From<ModelError>;

    /// `see` gets each batch's outputs in inference.
    fn watch(
        &mut self,
        model: &Model,
        weights: &Tensors,
        see: &mut dyn FnMut(&Tensors),
    ) -> Result<(), Self::Error>;
    /// For each parameter, the sum of `|weight × gradient|` over the batches.
    fn contributions(&mut self, model: &Model, weights: &Tensors) -> Result<Tensors, Self::Error>;
}

/// Its maps and sets are by the names of weights.
#[derive(Clone, Debug, PartialEq)]
pub struct Compressed {
    /// In floats: without the channels that are gone, and the normalisations of `folded`.
    pub model: Model,
    /// Until [`Self::finish`], they are not yet on their levels.
    pub weights: Tensors,
    pub codings: BTreeMap<String, Coding>,
    pub roundings: BTreeMap<String, Rounding>,
    pub folded: BTreeSet<String>,
    /// What retraining must keep at zero, and whether that goes on learning unseen.
    pub(crate) masks: Tensors,
    pub(crate) is_straight_through: bool,
}

impl Compressed {
    pub fn new(model: Model, weights: Tensors) -> Self {
        let (codings, roundings, folded, masks) = Default::default();
        Self { model, weights, codings, roundings, folded, masks, is_straight_through: false }
    }

    /// Of these weights, which may have lost channels and normalisations since they were `original`'s.
    /// The error gives a cause and a remedy.
    pub fn of_weights(
        original: &Model,
        weights: Tensors,
        folded: BTreeSet<String>,
    ) -> Result<Self, String> {
        let model =
            Self::fitted(original, &folded, |name| Some(weights.get(name)?.shape().to_vec()))?;
        Ok(Self { folded, ..Self::new(model, weights) })
    }

    /// The original's model with the channels that its weights have now.
    pub(crate) fn fitted(
        original: &Model,
        folded: &BTreeSet<String>,
        shape_of: impl Fn(&str) -> Option<Vec<usize>>,
    ) -> Result<Model, String> {
        let (groups, remedy) =
            (Groups::of(original), "give the workload, settings and data that they were made for");
        let shrunk = groups.shrunk(&groups.fitting(|weight| shape_of(weight)?.first().copied()));
        let model = shrunk
            .and_then(|model| norms::folded(&model, folded))
            .map_err(|error| format!("{error}; {remedy}"))?;
        for State { name, shape, .. } in model.state.iter().filter(|state| state.is_weight()) {
            match shape_of(name) {
                None => return Err(format!("`{name}` is missing; {remedy}")),
                Some(found) if found != *shape => {
                    return Err(format!(
                        "`{name}` is {:.100}, not {shape:?}; {remedy}",
                        format!("{found:?}")
                    ));
                }
                Some(_) => {}
            }
        }
        Ok(model)
    }

    /// All at once, without retraining. Without `ranges`, the activations are calibrated after pruning.
    pub fn at_once<P: Probe>(
        mut self,
        treatments: &Treatments,
        ranges: Option<&Ranges>,
        probe: &mut P,
    ) -> Result<Self, P::Error> {
        self.prune(treatments, 1.0, false, probe)?;
        self.quantise(treatments, 1.0, ranges, probe)?;
        Ok(self.finish(treatments))
    }

    pub fn change<P: Probe>(
        &mut self,
        change: Change,
        treatments: &Treatments,
        probe: &mut P,
    ) -> Result<(), P::Error> {
        match change {
            Change::Prune { share, is_straight_through } => {
                self.prune(treatments, share, is_straight_through, probe)
            }
            Change::Quantise { share } => self.quantise(treatments, share, None, probe),
        }
    }

    fn prune<P: Probe>(
        &mut self,
        treatments: &Treatments,
        share: f64,
        is_straight_through: bool,
        probe: &mut P,
    ) -> Result<(), P::Error> {
        let mut contributions = |of: &Self, is_needed: &dyn Fn(&Treatment) -> bool| match treatments
            .any(|it| it.needs_gradients() && is_needed(it))
        {
            true => probe.contributions(&of.model, &of.weights),
            false => Ok(Tensors::new()),
        };
        if treatments.any(Treatment::shrinks) {
            let (groups, worth) =
                (Groups::of(&self.model), contributions(self, &Treatment::shrinks)?);
            let kept = groups.choose(treatments, share, &self.weights, &worth);
            groups.cut(&kept, &mut self.weights);
            self.model = groups.shrunk(&kept)?;
        }
        let worth = contributions(self, &|it| !it.shrinks())?;
        (self.masks, self.is_straight_through) =
            (prune::masks(treatments, share, &self.weights, &worth), is_straight_through);
        for (name, mask) in self.masks.iter().filter(|_| !is_straight_through) {
            let values =
                self.weights.get_mut(name).and_then(Tensor::as_f32_mut).into_iter().flatten();
            values.zip(floats(mask)).filter(|it| *it.1 == 0.0).for_each(|(value, _)| *value = 0.0);
        }
        Ok(())
    }

    fn quantise<P: Probe>(
        &mut self,
        treatments: &Treatments,
        share: f64,
        ranges: Option<&Ranges>,
        probe: &mut P,
    ) -> Result<(), P::Error> {
        let calibrated;
        let ranges = match ranges {
            Some(ranges) => ranges,
            None => {
                calibrated = Ranges::of(
                    self,
                    |target| treatments.of(&target.weight).rounds().is_some(),
                    probe,
                )?;
                &calibrated
            }
        };
        for (name, (_, treatment)) in treatments.0.iter().filter(|it| it.1.1.format != Format::F32)
        {
            self.roundings.remove(name);
            self.roundings.extend(
                treatment
                    .rounds()
                    .and_then(|bits| Some((name.clone(), ranges.rounding(name, bits)?))),
            );
        }
        let names = BTreeSet::from_iter(
            norms::foldable(&self.model).into_keys().filter(|it| self.roundings.contains_key(it)),
        );
        if !names.is_empty() {
            norms::fold_weights(&self.model, &names, &mut self.weights);
            self.model = norms::folded(&self.model, &names)?;
            self.folded.extend(names);
        }
        for (name, (_, treatment)) in &treatments.0 {
            let weight = &self.weights[name];
            self.codings.extend(
                Coding::fit(treatment, share, floats(weight), weight.shape()[0])
                    .map(|it| (name.clone(), it)),
            );
        }
        (self.masks, self.is_straight_through) = (Tensors::new(), false);
        Ok(())
    }

    /// Puts the weights on their levels.
    pub fn finish(mut self, treatments: &Treatments) -> Self {
        let halves = treatments.0.iter().filter(|it| it.1.1.format == Format::F16);
        self.codings.extend(halves.map(|(name, _)| (name.clone(), Coding::Half)));
        for (name, coding) in &self.codings {
            coding.round(
                self.weights
                    .get_mut(name)
                    .and_then(Tensor::as_f32_mut)
                    .expect("only weights are coded"),
            );
        }
        Self { masks: Tensors::new(), ..self }
    }

    /// The model and the weights that a backend runs.
    pub fn runnable(&self) -> Result<(Model, Tensors), ModelError> {
        let mut weights = self.weights.clone();
        let mut model = rounded(self, |editor, value, name| {
            match self.codings.get(name).filter(|_| self.roundings.contains_key(name)) {
                Some(coding) => round_weight(editor, (value, name), coding, &mut weights),
                None => value,
            }
        })?;
        model.note_zeros(&weights);
        Ok((model, weights))
    }

    /// Whether rounding its activations may merge a normalisation into a convolution.
    pub fn can_fold(&self) -> bool {
        !norms::foldable(&self.model).is_empty()
    }
}
