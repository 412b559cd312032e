//! The tree of blocks, and what each of them holds.

use std::collections::{BTreeMap, BTreeSet};

use fathomer_model::{Layer, Model, Node, NodeId};

use super::{Flow, Method, Style, draws};
use crate::ExportError;

pub type BlockId = usize;

pub const ROOT: BlockId = 0;

const MAX_DEPTH: usize = 64;

#[derive(Default)]
pub struct Block {
    pub kind: String,
    pub parent: Option<BlockId>,
    pub fields: Vec<Field>,
    pub methods: Vec<Method>,
}

/// One member, or a list of those that the model names `NAME.0`, `NAME.1`…
pub struct Field {
    /// As the model has it, so perhaps no identifier.
    pub name: String,
    pub members: Vec<Member>,
    pub is_list: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Member {
    Block(BlockId),
    /// A named layer, by its first call, with the state that it owns.
    Layer(NodeId),
    /// State that no layer owns.
    State(NodeId),
    Constant(NodeId),
}

type Tree = (Vec<Block>, Vec<Option<BlockId>>);

/// The blocks, and the block of each node.
pub fn tree(model: &Model, flow: &Flow, style: Style) -> Result<Tree, ExportError> {
    let owned: BTreeSet<NodeId> = model.nodes.iter().flat_map(|n| owned_state(model, n)).collect();
    let mut blocks = vec![Block::default()];
    let mut members: Vec<Vec<(String, Member)>> = vec![Vec::new()];
    let mut children = BTreeMap::new();
    let mut homes = vec![None; model.nodes.len()];
    for (index, node) in model.nodes.iter().enumerate() {
        let id = NodeId(index);
        let member = member(model, flow, id, style).filter(|_| !owned.contains(&id));
        if member.is_none() && !flow.is_step(id) && !flow.is_stored(id) {
            continue;
        }
        if node.scope.len() > MAX_DEPTH {
            return Err(ExportError::at(model, id, format!("blocks nest over {MAX_DEPTH} deep")));
        }
        let mut home = ROOT;
        for level in &node.scope {
            home = *children.entry((home, &level.name)).or_insert_with(|| {
                members[home].push((level.name.clone(), Member::Block(blocks.len())));
                members.push(Vec::new());
                blocks.push(Block {
                    kind: level.kind.clone(),
                    parent: Some(home),
                    ..Block::default()
                });
                blocks.len() - 1
            });
        }
        homes[index] = Some(home);
        members[home].extend(member);
    }
    for (block, members) in blocks.iter_mut().zip(members) {
        block.fields = fields(&members);
    }
    Ok((blocks, homes))
}

fn member(model: &Model, flow: &Flow, id: NodeId, style: Style) -> Option<(String, Member)> {
    let node = model.node(id);
    match (&node.layer, &node.name) {
        (Layer::State(state), _) => {
            let name = &model.state[state.0].name;
            let local = name.strip_prefix(&format!("{}.", node.path())).unwrap_or(name);
            Some((local.to_owned(), Member::State(id)))
        }
        (Layer::NormalLike | Layer::StochasticDepth { .. } | Layer::Attention { .. }, _)
            if !(style.has_generators && draws(&node.layer)) =>
        {
            None
        }
        _ if node.repeats.is_some() => None,
        (_, Some(name)) => Some((name.clone(), Member::Layer(id))),
        (_, None) if flow.is_stored(id) => {
            Some((node.label.clone().unwrap_or("constant".to_owned()), Member::Constant(id)))
        }
        _ => None,
    }
}

fn owned_state<'m>(model: &'m Model, layer: &'m Node) -> impl Iterator<Item = NodeId> {
    let prefix = format!("{}.", layer.path());
    let inputs = layer.inputs.iter().skip(1).filter(move |&&input| {
        let is_named_for_it = |state: fathomer_model::StateId| {
            layer.name.is_some() && model.state[state.0].name.starts_with(&prefix)
        };
        model.state_of(input).is_some_and(is_named_for_it)
    });
    inputs.map(|input| input.node)
}

fn fields(members: &[(String, Member)]) -> Vec<Field> {
    let mut lists: BTreeMap<&str, Vec<(usize, Member)>> = BTreeMap::new();
    for (list, index, member) in members.iter().filter_map(list_item) {
        lists.entry(list).or_default().push((index, member));
    }
    lists.retain(|_, items| {
        items.sort();
        items.iter().map(|(index, _)| *index).eq(0..items.len())
    });
    let field = |named: &(String, Member)| match list_item(named) {
        Some((list, index, _)) if lists.contains_key(list) => (index == 0).then(|| {
            let members = lists[list].iter().map(|(_, member)| *member).collect();
            Field { name: list.to_owned(), members, is_list: true }
        }),
        _ => Some(Field { name: named.0.clone(), members: vec![named.1], is_list: false }),
    };
    members.iter().filter_map(field).collect()
}

fn list_item((name, member): &(String, Member)) -> Option<(&str, usize, Member)> {
    let (list, index) = name.rsplit_once('.')?;
    let is_module = matches!(member, Member::Block(_) | Member::Layer(_));
    Some((list, index.parse().ok()?, *member)).filter(|_| is_module)
}
