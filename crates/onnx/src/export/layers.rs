//! The operators that compute each layer, in the forms that runtimes know how to fuse.

use std::f64::consts::{FRAC_2_PI, SQRT_2};

use fathomer_model::{Binary, DType, Dim, IGNORED, Layer, NodeId, Reduction, Type, Unary, Window};

use super::writer::{Writer, float, int, ints, refusal, text};
use super::{ExportError, Variant};
use crate::proto::Attribute;

fn sliding(window: &Window) -> Vec<Attribute> {
    vec![
        ints("kernel_shape", &window.size),
        ints("strides", &window.stride),
        ints("pads", &[window.padding; 2].concat()),
    ]
}

fn with(
    mut attributes: Vec<Attribute>,
    more: impl IntoIterator<Item = Attribute>,
) -> Vec<Attribute> {
    attributes.extend(more);
    attributes
}

impl Writer<'_> {
    pub fn layer(&mut self, id: NodeId) -> Result<Vec<String>, ExportError> {
        let (model, node) = (self.model, self.model.node(id));
        let owned = Vec::from_iter(node.inputs.iter().map(|input| self.names[input].clone()));
        let (x, types) = (
            Vec::from_iter(owned.iter().map(String::as_str)),
            Vec::from_iter(node.inputs.iter().map(|&input| model.type_of(input))),
        );
        let ty = &node.outputs[0];
        Ok(vec![match &node.layer {
            Layer::Input(name) => name.clone(),
            Layer::State(state) => model.state[state.0].name.clone(),
            Layer::Argument => unreachable!("a loop names its arguments"),
            Layer::Fill(value) if ty.rank() == 0 => self.scalar(*value, ty.dtype),
            Layer::Fill(value) => {
                self.op("Expand", &[&self.scalar(*value, ty.dtype), &self.shape(&ty.shape)?])
            }
            Layer::Range => self.cast(&self.range(&ty.shape[0])?, ty.dtype.into()),
            Layer::Linear => self.linear(&x, types[0].rank()),
            Layer::Conv2d(window) => {
                let groups = types[0].shape[1].factor() / types[1].shape[1].factor();
                self.with(
                    "Conv",
                    &x,
                    with(
                        sliding(window),
                        [ints("dilations", &window.dilation), int("group", groups)],
                    ),
                )
            }
            Layer::ConvTranspose2d(window) => self.with("ConvTranspose", &x, sliding(window)),
            Layer::MaxPool2d(window) => self.with("MaxPool", &x, sliding(window)),
            Layer::AvgPool2d(window) => {
                self.with("AveragePool", &x, with(sliding(window), [int("count_include_pad", 1)]))
            }
            &Layer::BatchNorm { epsilon, momentum } => self.with(
                "BatchNormalization",
                &x,
                vec![float("epsilon", epsilon), float("momentum", 1.0 - momentum)],
            ),
            &Layer::LayerNorm { epsilon } => {
                self.with("LayerNormalization", &x, vec![float("epsilon", epsilon)])
            }
            Layer::LocalResponseNorm(norm) => self.with(
                "LRN",
                &x,
                vec![
                    int("size", norm.size),
                    float("alpha", norm.alpha),
                    float("beta", norm.beta),
                    float("bias", norm.offset),
                ],
            ),
            Layer::Embedding { .. } => self.op("Gather", &[x[1], x[0]]),
            Layer::Recurrent(layer) => {
                return Ok(self.recurrent(layer, &x, types[2].shape[1].factor()));
            }
            Layer::LstmCell => return Ok(self.lstm_cell(&x)),
            Layer::Scan(scan) => return self.scan(scan, &x, &types),
            Layer::Attention { causal, .. } => self.attention(&x, &types, *causal)?,
            Layer::Dropout { .. } | Layer::Detach | Layer::CheapGradient(_) => x[0].to_owned(),
            &Layer::Quantise(levels) => self.rounding(node, levels, &x),
            Layer::NormalLike if matches!(self.variant, Variant::Supplied { .. }) => {
                format!("draw/{}", node.path())
            }
            Layer::NormalLike => self.op("RandomNormalLike", &x),
            Layer::StochasticDepth { branch, .. } => {
                self.steps(&branch.nodes)?;
                self.op("Add", &[x[0], &self.names[&branch.results[0]]])
            }
            Layer::Unary(function) => self.unary(*function, x[0]),
            &Layer::Clip { low, high } => {
                self.op("Clip", &[x[0], &self.number(low), &self.number(high)])
            }
            &Layer::LeakyRelu { slope } => self.with("LeakyRelu", &x, vec![float("alpha", slope)]),
            Layer::Binary(function) => self.op(binary(*function), &x),
            Layer::Where => self.choose([x[0], x[1], x[2]], ty.dtype),
            Layer::Cast(dtype) => self.cast(x[0], (*dtype).into()),
            Layer::MatMul => self.op("MatMul", &x),
            &Layer::Softmax { axis } => self.with("Softmax", &x, vec![int("axis", axis)]),
            Layer::Reduce { reduction, axes } => self.reduce(x[0], *reduction, axes),
            &Layer::Maximum { axis } => {
                self.with("ReduceMax", &x, vec![ints("axes", &[axis]), int("keepdims", 0)])
            }
            &Layer::ArgMax { axis } => {
                self.with("ArgMax", &x, vec![int("axis", axis), int("keepdims", 0)])
            }
            Layer::Reshape(shape) => self.reshape(x[0], &types[0].shape, shape)?,
            Layer::Permute(order) => self.permute(x[0], order),
            &Layer::Slice { axis, start, end, step } => self.slice(x[0], axis, [start, end, step]),
            Layer::Expand(shape) => self.op("Expand", &[x[0], &self.shape(shape)?]),
            Layer::Pad { widths, value } => {
                let pads = Vec::from_iter(
                    [0, 1]
                        .into_iter()
                        .flat_map(|side| widths.iter().map(move |widths| widths[side])),
                );
                self.op("Pad", &[x[0], &self.sizes(&pads), &self.scalar(*value, ty.dtype)])
            }
            &Layer::Concat { axis } => self.concat(&owned, axis),
            &Layer::CrossEntropy { reduction, smoothing: 0.0 } => {
                let reduction =
                    text("reduction", if reduction == Reduction::Sum { "sum" } else { "mean" });
                self.with(
                    "SoftmaxCrossEntropyLoss",
                    &x,
                    vec![int("ignore_index", IGNORED), reduction],
                )
            }
            Layer::BinaryCrossEntropy(reduction) => {
                let losses = self.op("Sub", &[&self.op("Softplus", &x[..1]), &self.op("Mul", &x)]);
                reduction.map_or_else(
                    || losses.clone(),
                    |reduction| {
                        self.reduce(&losses, reduction, &Vec::from_iter(0..types[0].rank()))
                    },
                )
            }
            Layer::CrossEntropy { .. } | Layer::Huber | Layer::Ctc => {
                return Err(refusal("it has no operator for this loss"));
            }
        }])
    }

    pub fn linear(&self, x: &[&str], rank: usize) -> String {
        if rank == 2 {
            return self.with("Gemm", x, vec![int("transB", 1)]);
        }
        let product = self.op("MatMul", &[x[0], &self.permute(x[1], &[1, 0])]);
        x.get(2).map_or_else(|| product.clone(), |bias| self.op("Add", &[&product, bias]))
    }

    fn reduce(&self, x: &str, reduction: Reduction, axes: &[usize]) -> String {
        match reduction {
            Reduction::Sum => {
                self.with("ReduceSum", &[x, &self.sizes(axes)], vec![int("keepdims", 0)])
            }
            Reduction::Mean => {
                self.with("ReduceMean", &[x], vec![ints("axes", axes), int("keepdims", 0)])
            }
        }
    }

    /// With a constant shape if it can: 0 keeps a size, and -1 takes what is left.
    fn reshape(&self, x: &str, from: &[Dim], to: &[Dim]) -> Result<String, ExportError> {
        let spelt = |(axis, dim): (usize, &Dim)| {
            dim.fixed().map_or(if from.get(axis) == Some(dim) { 0 } else { -1 }, |size| size as i64)
        };
        let sizes = Vec::from_iter(to.iter().enumerate().map(spelt));
        let shape = if sizes.iter().filter(|&&size| size == -1).count() > 1 {
            self.shape(to)?
        } else {
            self.list(&sizes)
        };
        Ok(self.op("Reshape", &[x, &shape]))
    }

    fn attention(&self, x: &[&str], types: &[&Type], causal: bool) -> Result<String, ExportError> {
        let scale = self.number((types[0].shape[3].factor() as f64).sqrt().recip());
        let scores = self
            .op("Mul", &[&self.op("MatMul", &[x[0], &self.permute(x[1], &[0, 1, 3, 2])]), &scale]);
        let hiding = |is_seen: &str| {
            self.op("Where", &[is_seen, &self.number(0.0), &self.number(f32::MIN.into())])
        };
        let mask = match x.get(3) {
            _ if causal => {
                let queries = self.unsqueeze(&self.range(&types[0].shape[2])?, &[1]);
                Some(hiding(&self.op("LessOrEqual", &[&self.range(&types[1].shape[2])?, &queries])))
            }
            Some(mask) if types[3].dtype == DType::Bool => Some(hiding(mask)),
            mask => mask.map(|&mask| mask.to_owned()),
        };
        let scores = mask.map_or_else(|| scores.clone(), |mask| self.op("Add", &[&scores, &mask]));
        Ok(self.op("MatMul", &[&self.with("Softmax", &[&scores], vec![int("axis", 3)]), x[2]]))
    }

    fn unary(&self, function: Unary, x: &str) -> String {
        let by =
            |operator: &str, x: &str, number: f64| self.op(operator, &[x, &self.number(number)]);
        let gelu = |curve: &str| by("Mul", &self.op("Mul", &[x, &by("Add", curve, 1.0)]), 0.5);
        let operator = match function {
            Unary::Gelu => return gelu(&self.op("Erf", &[&by("Div", x, SQRT_2)])),
            Unary::GeluTanh => {
                let inner = self.op("Add", &[x, &by("Mul", &by("Pow", x, 3.0), 0.044_715)]);
                let gate =
                    by("Add", &self.op("Tanh", &[&by("Mul", &inner, FRAC_2_PI.sqrt())]), 1.0);
                return self.op("Mul", &[&by("Mul", x, 0.5), &gate]);
            }
            Unary::Square => return self.op("Mul", &[x, x]),
            Unary::Silu => return self.op("Mul", &[x, &self.op("Sigmoid", &[x])]),
            Unary::HardSigmoid => {
                return self.with("HardSigmoid", &[x], vec![float("alpha", 1.0 / 6.0)]);
            }
            Unary::Negate => "Neg",
            Unary::Relu => "Relu",
            Unary::Sigmoid => "Sigmoid",
            Unary::Tanh => "Tanh",
            Unary::Exp => "Exp",
            Unary::Log => "Log",
            Unary::Sqrt => "Sqrt",
            Unary::Erf => "Erf",
            Unary::Abs => "Abs",
            Unary::Sin => "Sin",
            Unary::Cos => "Cos",
            Unary::Floor => "Floor",
            Unary::HardSwish => "HardSwish",
            Unary::Softplus => "Softplus",
        };
        self.op(operator, &[x])
    }
}

fn binary(function: Binary) -> &'static str {
    match function {
        Binary::Add => "Add",
        Binary::Subtract => "Sub",
        Binary::Multiply => "Mul",
        Binary::Divide => "Div",
        Binary::Power => "Pow",
        Binary::Equal => "Equal",
        Binary::Greater => "Greater",
    }
}
