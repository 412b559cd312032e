//! R, with Keras's functional API: one pipe of layers, and a function for each kind of block. It covers classifiers of one input.

mod calls;
mod pipes;

use fathomer_model::{DType, INFER, Layer, Method, Model, Reduction, Value};

use crate::code::{float, string};
use crate::names::{Namespace, plain, snake_case};
use crate::{BATCH_FILE, Export, ExportError, File, WEIGHTS_FILE, layout};
use calls::Call;
use pipes::Functions;

const GLOBALS: &str = "break build_model c compute_loss else for function if in layers list make_optimizer name next repeat training while x y z";

pub fn export(model: &Model) -> Result<Export, ExportError> {
    let (model, channels_last) = layout::channels_last(model);
    let refusal = |cause: &str| ExportError::Unsupported {
        place: model.name.clone(),
        cause: format!("the R export {cause}"),
    };
    let entry = model.entry(INFER).map_err(|_| refusal("needs an entry point for inference"))?;
    let mut names = Namespace::reserving(GLOBALS.split(' '));
    let outputs = Vec::from_iter(
        entry.outputs.iter().map(|(name, value)| (names.fresh(&snake_case(name)), *value)),
    );
    let ([(input, start)], calls) = (
        calls::only_input(&model, &outputs).ok_or_else(|| refusal("takes one input"))?,
        calls::of(&model, &outputs)?,
    );
    let ty = model.type_of(start);
    let extents = Vec::from_iter(ty.shape.iter().skip(1).map(|dim| {
        if *dim == dim.factor().into() { dim.factor().to_string() } else { "NULL".to_owned() }
    }));
    let (variable, dtype) = (
        names.fresh(&snake_case(input)),
        if ty.dtype == DType::F32 { "" } else { ", dtype = \"int32\"" },
    );
    let mut functions = Functions::new(names);
    let calls = functions.fold(&model, calls, &outputs);
    let body = pipes::print(&calls, (start, &variable), &outputs, false);
    let named = Vec::from_iter(
        entry
            .outputs
            .iter()
            .zip(&outputs)
            .map(|((name, _), (own, _))| format!("{} = {own}", key(name))),
    )
    .join(", ");
    let build = format!(
        "build_model <- function() {{\n  {variable} <- layer_input(shape({}){dtype})\n{body}  keras_model({variable}, list({named}))\n}}\n",
        extents.join(", ")
    );
    let recipe = recipe(&model, &entry.outputs).ok_or_else(|| {
        refusal("trains with a mean cross-entropy, by plain SGD or Adam at one rate")
    })?;
    let trial = if recipe.is_empty() { "print(model(batch[[1]]))" } else { TRAINING };
    let inputs = [input]
        .into_iter()
        .chain((!recipe.is_empty()).then_some("labels"))
        .map(|name| string(name).flat());
    let text = format!(
        "# {} in R, with Keras. To try it, in this folder: Rscript model.R\n\nlibrary(keras)\n\nlayers <- new.env()\nsys.source(\"layers.R\", layers)\n\
         training <- new.env()\nsys.source(\"training.R\", training)\n\n{}{build}{recipe}\nif (sys.nframe() == 0) {{\n  \
         model <- training$load_weights(build_model(), \"{WEIGHTS_FILE}\")\n  batch <- training$read_batch(\"{BATCH_FILE}\", c({}))\n  {trial}\n}}\n",
        plain(&model.name),
        functions.source,
        Vec::from_iter(inputs).join(", "),
    );
    let mut export = Export::new(
        File::new("model.R", text),
        [("environment.yml", include_str!("../support/r/environment.yml"))],
    );
    export.sources.extend([
        File::new("layers.R", include_str!("../support/r/layers.R")),
        File::new("training.R", include_str!("../support/r/training.R")),
    ]);
    Ok(Export { channels_last, ..export })
}

const TRAINING: &str = "trainer <- training$trainer(model, compute_loss, make_optimizer())\n  for (step in 0:4) {\n    \
    cat(\"step\", step, \"loss\", as.numeric(trainer$step(batch)$loss), \"\\n\")\n  }";

/// A name in a list.
fn key(name: &str) -> String {
    if Namespace::reserving(GLOBALS.split(' ')).claim(name) {
        name.to_owned()
    } else {
        string(name).flat()
    }
}

/// The loss and the optimiser, if it trains.
fn recipe(model: &Model, outputs: &[(String, Value)]) -> Option<String> {
    let (Some(loss), Some(optimiser)) =
        (model.entries.iter().find_map(|entry| entry.loss), &model.optimiser)
    else {
        return Some(String::new());
    };
    let loss = model.node(loss.node);
    let function = match loss.layer {
        Layer::CrossEntropy { reduction: Reduction::Mean, smoothing: 0.0 } => "cross_entropy",
        Layer::BinaryCrossEntropy(Some(Reduction::Mean)) => "binary_cross_entropy",
        _ => return None,
    };
    let (logits, _) = outputs.iter().find(|(_, value)| *value == loss.inputs[0])?;
    let has_labels =
        matches!(&model.node(loss.inputs[1].node).layer, Layer::Input(name) if name == "labels");
    let ([group], None, true) = (&optimiser.groups[..], optimiser.clip_norm, has_labels) else {
        return None;
    };
    let call = match optimiser.method {
        Method::Sgd { momentum, nesterov: false } => Call::new("training$sgd")
            .positional("rate", float(group.learning_rate))
            .optional("momentum", float(momentum), "0.0"),
        Method::Adam { beta1: 0.9, beta2: 0.999, epsilon: 1e-8 } => {
            Call::new("training$adam").positional("rate", float(group.learning_rate))
        }
        _ => return None,
    };
    let call = call.optional("weight_decay", float(group.weight_decay), "0.0").source(2, false);
    Some(format!(
        "\ncompute_loss <- function(outputs, labels) {{\n  layers${function}(outputs${}, labels)\n}}\n\nmake_optimizer <- function() {{\n  {call}\n}}\n",
        key(logits)
    ))
}
