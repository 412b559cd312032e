//! Where each layer and tensor lives among the modules. Its path is the model's own name for it,
//! unless the language or the framework forbids that.

use std::collections::BTreeMap;

use fathomer_model::{INFER, Layer, NodeId};

use super::{Dialect, Program};
use crate::code::{Expr, Statement, dict, string, text};
use crate::names::{Namespace, numbered, snake_case};
use crate::outline::{BlockId, Member, Method, Outline, ROOT, first_output};

pub const FORWARD: &str = "forward";
pub const LOSS: &str = "compute_loss";

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Segment {
    Name(String),
    Item(usize),
}

pub fn follow(start: Expr, path: &[Segment]) -> Expr {
    path.iter().fold(start, |expr, segment| match segment {
        Segment::Name(name) => expr.dot(name),
        Segment::Item(index) => expr.item(*index),
    })
}

#[derive(Default)]
pub struct Attributes {
    /// Within the member's own block.
    members: BTreeMap<Member, Vec<Segment>>,
    /// Of state and constants, within their own blocks.
    tensors: BTreeMap<NodeId, Vec<Segment>>,
    /// The layer that owns each piece of state, if one does.
    owners: BTreeMap<NodeId, NodeId>,
    /// By block.
    methods: Vec<Vec<String>>,
    namespaces: Vec<Namespace>,
}

impl Attributes {
    pub fn of(outline: &Outline, reserved: &Namespace) -> Self {
        let mut attributes = Self::default();
        (0..outline.blocks.len())
            .for_each(|block| attributes.add_block(outline, block, reserved.clone()));
        attributes
    }

    pub fn member(&self, member: Member) -> &[Segment] {
        &self.members[&member]
    }

    pub fn method(&self, block: BlockId, index: usize) -> &str {
        &self.methods[block][index]
    }

    pub fn owner(&self, state: NodeId) -> Option<NodeId> {
        self.owners.get(&state).copied()
    }

    pub fn namespace(&self, block: BlockId) -> &Namespace {
        &self.namespaces[block]
    }

    fn add_block(&mut self, outline: &Outline, id: BlockId, mut names: Namespace) {
        let block = &outline.blocks[id];

        let methods = match id {
            ROOT => root_methods(outline, &mut names),
            _ => numbered(FORWARD).take(block.methods.len().max(1)).collect(),
        };
        for method in &methods {
            names.claim(method);
        }
        // Names that can stay get the first pick. A constant's name is in no weights file.
        let fields = block.fields.iter();
        let stays: Vec<bool> = fields
            .map(|field| {
                !matches!(field.members[0], Member::Constant(_)) && names.claim(&field.name)
            })
            .collect();
        for (field, stays) in block.fields.iter().zip(stays) {
            let name =
                if stays { field.name.clone() } else { names.fresh(&snake_case(&field.name)) };
            for (index, &member) in field.members.iter().enumerate() {
                let mut path = vec![Segment::Name(name.clone())];
                path.extend(field.is_list.then_some(Segment::Item(index)));
                self.add_member(outline, member, path);
            }
        }
        self.methods.push(methods);
        self.namespaces.push(names);
    }

    fn add_member(&mut self, outline: &Outline, member: Member, path: Vec<Segment>) {
        match member {
            Member::Block(_) => {}
            Member::State(id) | Member::Constant(id) => drop(self.tensors.insert(id, path.clone())),
            Member::Layer(id) => {
                let node = outline.model.node(id);
                for (input, part) in node
                    .inputs
                    .iter()
                    .skip(1)
                    .zip(parts(&node.layer))
                    .filter(|(input, _)| outline.model.state_of(**input).is_some())
                {
                    self.owners.insert(input.node, id);
                    self.tensors.insert(input.node, [&path[..], &[Segment::Name(part)]].concat());
                }
            }
        }
        self.members.insert(member, path);
    }
}

/// These come before any layer's name, since a worker calls an entry point by its own.
fn root_methods(outline: &Outline, names: &mut Namespace) -> Vec<String> {
    let model = outline.model;
    for method in [FORWARD, LOSS] {
        names.claim(method);
    }
    let name = |(index, method): (usize, &Method)| match model.entries.get(index) {
        Some(entry) if entry.trains() => LOSS.to_owned(),
        Some(entry) if entry.name == INFER => FORWARD.to_owned(),
        Some(entry) => names.fresh(&snake_case(&entry.name)),
        None => {
            let last = method.results.last().and_then(|&result| outline.name_of(result));
            names.fresh(&format!("compute_{}", last.as_deref().unwrap_or("features")))
        }
    };
    outline.blocks[ROOT].methods.iter().enumerate().map(name).collect()
}

/// What PyTorch's module for a layer calls its state, in the order of the layer's inputs.
pub fn parts(layer: &Layer) -> Vec<String> {
    let cell = |end: &&str| {
        ["weight_ih", "weight_hh", "bias_ih", "bias_hh"].map(|part| format!("{part}{end}"))
    };
    match layer {
        Layer::Recurrent(recurrent) => {
            ["_l0", "_l0_reverse"][..recurrent.directions()].iter().flat_map(cell).collect()
        }
        Layer::LstmCell => cell(&"").to_vec(),
        _ => ["weight", "bias", "running_mean", "running_var"].map(str::to_owned).to_vec(),
    }
}

impl<D: Dialect> Program<'_, D> {
    /// The path to state or a constant that lies within `outer`.
    pub fn tensor_path(&self, outer: BlockId, node: NodeId) -> Option<Vec<Segment>> {
        self.path(outer, node, self.attributes.tensors.get(&node)?)
    }

    fn path(&self, outer: BlockId, node: NodeId, last: &[Segment]) -> Option<Vec<Segment>> {
        let blocks = self.outline.descent(outer, node)?.into_iter();
        let path = blocks.flat_map(|block| self.attributes.member(Member::Block(block)));
        Some(path.chain(last).cloned().collect())
    }

    /// The model's names of state and layers that are not their paths, each with its path.
    pub fn renamings(&self) -> Vec<(String, String)> {
        let model = self.model;
        let named = model.nodes.iter().enumerate().filter_map(|(index, node)| {
            let id = NodeId(index);
            if let Some(state) = model.state_of(first_output(id)) {
                return Some((model.state[state.0].name.clone(), self.tensor_path(ROOT, id)?));
            }
            let call = [Segment::Name(node.name.clone().filter(|_| node.repeats.is_none())?)];
            let last = self.attributes.members.get(&Member::Layer(id)).map_or(&call[..], |p| p);
            Some((node.path(), self.path(ROOT, id, last)?))
        });
        let dotted = |path: Vec<Segment>| {
            let parts = path.into_iter().map(|segment| match segment {
                Segment::Name(name) => name,
                Segment::Item(index) => index.to_string(),
            });
            parts.collect::<Vec<_>>().join(".")
        };
        named.map(|(name, path)| (name, dotted(path))).filter(|(name, path)| name != path).collect()
    }

    pub fn renamed(&self) -> String {
        let renamings = self.renamings();
        if renamings.is_empty() {
            return String::new();
        }
        let pairs = renamings.iter().map(|(name, path)| [string(name), string(path)]);
        let table = Statement::assign(text("RENAMED"), dict(pairs)).source(0);
        format!("\n# The model's names that cannot be attributes, and their paths here.\n{table}")
    }
}
