//! Writes what the outputs need as a model, with weights and tables as its state.

use std::collections::{BTreeMap, HashMap};

use fathomer_model::{
    Block, Builder, DType, INFER, Init, Layer, Model, Optimiser, Reduction, Type, Var,
};

use super::graph::{Graph, Id, Node, Op};
use super::names::Names;
use super::node::shortest;
use super::value::Value;
use super::{LABELS, Outcome, Request};
use crate::element::Element;

/// Small, as made-up labels must not make a trained model diverge while it is timed.
const LEARNING_RATE: f64 = 1e-4;
/// The integers that an f32 holds exactly.
const EXACT: f64 = (1 << f32::MANTISSA_DIGITS) as f64;

pub struct Emitted {
    pub model: Model,
    pub sources: Vec<(String, Id)>,
    pub classes: Option<usize>,
}

struct Emitter<'b, 'g> {
    b: &'b Builder,
    graph: &'g Graph,
    names: Names,
    /// The layers that own their weights, with their numbers.
    owners: BTreeMap<Id, usize>,
    made: HashMap<Id, Vec<Var<'b>>>,
    sources: Vec<(String, Id)>,
}

pub fn model(
    graph: &Graph,
    outputs: &[(&str, Value<'_>)],
    request: &Request<'_>,
) -> Outcome<Emitted> {
    let outputs = Vec::from_iter(
        outputs
            .iter()
            .enumerate()
            .filter(|&(at, it)| it.1.len() > 0 && outputs[..at].iter().all(|other| other.0 != it.0))
            .map(|(_, it)| *it),
    );
    let logits = request.trains.then(|| logits(&outputs)).transpose()?;
    let roots = outputs.iter().map(|(_, value)| value.id).chain(logits.map(|logits| logits.id));
    let needed = graph.needed(roots, |_, node| node.is_folded);
    let (b, owners) = (Builder::new(request.name), owners(graph, &needed));
    let names = Names::new(&Vec::from_iter(owners.iter().map(|&id| label(graph.value(id)))));
    let mut emitter = Emitter {
        b: &b,
        graph,
        names,
        owners: owners.into_iter().zip(0..).collect(),
        made: HashMap::new(),
        sources: Vec::new(),
    };
    needed
        .into_iter()
        .filter(|&id| !graph.node(id).is_folded)
        .try_for_each(|id| emitter.step(id))?;
    let named = outputs
        .iter()
        .map(|&(name, value)| Ok((name, emitter.operand(value, "", false)?)))
        .collect::<Outcome<Vec<_>>>()?;
    b.entry(INFER, &named);
    if let Some(logits) = logits {
        let (scores, labels) = (
            emitter.operand(logits, "", false)?,
            b.input(LABELS, DType::I64, vec![logits.shape()[0].into()]),
        );
        b.train(
            &[("logits", scores)],
            scores.cross_entropy(labels, Reduction::Mean),
            Optimiser::sgd(LEARNING_RATE, 0.9),
        );
    }
    let sources = emitter.sources;
    Ok(Emitted {
        model: b.finish().map_err(|error| error.to_string())?,
        sources,
        classes: logits.map(|logits| logits.shape()[1]),
    })
}

/// The first output that scores classes, from before any softmax.
fn logits<'g>(outputs: &[(&str, Value<'g>)]) -> Outcome<Value<'g>> {
    let scores = |&(_, output): &(&str, Value<'g>)| {
        let shape = output.shape();
        let fits = output.element() == Element::FLOAT
            && !output.is_constant()
            && shape.get(1) > Some(&1)
            && output.len() == shape[0] * shape[1];
        output.reshape(shape.get(..2)?).ok().filter(|_| fits)
    };
    let scores = outputs
        .iter()
        .find_map(scores)
        .ok_or("only a classifier can be trained, and no output is [batch, classes]")?;
    let last =
        if let Some(Layer::Reshape(_)) = scores.node().layer() { scores.input(0) } else { scores };
    if last.node().layer() == Some(&Layer::Softmax { axis: 1 }) {
        last.input(0).reshape(&scores.shape())
    } else {
        Ok(scores)
    }
}

/// What a named layer calls the weights that follow its first input, if it can have a name.
fn parts(layer: &Layer) -> Option<Vec<String>> {
    let words = |words: &str| words.split_whitespace().map(str::to_owned).collect();
    Some(match layer {
        Layer::Linear
        | Layer::Conv2d(_)
        | Layer::ConvTranspose2d(_)
        | Layer::LayerNorm { .. }
        | Layer::Embedding { .. } => words("weight bias"),
        Layer::BatchNorm { .. } => words("weight bias running_mean running_var"),
        Layer::Recurrent(layer) => {
            let of = |end: &&str| {
                ["weight_ih", "weight_hh", "bias_ih", "bias_hh"].map(|part| format!("{part}{end}"))
            };
            ["_l0", "_l0_reverse"][..layer.directions()].iter().flat_map(of).collect()
        }
        Layer::NormalLike => Vec::new(),
        _ => return None,
    })
}

/// A layer owns weights that are constant, unless its matrix serves others too. Vectors are cheap to copy.
fn owners(graph: &Graph, needed: &[Id]) -> Vec<Id> {
    let mut readers: HashMap<Id, usize> = HashMap::new();
    for node in needed.iter().map(|&id| graph.node(id)).filter(|node| !node.is_folded) {
        node.inputs.iter().for_each(|&input| *readers.entry(input).or_default() += 1);
    }
    let owns = |&id: &Id| {
        let node = graph.node(id);
        let Some((layer, parts)) =
            node.layer().and_then(|layer| Some((layer, parts(layer)?))).filter(|_| !node.is_folded)
        else {
            return false;
        };
        let weights = || node.inputs[1..].iter().take(parts.len()).map(|&id| graph.value(id));
        let is_own = |weight: Value<'_>| {
            weight.node().is_folded && (weight.rank() == 1 || readers[&weight.id] == 1)
        };
        match layer {
            Layer::BatchNorm { .. } | Layer::Recurrent(_) => true,
            Layer::Embedding { .. } => {
                weights().all(|table| is_own(table) && table.node().is_weight)
            }
            _ => weights().all(is_own),
        }
    };
    needed.iter().copied().filter(owns).collect()
}

/// The name in the file of the stored tensor that a constant is made from.
fn stored_name(value: Value<'_>) -> Option<String> {
    let Op::Stored(tensor) = &value.origin().node().op else { return None };
    let is_made_up =
        ["onnx::", "val_", "/", "_"].iter().any(|start| tensor.name.starts_with(start))
            || tensor.name.contains("__");
    (!is_made_up && tensor.name.contains(|c: char| c.is_ascii_alphabetic()))
        .then(|| tensor.name.clone())
}

/// Its module's path, and a name for it within that.
fn label(layer: Value<'_>) -> (String, String) {
    let node = layer.node();
    let from_weight = node
        .inputs
        .get(1)
        .filter(|_| node.path.is_empty())
        .and_then(|&weight| stored_name(layer.graph.value(weight)));
    let bare = |name: String| {
        [".weight", "_w_0", "_s_0", "_w"]
            .iter()
            .fold(&name[..], |name, end| name.trim_end_matches(end))
            .to_owned()
    };
    (
        node.path.to_string(),
        from_weight.map(bare).or(node.layer().map(Layer::name)).unwrap_or_default(),
    )
}

impl<'b> Emitter<'b, '_> {
    fn step(&mut self, id: Id) -> Outcome<()> {
        let (b, node) = (self.b, self.graph.node(id));
        let made = match &node.op {
            Op::Input(name) => vec![b.input(name, node.ty().dtype, node.ty().shape)],
            Op::Output(index) => vec![self.made[&node.inputs[0]][*index]],
            Op::Layer(Layer::Cast(dtype))
                if *dtype == self.graph.node(node.inputs[0]).ty().dtype =>
            {
                vec![self.operand(self.graph.value(node.inputs[0]), &node.path, false)?]
            }
            Op::Layer(layer) => self.layer(id, &node, layer)?,
            Op::Stored(_) | Op::Sparse(_) | Op::Known(_) => {
                unreachable!("a constant is made where it is used")
            }
        };
        self.made.insert(id, made);
        Ok(())
    }

    fn layer(&mut self, id: Id, node: &Node, layer: &Layer) -> Outcome<Vec<Var<'b>>> {
        let (b, graph) = (self.b, self.graph);
        let named = self.owners.get(&id).map(|&number| self.names.layer(number));
        let (scope, parts) = named.as_ref().map_or_else(
            || (self.names.scope(&node.path), Vec::new()),
            |(scope, _)| (scope.clone(), parts(layer).unwrap_or_default()),
        );
        // A number may stand for a tensor of it, if the other inputs make up the shape.
        let spans =
            |&input: &Id| !graph.node(input).is_folded && graph.node(input).shape == node.shape;
        let broadcasts =
            matches!(layer, Layer::Binary(_) | Layer::Where) && node.inputs.iter().any(spans);
        let mut inputs = Vec::new();
        for (at, input) in node.inputs.iter().map(|&input| graph.value(input)).enumerate() {
            inputs.push(match (&named, at.checked_sub(1).and_then(|at| parts.get(at))) {
                (Some((_, name)), Some(part)) => {
                    let (init, name) = (
                        usual_init(layer, part, graph.value(node.inputs[1]).shape()),
                        format!("{name}.{part}"),
                    );
                    let make = if part.starts_with("running") {
                        Builder::buffer
                    } else {
                        Builder::parameter
                    };
                    let make = || make(b, &name, &input.shape(), init);
                    // The file has no such weight: it only fills the layer's place for one.
                    let is_filler = matches!(input.origin().node().op, Op::Known(_))
                        && input.uniform().is_some();
                    self.state(&scope, &name, input, || {
                        if is_filler { b.frozen(make) } else { make() }
                    })
                }
                _ => self.operand(input, &node.path, broadcasts)?,
            });
        }
        let made = within(b, &scope, || {
            b.apply(layer.clone(), named.as_ref().map(|(_, name)| name.as_str()), &inputs)
        });
        if let Layer::Attention { .. } = layer {
            made[0].label("attended");
        }
        Ok(made)
    }

    fn state(
        &mut self,
        scope: &[Block],
        name: &str,
        source: Value<'_>,
        make: impl FnOnce() -> Var<'b>,
    ) -> Var<'b> {
        let path = Vec::from_iter(scope.iter().map(|block| block.name.as_str()).chain([name]));
        self.sources.push((path.join("."), source.id));
        within(self.b, scope, make)
    }

    /// A constant is made in the module of its first reader.
    fn operand(&mut self, value: Value<'_>, module: &str, broadcasts: bool) -> Outcome<Var<'b>> {
        if let Some(made) = self.made.get(&value.id) {
            return Ok(made[0]);
        }
        let (b, node, scope) = (self.b, value.node(), self.names.scope(module));
        let (ty, own_name) = (
            node.ty(),
            stored_name(value).and_then(|name| name.rsplit('.').next().map(str::to_owned)),
        );
        if let Some(number) = value
            .uniform()
            .filter(|number| ty.dtype == DType::F32 || number.abs() <= f64::from(i32::MAX))
        {
            let number = if ty.dtype == DType::F32 { shortest(number) } else { number };
            return Ok(within(b, &scope, || {
                b.fill(number, if broadcasts { Type::new(ty.dtype, Vec::new()) } else { ty })
            }));
        }
        let made = if node.is_weight {
            let name = self.names.state(module, own_name.as_deref().unwrap_or("weight"));
            self.state(&scope, &name, value, || {
                b.parameter(&name, &node.shape, Init::Constant(0.0))
            })
        } else {
            let data = value.data()?;
            if ty.dtype == DType::I64 && data.numbers().any(|integer| integer.abs() > EXACT) {
                return Err("a constant has integers beyond 2^24".into());
            }
            let flat = if ty.dtype == DType::I64
                && data.numbers().eq((0..data.len()).map(|at| at as f64))
            {
                within(b, &scope, || {
                    b.range(data.len(), DType::I64).reshape(ty.shape.clone()).label("positions")
                })
            } else {
                let name = self.names.state(module, own_name.as_deref().unwrap_or("table"));
                self.state(&scope, &name, value, || {
                    b.constant(&name, &node.shape, Init::Constant(0.0))
                })
            };
            if flat.ty() == ty { flat } else { within(b, &scope, || flat.cast(ty.dtype)) }
        };
        self.made.insert(value.id, vec![made]);
        Ok(made)
    }
}

fn within<T>(b: &Builder, scope: &[Block], build: impl FnOnce() -> T) -> T {
    match scope {
        [] => build(),
        [outer, inner @ ..] => b.block(&outer.name, &outer.kind, || within(b, inner, build)),
    }
}

/// The file's values replace it, so it is whatever needs no code to say.
fn usual_init(layer: &Layer, part: &str, weight: Vec<usize>) -> Init {
    match layer {
        Layer::BatchNorm { .. } | Layer::LayerNorm { .. } => {
            Init::Constant(f32::from(part == "weight" || part == "running_var"))
        }
        Layer::Embedding { .. } => Init::Normal { deviation: 1.0 },
        Layer::Recurrent(layer) => Init::FanIn { fan: weight[0] / layer.cell.gates() },
        _ => Init::FanIn { fan: weight[1..].iter().product() },
    }
}
