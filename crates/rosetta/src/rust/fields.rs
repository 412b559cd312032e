//! A block's fields: their types, and how each is made from the weights.

use fathomer_model::{Layer, NodeId, Window};

use super::{Program, number, quoted, rank};
use crate::ExportError;
use crate::code::*;
use crate::outline::{BlockId, Field, Member, first_output};
use crate::program::Segment;

pub fn window(window: &Window) -> Expr {
    let pair = |hint, [rows, columns]: [usize; 2]| {
        if rows == columns { size(hint, rows) } else { list([rows, columns].map(text)) }
    };
    let made = call("Window::new", [pair("kernel_size", window.size)]).setting(
        "stride",
        pair("stride", window.stride),
        "1",
    );
    made.setting("padding", pair("padding", window.padding), "0").setting(
        "dilation",
        pair("dilation", window.dilation),
        "1",
    )
}

pub fn optional_row(row: Option<usize>) -> Expr {
    row.map_or(text("None"), |row| call("Some", [size("padding_idx", row)]))
}

impl Program<'_> {
    fn type_of(&self, member: Member) -> String {
        match member {
            Member::Block(inner) => self.instance(inner).class().to_owned(),
            Member::Layer(id) => {
                let spelt = format!("{:?}", self.model.node(id).layer);
                format!(
                    "layers::{}",
                    spelt.split(|c: char| !c.is_ascii_alphanumeric()).next().unwrap_or_default()
                )
            }
            Member::State(id) | Member::Constant(id) => self.own.pick(
                format!("Param<Tensor<{}>>", rank(&self.model.node(id).outputs[0])),
                "Tensor".to_owned(),
            ),
        }
    }

    /// A vector's items are of one type, so a list is a field for each run of one. Gives each one's first place, and its members.
    pub(super) fn runs<'f>(&self, field: &'f Field) -> Vec<(usize, &'f [Member])> {
        let runs = field.members.chunk_by(|a, b| self.type_of(*a) == self.type_of(*b));
        runs.scan(0, |start, run| Some((std::mem::replace(start, *start + run.len()), run)))
            .collect()
    }

    pub(super) fn field_of(&self, block: BlockId, member: Member) -> &Field {
        self.outline.blocks[block]
            .fields
            .iter()
            .find(|field| field.members.contains(&member))
            .expect("it is a member")
    }

    /// Its field, and its place if that is a vector.
    pub(super) fn place(&self, block: BlockId, member: Member) -> Vec<Segment> {
        let (path, runs) =
            (self.attributes.member(member), self.runs(self.field_of(block, member)));
        let ([Segment::Name(name), Segment::Item(index)], [_, _, ..]) = (path, &runs[..]) else {
            return path.to_vec();
        };
        let (start, run) =
            runs.iter().rfind(|(start, _)| start <= index).expect("the first run starts at zero");
        let name = self.attributes.namespace(block).clone().fresh(&format!("{name}_{start}"));
        [Segment::Name(name)]
            .into_iter()
            .chain((run.len() > 1).then_some(Segment::Item(index - start)))
            .collect()
    }

    /// A function that assigns each field, and their types.
    pub(super) fn fields(&self, block: BlockId) -> Result<(Function, Vec<String>), ExportError> {
        let (mut function, mut types) = (Function::new("new", "Self"), Vec::new());
        for field in &self.outline.blocks[block].fields {
            let within = |name: &str| text("weights").method("at", [quoted(name)]);
            for (start, run) in self.runs(field) {
                let (path, ty) = (self.place(block, run[0]), self.type_of(run[0]));
                let item = |at: usize| {
                    Ok::<_, ExportError>(
                        self.made(
                            run[at],
                            if field.is_list {
                                within(&format!("{}.{}", field.name, start + at))
                            } else {
                                within(&field.name)
                            },
                        )?
                        .tried(),
                    )
                };
                let numbered = run
                    .iter()
                    .map(|&member| self.made(member, within(&field.name).method("at", [text("i")])))
                    .collect::<Result<Vec<_>, _>>()?;
                let value = match path[..] {
                    [_] => item(0)?,
                    _ if run.len() > 1 && numbered.iter().all(|made| *made == numbered[0]) => {
                        let places = text(start).infix("..", size("depth", start + run.len()));
                        places
                            .method("map", [prefix("|i| ", numbered[0].clone())])
                            .method("collect::<Result<_>>", [])
                            .tried()
                    }
                    _ => {
                        text("vec!").index((0..run.len()).map(item).collect::<Result<Vec<_>, _>>()?)
                    }
                };
                let Segment::Name(name) = &path[0] else { unreachable!("a field has a name") };
                function.body.push(Statement::assign(text(name), value));
                types.push(if path.len() > 1 { format!("Vec<{ty}>") } else { ty });
            }
        }
        Ok((function, types))
    }

    /// A call that may fail.
    fn made(&self, member: Member, weights: Expr) -> Result<Expr, ExportError> {
        let arguments = match member {
            Member::Block(inner) => self.instance(inner).sizes().collect(),
            Member::Layer(id) => match self.model.node(id).layer {
                Layer::Dropout { rate } => {
                    return Ok(call("layers::Dropout::new", [number("dropout_rate", rate)]));
                }
                _ => self.settings(id)?,
            },
            Member::State(id) | Member::Constant(id) => {
                let shape =
                    &self.state_of(first_output(id)).expect("no constant is stored").1.shape;
                let sizes = shape.iter().map(|extent| size("size", extent));
                return Ok(weights.method(
                    "tensor",
                    [list(sizes.chain(self.own.pick(shape.is_empty().then(|| text(1)), None)))],
                ));
            }
        };
        Ok(call(
            &format!("{}::new", self.type_of(member)),
            arguments.into_iter().chain([prefix("&", weights)]),
        ))
    }

    fn settings(&self, id: NodeId) -> Result<Vec<Expr>, ExportError> {
        let node = self.model.node(id);
        let shape = node
            .inputs
            .get(1)
            .and_then(|&weight| self.state_of(weight))
            .map_or(&[][..], |(_, state)| &state.shape);
        let bias = size("bias", node.inputs.len() > 2);
        Ok(match (&node.layer, shape) {
            (Layer::Linear, [out, features]) => {
                vec![size("in_features", features), size("out_features", out), bias]
            }
            (Layer::Conv2d(sliding) | Layer::ConvTranspose2d(sliding), [_, seen, ..]) => {
                let [from, to] = [self.model.type_of(node.inputs[0]), &node.outputs[0]]
                    .map(|ty| ty.shape[1].factor());
                let groups = if let Layer::Conv2d(_) = node.layer { from / seen } else { 1 };
                vec![
                    size("in_channels", from),
                    size("out_channels", to),
                    window(sliding).setting("groups", size("groups", groups), "1"),
                    bias,
                ]
            }
            (&Layer::BatchNorm { epsilon, momentum }, [channels]) => vec![
                size("channels", channels),
                number("eps", epsilon),
                number("momentum", momentum),
            ],
            (&Layer::LayerNorm { epsilon }, [width]) => {
                vec![size("width", width), number("eps", epsilon)]
            }
            (Layer::Embedding { padding }, [rows, width]) => {
                vec![size("vocabulary", rows), size("width", width), optional_row(*padding)]
            }
            (Layer::Recurrent(layer), [rows, features]) => {
                vec![
                    text(format!("layers::Cell::{:?}", layer.cell)),
                    size("input_size", features),
                    size("hidden_size", rows / layer.cell.gates()),
                    text(layer.directions()),
                ]
            }
            (Layer::LstmCell, [rows, features]) => {
                vec![size("input_size", features), size("hidden_size", rows / 4)]
            }
            _ => return Err(ExportError::at(self.model, id, "it has no module for it")),
        })
    }
}
