//! Goes through a file's nodes, into its functions and branches, and notes all that is unsupported.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use super::graph::Graph;
use super::node::Node;
use super::operators::{self, Body, OPSETS};
use super::value::Value;
use super::{Outcome, names};
use crate::OnnxFile;
use crate::proto::{self, Attribute, is_standard};

const MAX_DEPTH: usize = 64;
/// Loops and functions count each time round.
const MAX_VISITS: usize = 1_000_000;

/// `None` is a value that could not be imported, for a reason that has been noted.
type Values<'g> = Vec<Option<Value<'g>>>;

struct Walk<'f, 'g> {
    graph: &'g Graph,
    functions: HashMap<[&'f str; 3], &'f proto::Function>,
    /// Each with how many nodes it holds for.
    reasons: RefCell<Vec<(String, usize)>>,
    visits: Cell<usize>,
}

#[derive(Clone, Copy)]
struct Frame<'a, 'f, 'g> {
    opset: i64,
    depth: usize,
    /// Those of the function's call.
    attributes: &'a [(&'f str, &'f Attribute)],
    outer: Option<&'a Scope<'a, 'f, 'g>>,
}

struct Scope<'a, 'f, 'g> {
    frame: Frame<'a, 'f, 'g>,
    /// A stored tensor that cannot be used has its reason, which counts only if it is read.
    values: HashMap<&'f str, Result<Value<'g>, Option<String>>>,
}

impl<'g> Scope<'_, '_, 'g> {
    fn get(&self, name: &str) -> Option<&Result<Value<'g>, Option<String>>> {
        self.values.get(name).or_else(|| self.frame.outer?.get(name))
    }
}

fn standard_opset(opsets: &[proto::Opset]) -> Option<i64> {
    opsets.iter().find(|opset| is_standard(&opset.domain)).map(|opset| opset.version)
}

pub fn whole<'g>(
    file: &OnnxFile,
    graph: &'g Graph,
    inputs: &[Value<'g>],
) -> Result<Vec<Value<'g>>, Vec<String>> {
    let functions = file
        .model
        .functions
        .iter()
        .map(|it| ([&it.domain, &it.name, &it.overload].map(String::as_str), it));
    let walk = Walk {
        graph,
        functions: functions.collect(),
        reasons: RefCell::default(),
        visits: Cell::new(0),
    };
    let frame = Frame {
        opset: standard_opset(&file.model.opsets).unwrap_or(0),
        depth: 0,
        attributes: &[],
        outer: None,
    };
    let given =
        file.inputs().iter().map(|input| input.name.as_str()).zip(inputs.iter().copied().map(Some));
    let outputs: Option<Vec<_>> = walk.graph(file.graph(), given, frame).into_iter().collect();
    let counted = |(reason, nodes): (String, usize)| {
        if nodes > 1 { format!("{reason} ({nodes} nodes)") } else { reason }
    };
    let reasons: Vec<String> = walk.reasons.take().into_iter().map(counted).collect();
    outputs.filter(|_| reasons.is_empty()).ok_or(reasons)
}

impl<'f, 'g> Walk<'f, 'g> {
    fn note(&self, reason: String) {
        let mut reasons = self.reasons.borrow_mut();
        match reasons.iter().position(|(known, _)| *known == reason) {
            Some(at) => reasons[at].1 += 1,
            None if reasons.len() < 1000 => reasons.push((reason, 1)),
            None => {}
        }
    }

    fn graph(
        &self,
        graph: &'f proto::Graph,
        given: impl Iterator<Item = (&'f str, Option<Value<'g>>)>,
        frame: Frame<'_, 'f, 'g>,
    ) -> Values<'g> {
        self.visits.set(self.visits.get() + graph.initializers.len() + graph.inputs.len());
        let dense = graph.initializers.iter().map(|tensor| self.graph.stored(tensor));
        let stored =
            dense.chain(graph.sparse_initializers.iter().map(|tensor| self.graph.sparse(tensor)));
        let stored = graph.stored().zip(
            stored.map(|value| value.map_err(|cause| Some(format!("a stored tensor: {cause}")))),
        );
        let scope = Scope {
            frame,
            values: stored.chain(given.map(|(name, value)| (name, value.ok_or(None)))).collect(),
        };
        self.nodes(
            &graph.nodes,
            &Vec::from_iter(graph.outputs.iter().map(|output| output.name.as_str())),
            scope,
        )
    }

    fn nodes(
        &self,
        nodes: &'f [proto::Node],
        outputs: &[&'f str],
        mut scope: Scope<'_, 'f, 'g>,
    ) -> Values<'g> {
        self.visits.set(self.visits.get() + nodes.len() + 1);
        if self.visits.get() > MAX_VISITS || scope.frame.depth > MAX_DEPTH {
            self.note(format!("its functions and loops nest over {MAX_DEPTH} deep, or unfold to over {MAX_VISITS} nodes"));
            self.visits.set(MAX_VISITS);
            return vec![None; outputs.len()];
        }
        // By name, how many nodes read its elements. What nothing needs is left out.
        let mut readers: HashMap<&str, usize> = outputs.iter().map(|&name| (name, 1)).collect();
        let mut needed = Vec::new();
        for node in nodes.iter().rev() {
            if node.outputs.iter().any(|name| readers.contains_key(name.as_str())) {
                node.reads().into_iter().for_each(|name| {
                    *readers.entry(name).or_default() += usize::from(node.operator != "Shape")
                });
                needed.push(node);
            }
        }
        for node in needed.into_iter().rev() {
            let wanted =
                node.outputs.iter().map(|name| readers.contains_key(name.as_str())).collect();
            let made = self.node(node, wanted, &scope).unwrap_or_else(|cause| {
                self.note(operators::reason(node, &cause));
                Vec::new()
            });
            for (at, name) in node.outputs.iter().enumerate() {
                let value = made.get(at).copied().flatten();
                if let Some(value) = value.filter(|_| readers.get(name.as_str()) > Some(&1)) {
                    value.node().is_shared.set(true);
                }
                scope.values.insert(name, value.ok_or(None));
            }
        }
        outputs.iter().map(|name| self.read(&scope, name)).collect()
    }

    fn read(&self, scope: &Scope<'_, 'f, 'g>, name: &str) -> Option<Value<'g>> {
        let found = scope
            .get(name)
            .cloned()
            .unwrap_or_else(|| Err(Some(format!("nothing gives `{name:.100}`"))));
        found.map_err(|reason| reason.map(|reason| self.note(reason))).ok()
    }

    fn node(
        &self,
        proto: &'f proto::Node,
        wanted: Vec<bool>,
        scope: &Scope<'_, 'f, 'g>,
    ) -> Outcome<Values<'g>> {
        let frame = scope.frame;
        let resolved = |attribute: &'f Attribute| match attribute.reference.as_str() {
            "" => Some((attribute.name.as_str(), attribute)),
            outer => frame
                .attributes
                .iter()
                .find(|(name, _)| *name == outer)
                .map(|&(_, given)| (attribute.name.as_str(), given)),
        };
        let attributes: Vec<_> = proto.attributes.iter().filter_map(resolved).collect();
        let inputs: Values<'g> = proto
            .inputs
            .iter()
            .map(|name| if name.is_empty() { None } else { self.read(scope, name) })
            .collect();
        let is_blocked = proto
            .inputs
            .iter()
            .zip(&inputs)
            .any(|(name, value)| value.is_none() && !name.is_empty())
            && !self.reasons.borrow().is_empty();
        if let Some(function) = self
            .functions
            .get(&[&proto.domain, &proto.operator, &proto.overload].map(String::as_str))
        {
            let defaults = function.defaults.iter().map(|default| (default.name.as_str(), default));
            let attributes = &Vec::from_iter(attributes.into_iter().chain(defaults));
            let frame = Frame {
                opset: standard_opset(&function.opsets).unwrap_or(frame.opset),
                depth: frame.depth + 1,
                attributes,
                outer: None,
            };
            let given =
                inputs.into_iter().chain(std::iter::repeat(None)).map(|value| value.ok_or(None));
            let scope = Scope {
                frame,
                values: function.inputs.iter().map(String::as_str).zip(given).collect(),
            };
            return Ok(self.nodes(
                &function.nodes,
                &Vec::from_iter(function.outputs.iter().map(String::as_str)),
                scope,
            ));
        }
        if is_standard(&proto.domain) && !OPSETS.contains(&frame.opset) {
            self.note(format!(
                "the opset {} is not among {} to {}",
                frame.opset,
                OPSETS.start(),
                OPSETS.end()
            ));
            return Ok(Vec::new());
        }
        let node = Node {
            graph: self.graph,
            operator: &proto.operator,
            opset: frame.opset,
            inputs,
            attributes,
            wanted,
        };
        let convert = operators::find(&node, is_standard(&proto.domain))?;
        if is_blocked {
            return Ok(Vec::new());
        }
        if let Some(path) = names::module_path(proto).or((frame.depth == 0).then(String::new)) {
            self.graph.path.replace(path.into());
        }
        let body: Body<'_, 'g> = &|name, given| {
            let graph = node
                .attribute(name)
                .and_then(|it| it.graph.as_deref())
                .ok_or_else(|| format!("`{name}` is missing"))?;
            if graph.inputs.len() != given.len() {
                return Err(format!(
                    "`{name}` takes {} inputs, not {}",
                    graph.inputs.len(),
                    given.len()
                ));
            }
            let given = graph
                .inputs
                .iter()
                .map(|input| input.name.as_str())
                .zip(given.iter().copied().map(Some));
            let outputs = self.graph(
                graph,
                given,
                Frame { depth: frame.depth + 1, outer: Some(scope), ..frame },
            );
            outputs
                .into_iter()
                .collect::<Option<_>>()
                .ok_or_else(|| format!("`{name}` cannot be imported"))
        };
        let made = convert.apply(&node, body)?;
        match (made.len()..node.wanted.len()).find(|&output| node.wants(output)) {
            Some(output) => Err(format!("its output {} is not supported", output + 1)),
            None => Ok(made.into_iter().map(Some).collect()),
        }
    }
}
