//! The optimiser and the training step.

use std::collections::BTreeMap;

use fathomer_model::{Entry, Group, Layer, Method, NodeId, Optimiser, Role, StateId};

use super::Program;
use crate::code::*;
use crate::outline::{ROOT, first_output};
use crate::program::{LOSS, Segment, follow};

const OPTIMISER: &str = "torch.optim.Optimizer";

impl Program<'_> {
    /// A parameter that the loss gives no gradient is frozen, so that no decay reaches it either.
    pub(super) fn learns(&self, id: StateId) -> bool {
        self.trained.contains(&id)
            || self.model.optimiser.is_none() && self.model.state[id.0].role != Role::Frozen
    }

    pub(super) fn training(&self) -> Vec<String> {
        let (Some((index, entry)), Some(optimiser)) =
            (self.training_entry(), &self.model.optimiser)
        else {
            return Vec::new();
        };
        let functions = [self.make_optimizer(optimiser), self.train_step(index, entry, optimiser)];
        functions.map(|function| function.source(0, &self.globals)).to_vec()
    }

    fn make_optimizer(&self, optimiser: &Optimiser) -> Function {
        let mut function = Function::new("make_optimizer", OPTIMISER);
        let model = function.kept("model");
        function.parameters.push(model.clone().annotated("Model"));
        let parameters = self.parameters();
        let groups = optimiser.groups.iter().enumerate();
        let groups =
            groups.filter(|(index, _)| parameters.values().any(|group| *group == Some(*index)));
        let mut arguments = match groups.collect::<Vec<_>>()[..] {
            [(0, Group { learning_rate, weight_decay, .. })] => vec![
                model.method("parameters", []),
                keyword("lr", text(float(learning_rate))),
                optional("weight_decay", text(float(weight_decay)), "0.0"),
            ],
            ref groups => {
                let described = groups.iter().map(|&(index, group)| {
                    let mut members = Vec::new();
                    cover(&Vec::from_iter(&parameters), 0, index, &model, &mut members);
                    dict([
                        [string("name"), string(&group.name)],
                        [string("params"), list(members)],
                        [string("lr"), text(float(group.learning_rate))],
                        [string("weight_decay"), text(float(group.weight_decay))],
                    ])
                });
                let local = function.kept("groups");
                function.body.push(Statement::assign(local.clone(), list(described)));
                vec![local]
            }
        };
        let class = match optimiser.method {
            Method::Sgd { momentum, nesterov } => {
                arguments.push(optional("momentum", text(float(momentum)), "0.0"));
                // Without momentum the two forms agree, and PyTorch refuses Nesterov's.
                arguments.push(optional(
                    "nesterov",
                    text(boolean(nesterov && momentum > 0.0)),
                    "False",
                ));
                "torch.optim.SGD"
            }
            Method::Adam { beta1, beta2, epsilon } => {
                let betas = tuple([beta1, beta2].map(float).map(text));
                arguments.push(optional("betas", betas, "(0.9, 0.999)"));
                arguments.push(optional("eps", text(float(epsilon)), "1e-8"));
                "torch.optim.Adam"
            }
            Method::RmsProp { decay, epsilon, momentum, centred } => {
                arguments.push(optional("alpha", text(float(decay)), "0.99"));
                arguments.push(optional("eps", text(float(epsilon)), "1e-8"));
                arguments.push(optional("momentum", text(float(momentum)), "0.0"));
                arguments.push(optional("centered", text(boolean(centred)), "False"));
                "torch.optim.RMSprop"
            }
        };
        let can_fuse = !matches!(optimiser.method, Method::RmsProp { .. });
        arguments.push(keyword(if can_fuse { "fused" } else { "foreach" }, text("True")));
        function.body.push(Statement::give(call(class, arguments)));
        function
    }

    /// Each parameter's path, and its group if it is trained.
    fn parameters(&self) -> BTreeMap<Vec<Segment>, Option<usize>> {
        let parameter = |node: NodeId| {
            let id = self.model.state_of(first_output(node))?;
            let group = match self.model.state[id.0].role {
                Role::Parameter { group } => self.learns(id).then_some(group),
                Role::Frozen => None,
                Role::Buffer | Role::Constant | Role::Slot { .. } => return None,
            };
            Some((self.tensor_path(ROOT, node)?, group))
        };
        (0..self.model.nodes.len()).map(NodeId).filter_map(parameter).collect()
    }

    fn train_step(&self, index: usize, entry: &Entry, optimiser: &Optimiser) -> Function {
        let mut function = Function::new("train_step", "Tensor");
        let [model, optimizer, loss] =
            ["model", "optimizer", "loss"].map(|name| function.kept(name));
        let inputs = self.outline.blocks[ROOT].methods[index].parameters.iter();
        let inputs: Vec<Expr> =
            inputs.map(|&input| function.local(self.outline.name_of(input))).collect();
        function.parameters =
            vec![model.clone().annotated("Model"), optimizer.clone().annotated(OPTIMISER)];
        function.parameters.extend(inputs.iter().map(|input| input.clone().annotated("Tensor")));

        let target = match entry.outputs.len() {
            0 => loss.clone(),
            1 => tuple([loss.clone(), text("_")]),
            _ => tuple([loss.clone(), text("*_")]),
        };
        let parameters = model.clone().method("parameters", []);
        let mut body = vec![
            Statement::run(optimizer.clone().method("zero_grad", [])),
            Statement::layer(target, model.method(LOSS, inputs)),
            Statement::run(loss.clone().method("backward", [])),
        ];
        let mut layers =
            self.model.nodes_of(entry).into_iter().map(|id| &self.model.node(id).layer);
        if layers.any(|layer| matches!(layer, Layer::StochasticDepth { .. })) {
            let doc = "A skipped branch has zero gradients, so momentum and decay still move it.";
            function.doc = Some(doc.to_owned());
            let each = function.local(["parameter"]);
            let gradient = each.clone().dot("grad");
            let lacks = gradient.clone().infix("is", text("None"));
            let lacks = each.clone().dot("requires_grad").infix("and", lacks);
            let fill = Statement::assign(gradient, call("torch.zeros_like", [each.clone()]));
            body.push(Statement::each(
                each,
                parameters.clone(),
                vec![Statement::when(lacks, vec![fill])],
            ));
        }
        if let Some(limit) = optimiser.clip_norm {
            // On the CPU, PyTorch uses its faster multi-tensor code only if asked to.
            let arguments = [parameters, text(float(limit)), keyword("foreach", text("True"))];
            body.push(Statement::run(call("nn.utils.clip_grad_norm_", arguments)));
        }
        body.push(Statement::run(optimizer.method("step", [])));
        body.push(Statement::give(loss.method("detach", [])));
        function.body = body;
        function
    }
}

/// Lists a group's parameters by the largest modules that have no others. The paths are sorted and
/// agree up to `depth`.
fn cover(
    parameters: &[(&Vec<Segment>, &Option<usize>)],
    depth: usize,
    group: usize,
    model: &Expr,
    found: &mut Vec<Expr>,
) {
    for subtree in parameters.chunk_by(|a, b| a.0[depth] == b.0[depth]) {
        let path = subtree[0].0;
        let is_whole = subtree.iter().all(|(_, own)| **own == Some(group));
        let here = follow(model.clone(), &path[..=depth]);
        match (is_whole, path.len() == depth + 1) {
            (true, true) => found.push(here),
            (true, false) => found.push(prefix("*", here.method("parameters", []))),
            (false, true) => {}
            (false, false) => cover(subtree, depth + 1, group, model, found),
        }
    }
}
