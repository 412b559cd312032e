//! Builds a model. A mistake does not panic: the first one is kept, and `finish` returns it.

mod alone;
mod control;
mod layers;
mod var;

use std::cell::RefCell;
use std::collections::BTreeSet;

pub use control::Loop;
pub use layers::{Conv, Embedding, Norm, Seen, Weights};
pub use var::{Operand, Var};

use crate::graph::join;
use crate::{
    Block, DType, Dim, Entry, Group, Init, Layer, Model, ModelError, Node, NodeId, Optimiser, Role,
    Slot, State, StateId, TRAIN, Type, Value, Zeros, typing,
};

/// ```
/// use fathomer_model::{BATCH, Builder, DType, INFER, Optimiser, Reduction, shape};
///
/// let b = Builder::new("perceptron");
/// let features = b.input("features", DType::F32, shape![BATCH, 4]);
/// let labels = b.input("labels", DType::I64, shape![BATCH]);
/// let logits = features.linear("hidden", 8).relu().linear("output", 3);
/// b.entry(INFER, &[("logits", logits)]);
/// b.train(&[("logits", logits)], logits.cross_entropy(labels, Reduction::Mean), Optimiser::adam(1e-3));
/// assert_eq!(b.finish()?.parameter_count(), 67);
/// # Ok::<(), fathomer_model::ModelError>(())
/// ```
pub struct Builder {
    draft: RefCell<Draft>,
}

struct Draft {
    model: Model,
    scope: Vec<Block>,
    region: Option<OpenRegion>,
    /// Nodes of finished regions, which nothing outside them may use.
    sealed: BTreeSet<NodeId>,
    /// What new parameters become.
    role: Role,
    weights: Weights,
    /// Whether a name that is known means the same layer or state again.
    sharing: bool,
    /// The optimiser's groups after its first.
    groups: Vec<Group>,
    error: Option<ModelError>,
}

/// The loop or branch that is being built.
struct OpenRegion {
    nodes: Vec<NodeId>,
    is_loop: bool,
}

impl Builder {
    pub fn new(name: &str) -> Self {
        let model = Model {
            name: name.to_owned(),
            nodes: Vec::new(),
            body: Vec::new(),
            state: Vec::new(),
            entries: Vec::new(),
            optimiser: None,
        };
        let draft = Draft {
            model,
            scope: Vec::new(),
            region: None,
            sealed: BTreeSet::new(),
            role: Role::Parameter { group: 0 },
            weights: Weights::FanIn,
            sharing: false,
            groups: Vec::new(),
            error: None,
        };
        Self { draft: RefCell::new(draft) }
    }

    pub fn input(&self, name: &str, dtype: DType, shape: Vec<Dim>) -> Var<'_> {
        self.source(Layer::Input(name.to_owned()), Type::new(dtype, shape))
    }

    pub fn fill(&self, value: f64, ty: Type) -> Var<'_> {
        self.source(Layer::Fill(value), ty)
    }

    /// The numbers from 0 up to `size`.
    pub fn range(&self, size: impl Into<Dim>, dtype: DType) -> Var<'_> {
        self.source(Layer::Range, Type::new(dtype, vec![size.into()]))
    }

    pub fn parameter(&self, name: &str, shape: &[usize], init: Init) -> Var<'_> {
        let role = self.draft.borrow().role;
        self.state(name, shape, role, init, None)
    }

    /// A weight `[out, in]` that starts with zeros in blocks, at random.
    pub fn sparse_parameter(&self, name: &str, shape: [usize; 2], zeros: Zeros) -> Var<'_> {
        let weight = self.parameter(name, &shape, Init::FanIn { fan: shape[1] });
        self.draft.borrow_mut().model.state.last_mut().expect("it was just made").zeros =
            Some(zeros);
        weight
    }

    pub fn buffer(&self, name: &str, shape: &[usize], init: Init) -> Var<'_> {
        self.state(name, shape, Role::Buffer, init, None)
    }

    pub fn constant(&self, name: &str, shape: &[usize], init: Init) -> Var<'_> {
        self.state(name, shape, Role::Constant, init, None)
    }

    /// Sets how the weights of the layers that follow begin.
    pub fn initialise(&self, weights: Weights) {
        self.draft.borrow_mut().weights = weights;
    }

    /// Puts what `build` makes in a block. Blocks of one `kind` should be built by one function.
    pub fn block<T>(&self, name: &str, kind: &str, build: impl FnOnce() -> T) -> T {
        self.draft.borrow_mut().scope.push(Block { name: name.to_owned(), kind: kind.to_owned() });
        let built = build();
        self.draft.borrow_mut().scope.pop();
        built
    }

    /// Within `build`, a layer or state whose path is known already is that one again.
    pub fn shared<T>(&self, build: impl FnOnce() -> T) -> T {
        let outer = std::mem::replace(&mut self.draft.borrow_mut().sharing, true);
        let built = build();
        self.draft.borrow_mut().sharing = outer;
        built
    }

    /// The state that has been made within a block, in order.
    pub fn state_within(&self, block: &str) -> Vec<Var<'_>> {
        let prefix = format!("{block}.");
        self.state_where(|state| state.name.starts_with(&prefix))
    }

    /// The optimiser leaves alone the parameters that `build` makes.
    pub fn frozen<T>(&self, build: impl FnOnce() -> T) -> T {
        self.with_role(Role::Frozen, build)
    }

    /// The parameters that `build` makes have a learning rate and decay of their own.
    pub fn group<T>(&self, group: Group, build: impl FnOnce() -> T) -> T {
        let mut draft = self.draft.borrow_mut();
        let known = draft.groups.iter().position(|known| *known == group);
        let index = known.unwrap_or_else(|| {
            draft.groups.push(group);
            draft.groups.len() - 1
        });
        drop(draft);
        self.with_role(Role::Parameter { group: index + 1 }, build)
    }

    /// An entry point in inference mode.
    pub fn entry(&self, name: &str, outputs: &[(&str, Var<'_>)]) {
        self.add_entry(name, outputs, None, Vec::new());
    }

    /// The entry point that takes a training step.
    pub fn train(&self, outputs: &[(&str, Var<'_>)], loss: Var<'_>, optimiser: Optimiser) {
        if loss.ty() != Type::f32(Vec::new()) {
            self.fail(Some(TRAIN), format!("the loss must be one float, not {}", loss.ty()));
        }
        self.draft.borrow_mut().model.optimiser = Some(optimiser);
        self.add_entry(TRAIN, outputs, Some(loss.value), Vec::new());
    }

    /// Changes the optimiser of a model that is otherwise finished.
    pub fn change_optimiser(&self, change: impl FnOnce(&mut Optimiser)) {
        let Draft { model, groups, .. } = &mut *self.draft.borrow_mut();
        if let Some(optimiser) = &mut model.optimiser {
            optimiser.groups.append(groups);
            change(optimiser);
        }
    }

    /// An entry point that overwrites state, given as pairs of state and new value.
    pub fn assign(&self, name: &str, pairs: &[(Var<'_>, Var<'_>)]) {
        let mut assignments = Vec::new();
        for (target, source) in pairs {
            let state = self.draft.borrow().model.state_of(target.value);
            match state.filter(|_| target.ty() == source.ty()) {
                Some(state) => assignments.push((state, source.value)),
                None => {
                    self.fail(Some(name), "only state can be assigned, a value of its own type")
                }
            }
        }
        self.add_entry(name, &[], None, assignments);
    }

    pub fn finish(self) -> Result<Model, ModelError> {
        let Draft { mut model, groups, error, .. } = self.draft.into_inner();
        if let Some(error) = error {
            return Err(error);
        }
        if let Some(optimiser) = &mut model.optimiser {
            optimiser.groups.extend(groups);
            let slots = optimiser.method.slots();
            add_slots(&mut model, &slots)?;
        }
        let inputs = model.nodes.iter().filter_map(|node| match &node.layer {
            Layer::Input(name) => Some(name.clone()),
            _ => None,
        });
        unique(inputs)?;
        unique(model.state.iter().map(|state| state.name.clone()))?;
        unique(model.entries.iter().map(|entry| entry.name.clone()))?;
        let first_calls = model.nodes.iter().filter(|node| node.repeats.is_none());
        unique(first_calls.filter(|node| node.name.is_some()).map(Node::path))?;
        for entry in &model.entries {
            unique(model.random_layers(entry).into_iter().map(|layer| layer.path))?;
        }
        Ok(model)
    }

    fn with_role<T>(&self, role: Role, build: impl FnOnce() -> T) -> T {
        let outer = std::mem::replace(&mut self.draft.borrow_mut().role, role);
        let built = build();
        self.draft.borrow_mut().role = outer;
        built
    }

    fn add_entry(
        &self,
        name: &str,
        outputs: &[(&str, Var<'_>)],
        loss: Option<Value>,
        assignments: Vec<(StateId, Value)>,
    ) {
        let outputs = outputs.iter().map(|(name, var)| ((*name).to_owned(), var.value)).collect();
        let entry = Entry { name: name.to_owned(), outputs, loss, assignments };
        self.require_visible(Some(name), entry.roots());
        self.draft.borrow_mut().model.entries.push(entry);
    }

    fn state(
        &self,
        name: &str,
        shape: &[usize],
        role: Role,
        init: Init,
        zero_row: Option<usize>,
    ) -> Var<'_> {
        let name = join(&self.draft.borrow().scope, Some(name));
        if self.draft.borrow().sharing
            && let [known] =
                self.state_where(|state| state.name == name && state.shape == shape)[..]
        {
            return known;
        }
        let mut draft = self.draft.borrow_mut();
        let id = StateId(draft.model.state.len());
        draft.model.state.push(State {
            name,
            shape: shape.to_vec(),
            role,
            init,
            zero_row,
            zeros: None,
        });
        drop(draft);
        self.source(Layer::State(id), Type::f32(shape.iter().map(|&size| size.into()).collect()))
    }

    fn state_where(&self, wanted: impl Fn(&State) -> bool) -> Vec<Var<'_>> {
        let model = &self.draft.borrow().model;
        let values = (0..model.nodes.len()).map(|index| Value { node: NodeId(index), index: 0 });
        values
            .filter(|&value| model.state_of(value).is_some_and(|id| wanted(&model.state[id.0])))
            .map(|value| Var { builder: self, value })
            .collect()
    }

    /// Adds a node without inputs. It stands outside any region, so that all may use it.
    fn source(&self, layer: Layer, ty: Type) -> Var<'_> {
        if Dim::product(&ty.shape).factor() == 0 {
            self.fail(None, format!("{ty} has no elements"));
        }
        let var = self.place(layer, None, &[], vec![ty])[0];
        self.draft.borrow_mut().model.body.push(var.value.node);
        var
    }

    /// Adds a layer, and gives all its outputs. A named one owns the state that is named for it.
    pub fn apply<'b>(
        &'b self,
        layer: Layer,
        name: Option<&str>,
        inputs: &[Var<'b>],
    ) -> Vec<Var<'b>> {
        self.require_visible(name, inputs.iter().map(|input| input.value));
        let types: Vec<Type> = inputs.iter().map(Var::ty).collect();
        let results = layer.region().into_iter().flat_map(|region| &region.results);
        let results: Vec<Type> =
            results.map(|&value| self.draft.borrow().model.type_of(value).clone()).collect();
        let outputs = typing::outputs(&layer, &types, &results).unwrap_or_else(|cause| {
            self.fail(name, cause);
            // Enough stand-ins for any caller to go on to `finish`.
            vec![Type::f32(Vec::new()); results.len().max(3)]
        });
        let outputs = self.place(layer, name, inputs, outputs);
        let Draft { model, region, .. } = &mut *self.draft.borrow_mut();
        let nodes = region.as_mut().map_or(&mut model.body, |region| &mut region.nodes);
        nodes.push(outputs[0].value.node);
        outputs
    }

    fn place(
        &self,
        layer: Layer,
        name: Option<&str>,
        inputs: &[Var<'_>],
        outputs: Vec<Type>,
    ) -> Vec<Var<'_>> {
        let mut draft = self.draft.borrow_mut();
        let (node, count) = (NodeId(draft.model.nodes.len()), outputs.len());
        let inputs = inputs.iter().map(|input| input.value).collect();
        let (scope, name) = (draft.scope.clone(), name.map(str::to_owned));
        let is_same =
            |other: &Node| other.name == name && other.scope == scope && other.layer == layer;
        let may_repeat = draft.sharing && name.is_some();
        let repeats = may_repeat.then(|| draft.model.nodes.iter().position(is_same)).flatten();
        let repeats = repeats.map(NodeId);
        draft.model.nodes.push(Node { layer, inputs, outputs, scope, name, repeats, label: None });
        (0..count).map(|index| Var { builder: self, value: Value { node, index } }).collect()
    }

    fn require_visible(&self, name: Option<&str>, mut values: impl Iterator<Item = Value>) {
        if values.any(|value| self.draft.borrow().sealed.contains(&value.node)) {
            self.fail(name, "a value made inside a loop or branch is used outside it");
        }
    }

    fn fail(&self, name: Option<&str>, cause: impl Into<String>) {
        let mut draft = self.draft.borrow_mut();
        let path = join(&draft.scope, name);
        let place = if path.is_empty() { draft.model.name.clone() } else { path };
        draft.error.get_or_insert(ModelError::Invalid { place, cause: cause.into() });
    }
}

pub(crate) fn add_slots(model: &mut Model, slots: &[Slot]) -> Result<(), ModelError> {
    let trained = model.trained(model.entry(TRAIN)?);
    for &slot in slots {
        let owners = match slot {
            Slot::Steps => vec![None],
            _ => trained.iter().copied().map(Some).collect(),
        };
        for parameter in owners {
            let owner = parameter.map(|id| &model.state[id.0]);
            let suffix = owner.map(|owner| format!(".{}", owner.name)).unwrap_or_default();
            model.state.push(State {
                name: format!("optimiser.{}{suffix}", slot.name()),
                shape: owner.map(|owner| owner.shape.clone()).unwrap_or_default(),
                role: Role::Slot { slot, parameter },
                init: Init::Constant(0.0),
                zero_row: None,
                zeros: None,
            });
        }
    }
    Ok(())
}

fn unique(names: impl Iterator<Item = String>) -> Result<(), ModelError> {
    let mut seen = BTreeSet::new();
    for name in names {
        if let Some(place) = seen.replace(name) {
            return Err(ModelError::Invalid { place, cause: "the name is used twice".to_owned() });
        }
    }
    Ok(())
}
