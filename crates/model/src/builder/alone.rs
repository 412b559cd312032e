//! One layer of a model, as a model of its own.

use super::{Builder, Var};
use crate::{DType, Dim, Dims, INFER, Init, Layer, Model, ModelError, NodeId, Role, Type};

impl Model {
    /// With every size fixed. Its state stays state, and all else becomes an input. It trains on the
    /// sum of its first output, through a shift of its first input that makes that gradient needed.
    ///
    /// # Panics
    /// If the layer has a region.
    pub fn layer_alone(&self, id: NodeId, dims: &Dims, trains: bool) -> Result<Self, ModelError> {
        let (node, b) = (self.node(id), Builder::new("layer"));
        assert!(node.layer.region().is_none(), "a region's layers are taken one by one");
        let fixed = |shape: &[Dim]| {
            shape
                .iter()
                .map(|size| Ok(size.bind(dims)?.into()))
                .collect::<Result<Vec<Dim>, ModelError>>()
        };
        let (mut inputs, mut is_shifted) = (Vec::<Var<'_>>::new(), !trains);
        for (index, &input) in node.inputs.iter().enumerate() {
            let (ty, source) = (self.type_of(input), self.node(input.node));
            let ty = Type::new(ty.dtype, fixed(&ty.shape)?);
            inputs.push(match source.layer {
                Layer::Fill(value) => b.fill(value, ty),
                Layer::State(state) => {
                    let state = &self.state[state.0];
                    let role = if let Role::Parameter { .. } = state.role {
                        Role::Parameter { group: 0 }
                    } else {
                        state.role
                    };
                    let own = state.name.rsplit('.').next().unwrap_or_default();
                    let name = if node.name.is_some() {
                        format!("layer.{own}")
                    } else {
                        format!("state{index}")
                    };
                    b.state(&name, &state.shape, role, state.init, state.zero_row)
                }
                _ if ty.dtype == DType::F32 && !std::mem::replace(&mut is_shifted, true) => {
                    b.input(&format!("x{index}"), ty.dtype, ty.shape)
                        + b.parameter("shift", &[1], Init::Constant(0.0))
                }
                _ => b.input(&format!("x{index}"), ty.dtype, ty.shape),
            });
        }
        let layer = match &node.layer {
            Layer::Reshape(shape) => Layer::Reshape(fixed(shape)?),
            Layer::Expand(shape) => Layer::Expand(fixed(shape)?),
            other => other.clone(),
        };
        let output = b.apply(layer, node.name.as_ref().map(|_| "layer"), &inputs)[0];
        b.entry(INFER, &[("y", output)]);
        if let Some(mut optimiser) =
            self.optimiser.clone().filter(|_| trains && output.ty().dtype == DType::F32)
        {
            // With no step, the weights cannot run away.
            optimiser.groups.truncate(1);
            optimiser.groups[0].learning_rate = 0.0;
            let axes: Vec<_> = (0..output.ty().rank()).collect();
            b.train(&[], if axes.is_empty() { output } else { output.sum(&axes) }, optimiser);
        }
        b.finish()
    }
}
