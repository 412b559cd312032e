//! How a module departs from PyTorch's defaults: its first values, and what is frozen.

use std::collections::BTreeSet;

use fathomer_model::{Fan, Init, Layer, NodeId, State};

use super::Program;
use super::Writer;
use crate::code::*;
use crate::outline::{BlockId, Member, ROOT, first_output};
use crate::program::{follow, parts};

/// Calls that prepare a layer, each as a function of the expression for that layer.
type Preparation<'a> = Box<dyn Fn(&Expr) -> Vec<Statement> + 'a>;

impl Program<'_> {
    pub(super) fn frozen_blocks(&self) -> BTreeSet<BlockId> {
        let (mut frozen, mut learning) = (BTreeSet::new(), BTreeSet::new());
        for node in (0..self.model.nodes.len()).map(NodeId) {
            if let Some((id, state)) = self.state_of(first_output(node))
                && !state.role.is_buffer()
            {
                let blocks = if self.learns(id) { &mut learning } else { &mut frozen };
                blocks.extend(self.outline.descent(ROOT, node).into_iter().flatten());
            }
        }
        &frozen - &learning
    }

    /// Layers that are prepared alike share a loop.
    pub(super) fn prepare_layers(&self, layers: &[NodeId], writer: &mut Writer) {
        let item = writer.function.local(["layer"]);
        let freezes = !self.own.frozen.contains(&writer.block);
        let mut groups: Vec<(Preparation, Vec<Expr>)> = Vec::new();
        for &id in layers {
            let attribute = follow(text("self"), self.attributes.member(Member::Layer(id)));
            let own = self.preparation(id, &item, freezes);
            match groups.iter_mut().find(|(prepare, _)| prepare(&item) == own) {
                Some((_, alike)) => alike.push(attribute),
                None if own.is_empty() => {}
                None => groups
                    .push((Box::new(move |l| self.preparation(id, l, freezes)), vec![attribute])),
            }
        }
        for (prepare, alike) in groups {
            match &alike[..] {
                [only] => prepare(only).into_iter().for_each(|statement| writer.push(statement)),
                _ => writer.push(Statement::each(item.clone(), tuple(alike), prepare(&item))),
            }
        }
    }

    /// All in which the model departs from the module's defaults.
    fn preparation(&self, id: NodeId, module: &Expr, freezes: bool) -> Vec<Statement> {
        let node = self.model.node(id);
        let owned = node.inputs.iter().skip(1).filter_map(|&input| self.state_of(input));
        let owned: Vec<_> = owned.zip(parts(&node.layer)).collect();
        let shape = |index: usize| &owned[index].0.1.shape;
        let mut statements = Vec::new();
        let mut frozen = Vec::new();
        for ((id, state), part) in &owned {
            let default = match node.layer {
                Layer::BatchNorm { .. } | Layer::LayerNorm { .. } => {
                    Init::Constant(if part == "weight" || part == "running_var" {
                        1.0
                    } else {
                        0.0
                    })
                }
                Layer::Embedding { .. } => Init::Normal { deviation: 1.0 },
                Layer::Recurrent(_) | Layer::LstmCell => Init::FanIn { fan: shape(1)[1] },
                _ => Init::FanIn { fan: shape(0)[1..].iter().product() },
            };
            if state.init != default {
                let channels = module.clone().dot("in_channels");
                statements.extend(initialise(&module.clone().dot(part), state, channels));
            }
            if freezes && !state.role.is_buffer() && !self.learns(*id) {
                frozen.push(module.clone().dot(part));
            }
        }
        let parameters = owned.iter().filter(|((_, state), _)| !state.role.is_buffer()).count();
        if parameters > 0 && frozen.len() == parameters {
            frozen = vec![module.clone()];
        }
        statements.extend(frozen.into_iter().map(freeze));
        statements
    }
}

pub fn freeze(what: Expr) -> Statement {
    Statement::run(what.method("requires_grad_", [text("False")]))
}

/// `channels` is the size of the tensor's second axis.
pub fn initialise(tensor: &Expr, state: &State, channels: Expr) -> Vec<Statement> {
    let set = |function: &str, arguments: Vec<Expr>| {
        let arguments = std::iter::once(tensor.clone()).chain(arguments);
        Statement::run(call(&format!("nn.init.{function}_"), arguments))
    };
    let uniform = |bound: f32| {
        let bound = size("bound", float(bound));
        set("uniform", vec![prefix("-", bound.clone()), bound])
    };
    let first = match state.init {
        Init::Constant(0.0) => set("zeros", vec![]),
        Init::Constant(value) => set("constant", vec![size("value", float(value))]),
        Init::Normal { deviation } => {
            set("normal", vec![optional("std", size("std", float(deviation)), "1.0")])
        }
        Init::FanIn { fan } => uniform((fan as f32).sqrt().recip()),
        Init::Glorot if state.shape.len() < 2 => uniform(6_f32.sqrt()),
        Init::Glorot => set("xavier_uniform", vec![]),
        Init::He(fan) => {
            let mode = (fan == Fan::Out).then(|| keyword("mode", string("fan_out")));
            set(
                "kaiming_normal",
                mode.into_iter().chain([keyword("nonlinearity", string("relu"))]).collect(),
            )
        }
        Init::Identity => {
            Statement::run(call("nn.init.dirac_", [tensor.clone().index([up_to(channels)])]))
        }
    };
    let zero = |row| call("nn.init.zeros_", [tensor.clone().index([size("padding_idx", row)])]);
    std::iter::once(first).chain(state.zero_row.map(zero).map(Statement::run)).collect()
}
