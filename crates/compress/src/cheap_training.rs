//! Two ways to make the dense layers of a training step cheaper.

use fathomer_model::{Cheapening, Layer, Levels, Model, ModelError};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CheapTraining {
    /// Sun et al.'s minimal effort: of each sample's gradient at a layer, only so many elements go back.
    pub top_k: Option<usize>,
    /// Both operands of each product are rounded to 8 bits, by their greatest magnitude in that step.
    pub is_in_integers: bool,
}

impl CheapTraining {
    pub fn apply(self, model: Model) -> Result<Model, ModelError> {
        if self == Self::default() {
            return Ok(model);
        }
        model.edited(|editor, _, mut node| {
            if node.layer != Layer::Linear {
                return editor.keep(node);
            }
            for operand in node.inputs[..2].iter_mut().filter(|_| self.is_in_integers) {
                *operand = editor.add(Layer::Quantise(Levels::symmetric(8)), &[*operand]);
            }
            let width = editor.type_of(node.inputs[1]).shape[0].factor();
            // What is left of a gradient is multiplied term by term, which bytes would not speed up.
            let largest = self.top_k.filter(|&count| count < width).map(Cheapening::Largest);
            let (how, output) =
                (largest.or(self.is_in_integers.then_some(Cheapening::Rounded)), editor.keep(node));
            how.map_or(output.clone(), |how| vec![editor.add(Layer::CheapGradient(how), &output)])
        })
    }
}
