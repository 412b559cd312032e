//! `__init__`: layers, parameters, their first values, and constants.

use fathomer_model::{Init, NodeId, State, Value};

use super::Program;
use super::Writer;
use super::preparation::{freeze, initialise};
use crate::ExportError;
use crate::code::*;
use crate::outline::{BlockId, Member, Origin, first_output};
use crate::program::{Segment, follow};

impl Program<'_> {
    pub(super) fn constructor(&self, block: BlockId) -> Result<Function, ExportError> {
        let mut writer = Writer::new(self, block, Function::new("__init__", "None"));
        let fields = &self.outline.blocks[block].fields;
        let mut layers = Vec::new();
        let mut preparations = Vec::new();
        let mut constants = Vec::new();
        for field in fields {
            let mut made = Vec::new();
            let path = self.attributes.member(field.members[0]);
            let attribute = follow(text("self"), &path[..1]);
            for &member in &field.members {
                match member {
                    Member::Block(inner) => {
                        made.push(self.instance(inner).construction(None));
                        if self.own.frozen.contains(&inner) && !self.own.frozen.contains(&block) {
                            preparations.push(freeze(writer.member(member)));
                        }
                    }
                    Member::Layer(id) => {
                        made.push(self.module(id)?);
                        layers.push(id);
                    }
                    Member::State(id) => {
                        let (state, value) = self.free_state(block, id, path, &attribute);
                        writer.push(state);
                        preparations.extend(value);
                    }
                    Member::Constant(id) => constants.push(first_output(id)),
                }
            }
            if self.chain(field).is_some() {
                made = vec![call("nn.Sequential", made)];
            } else if field.is_list {
                made = vec![call("nn.ModuleList", [short_list(&made)])];
            }
            made.into_iter()
                .for_each(|made| writer.push(Statement::assign(attribute.clone(), made)));
        }
        self.prepare_layers(&layers, &mut writer);
        preparations.into_iter().for_each(|statement| writer.push(statement));
        self.register_constants(&constants, &mut writer)?;
        Ok(writer.function)
    }

    /// The statement that makes it, and those that give it its first value.
    fn free_state(
        &self,
        block: BlockId,
        id: NodeId,
        path: &[Segment],
        attribute: &Expr,
    ) -> (Statement, Vec<Statement>) {
        let (state_id, state) = self.state_of(first_output(id)).expect("the member is state");
        let sizes = state.shape.iter().map(|extent| size("size", extent));
        let sizes: Vec<Expr> = sizes.chain(state.shape.is_empty().then(|| tuple([]))).collect();
        let channels = attribute.clone().dot("shape").item(1);
        let initialise = |state: &State| initialise(attribute, state, channels.clone());
        let (value, preparation) = match state.init {
            Init::Constant(0.0) => (call("torch.zeros", sizes), Vec::new()),
            Init::Constant(1.0) => (call("torch.ones", sizes), Vec::new()),
            Init::Identity => {
                let others = Init::FanIn { fan: state.elements() / state.shape[0] };
                let all = [&State { init: others, ..state.clone() }, state].map(initialise);
                (call("torch.empty", sizes), all.concat())
            }
            _ => (call("torch.empty", sizes), initialise(state)),
        };
        let made = if state.role.is_buffer() {
            Statement::run(register(path, [value]))
        } else {
            let learns = self.learns(state_id) || self.own.frozen.contains(&block);
            let learns = optional("requires_grad", text(boolean(learns)), "True");
            Statement::assign(attribute.clone(), call("nn.Parameter", [value, learns]))
        };
        (made, preparation)
    }

    fn register_constants(
        &self,
        constants: &[Value],
        writer: &mut Writer,
    ) -> Result<(), ExportError> {
        for id in self.model.needed_for(constants.iter().copied()) {
            if self.outline.flow.origin(id) != Origin::Literal {
                writer.node(id, &[])?;
            }
        }
        for &constant in constants {
            let path = self.attributes.member(Member::Constant(constant.node));
            let arguments = [writer.value(constant), keyword("persistent", text("False"))];
            writer.push(Statement::run(register(path, arguments)));
        }
        Ok(())
    }
}

fn register(path: &[Segment], arguments: impl IntoIterator<Item = Expr>) -> Expr {
    let name = path.iter().filter_map(|segment| match segment {
        Segment::Name(name) => Some(string(name)),
        Segment::Item(_) => None,
    });
    call("self.register_buffer", name.chain(arguments))
}
