//! A graph as text, a node to a line.

use std::fmt::{self, Display, Formatter};

use fathomer_model::Model;

use super::{Element, Expression, Graph, Op, Origin, Term, Type, Value};

fn listed<T: Display>(all: impl IntoIterator<Item = T>) -> String {
    Vec::from_iter(all.into_iter().map(|each| each.to_string())).join(", ")
}

impl Display for Value {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.index {
            0 => write!(f, "%{}", self.node),
            index => write!(f, "%{}.{index}", self.node),
        }
    }
}

impl Display for Type {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", if self.element == Element::Float { "f32" } else { "i32" }, self.shape)
    }
}

impl Display for Term {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Input(input) => write!(f, "x{input}"),
            Self::Call(call) => write!(f, "t{call}"),
        }
    }
}

impl Display for Expression {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (call, (function, terms)) in self.calls.iter().enumerate() {
            write!(f, "t{call} = {function:?}({}); ", listed(terms))?;
        }
        write!(f, "{}", listed(&self.results))
    }
}

impl Origin {
    /// Its phase, and its layer's path if it has one.
    pub fn text(&self, model: &Model) -> String {
        let path = self.layer.map(|layer| model.node(layer).path()).unwrap_or_default();
        format!("{} {}", format!("{:?}", self.phase).to_lowercase(), path.escape_debug())
            .trim_end()
            .to_owned()
    }
}

impl Graph {
    pub fn text(&self, model: &Model) -> String {
        let mut text = String::new();
        for (id, node) in self.nodes.iter().enumerate() {
            let op = match &node.op {
                Op::State(state) => format!("State({:?})", model.state[state.0].name),
                Op::Pointwise(function) => format!("{function:?}"),
                Op::Fused(expression) => format!("Fused {{ {expression} }}"),
                Op::Scan(scan) => format!(
                    "Scan {{ length: {}, carried: {}, sequences: {}, reverse: {} }}",
                    scan.length, scan.carried, scan.sequences, scan.reverse
                ),
                other => format!("{other:?}"),
            };
            let guard = node.guard.map(|guard| format!(" if {guard}")).unwrap_or_default();
            let (inputs, outputs) = (listed(&node.inputs), listed(&node.outputs));
            text += &format!(
                "%{id} = {op} ({inputs}){guard} -> {outputs}  # {}\n",
                node.origin.text(model)
            );
            if let Op::Scan(scan) = &node.op {
                text.extend(scan.body.text(model).lines().map(|line| format!("    {line}\n")));
            }
        }
        text + &format!("results {}\n", listed(&self.results))
    }
}
