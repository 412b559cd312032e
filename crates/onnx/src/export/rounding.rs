//! A rounding, as the pair of operators that runtimes merge with a product into one of integers.

use fathomer_model::{Levels, Node};

use super::writer::{Writer, int};
use crate::element::Element;
use crate::proto;

/// Zero points of 8 bits: one, or a vector.
pub(crate) fn zero_points(element: Element, zero: i32, count: Option<usize>) -> proto::Tensor {
    let dims = count.map(|count| count as i64).into_iter().collect();
    proto::Tensor {
        element: element.0,
        dims,
        raw: vec![zero as u8; count.unwrap_or(1)].into(),
        ..proto::Tensor::default()
    }
}

impl Writer<'_> {
    pub fn rounding(&self, node: &Node, Levels { low, high, axis }: Levels, x: &[&str]) -> String {
        let steps = x.get(1).map(|&steps| steps.to_owned()).unwrap_or_else(|| {
            let greatest =
                self.with("ReduceMax", &[&self.op("Abs", &x[..1])], vec![int("keepdims", 0)]);
            self.op(
                "Div",
                &[&self.op("Max", &[&greatest, &self.number(1e-30)]), &self.number(high.into())],
            )
        });
        let count =
            node.inputs.get(1).and_then(|&steps| self.model.type_of(steps).shape.first()?.fixed());
        // Runtimes are quickest with unsigned activations and signed weights.
        let is_signed = self.model.state_of(node.inputs[0]).is_some() && low >= -128 && high < 128;
        let (element, zero, least) =
            if is_signed { (Element::INT8, 0, -128) } else { (Element::UINT8, -low, low) };
        let later = count.map_or(0, |_| node.outputs[0].rank() - axis - 1);
        let mut limited = x[0].to_owned();
        for (operator, level, _) in
            [("Max", low, least), ("Min", high, least + 255)].into_iter().filter(|it| it.1 != it.2)
        {
            let by = self.unsqueeze(&steps, &Vec::from_iter(1..=later));
            limited =
                self.op(operator, &[&limited, &self.op("Mul", &[&by, &self.number(level.into())])]);
        }
        let zero = self.constant(zero_points(element, zero, count));
        let along = || count.map(|_| int("axis", axis)).into_iter().collect();
        let integers = self.with("QuantizeLinear", &[&limited, &steps, &zero], along());
        self.with("DequantizeLinear", &[&integers, &steps, &zero], along())
    }
}
