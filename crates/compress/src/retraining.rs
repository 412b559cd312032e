//! The model that is trained between two steps of compression.

use fathomer_model::{Binary, DType, Editor, Layer, Model, ModelError, Role, Value};
use fathomer_tensor::{Tensor, Tensors};

use crate::activations::{round_weight, rounded};
use crate::prune::floats;
use crate::{Coding, Compressed, targets};

/// A weight with more exact zeros than this has been pruned.
const LEAST_PRUNED: f64 = 0.01;

struct Adding<'a> {
    editor: &'a mut Editor,
    name: &'a str,
    weights: &'a mut Tensors,
}

impl Adding<'_> {
    fn state(&mut self, part: &str, values: Tensor, role: Role) -> Value {
        let name = format!("{}.{part}", self.name);
        let value = self.editor.state(name.clone(), values.shape(), role);
        self.weights.insert(name, values);
        value
    }

    fn binary(&mut self, function: Binary, a: Value, b: Value) -> Value {
        self.editor.add(Layer::Binary(function), &[a, b])
    }

    /// The value of `seen`, with the gradient of `learning`.
    fn seen_as(&mut self, learning: Value, seen: Value) -> Value {
        let difference = self.binary(Binary::Subtract, seen, learning);
        let difference = self.editor.add(Layer::Detach, &[difference]);
        self.binary(Binary::Add, learning, difference)
    }

    /// Each weight stays in its cluster, and the clusters move by their weights' mean gradient.
    fn clustered(&mut self, coding: &Coding, levels: &[f32], role: Role) -> Value {
        let weight = &self.weights[self.name];
        let (shape, codes) = (weight.shape().to_vec(), coding.levels_of(floats(weight)));
        let mut counts = vec![0.0_f32; levels.len()];
        codes
            .iter()
            .zip(floats(weight))
            .for_each(|(&code, &it)| counts[code as usize] += f32::from(it != 0.0));
        let column = |values: Vec<f32>| Tensor::f32([levels.len(), 1], values);
        let table = self.state("levels", column(levels.to_vec()), role);
        let shares = self.state(
            "shares",
            column(counts.iter().map(|it| it.max(1.0).recip()).collect()),
            Role::Constant,
        );
        let damped = self.binary(Binary::Multiply, table, shares);
        let table = self.seen_as(damped, table);
        let codes = self.state(
            "codes",
            Tensor::f32(&*shape, codes.into_iter().map(f32::from).collect()),
            Role::Constant,
        );
        let codes = self.editor.add(Layer::Cast(DType::I64), &[codes]);
        let values = self.editor.add(Layer::Embedding { padding: None }, &[codes, table]);
        self.editor.add(Layer::Reshape(shape.into_iter().map(Into::into).collect()), &[values])
    }
}

impl Compressed {
    /// Those that pruning has just chosen, and the zeros that other weights came with.
    fn held_masks(&self) -> Tensors {
        let mut masks = self.masks.clone();
        for target in
            targets(&self.model).into_iter().filter(|it| !self.masks.contains_key(&it.weight))
        {
            let values = floats(&self.weights[&target.weight]);
            if values.iter().filter(|&&it| it == 0.0).count() as f64
                > LEAST_PRUNED * values.len() as f64
            {
                let mask = values.iter().map(|&it| f32::from(it != 0.0)).collect();
                masks.insert(target.weight, Tensor::f32(target.shape, mask));
            }
        }
        masks
    }

    /// It computes what the finished model would, and learns through its masks and its levels.
    pub fn trainable(&self) -> Result<(Model, Tensors), ModelError> {
        let (mut weights, mut masks) = (self.weights.clone(), self.held_masks());
        let model = rounded(self, |editor, own, name| {
            let (mut adding, coding) =
                (Adding { editor, name, weights: &mut weights }, self.codings.get(name));
            let mut value = match coding {
                Some(coding @ Coding::Clustered { levels, .. }) => {
                    let state = self.model.state.iter().find(|state| state.name == name);
                    adding.clustered(coding, levels, state.expect("only state is coded").role)
                }
                _ => own,
            };
            if let Some(mask) = masks.remove(name) {
                let mask = adding.state("mask", mask, Role::Constant);
                let masked = adding.binary(Binary::Multiply, value, mask);
                let learns_unseen = self.is_straight_through && self.masks.contains_key(name);
                value = if learns_unseen { adding.seen_as(value, masked) } else { masked };
            }
            coding.map_or(value, |coding| round_weight(editor, (value, name), coding, &mut weights))
        })?;
        Ok((model, weights))
    }

    /// Takes what the model of [`Self::trainable`] has learnt.
    pub fn absorb(&mut self, mut learnt: Tensors) {
        for (name, weight) in &mut self.weights {
            *weight = learnt.remove(name).expect("it has all the weights");
            let part = |part: &str| learnt.get(&format!("{name}.{part}")).map(floats);
            let values = weight.as_f32_mut().expect("weights are floats");
            if let (Some(Coding::Clustered { levels, .. }), Some((codes, moved))) =
                (self.codings.get_mut(name), part("codes").zip(part("levels")))
            {
                values
                    .iter_mut()
                    .zip(codes)
                    .for_each(|(value, &code)| *value = moved[code as usize]);
                *levels = moved.to_vec();
                levels.sort_by(f32::total_cmp);
            }
            if !(self.is_straight_through && self.masks.contains_key(name)) {
                values
                    .iter_mut()
                    .zip(part("mask").unwrap_or_default())
                    .filter(|it| *it.1 == 0.0)
                    .for_each(|(value, _)| *value = 0.0);
            }
        }
    }
}
