//! Programs that run one layer and print how it differs from the expected, for a framework's maintainers.
//!
//! The layer's entry points give `y`. Each program reads `batch.safetensors`, `expected.safetensors` and `case.json`.

use fathomer_model::Model;

use crate::{ExportError, File, Framework, Variant, export_variant, rust};

macro_rules! template {
    ($name:literal) => {
        include_str!(concat!("../support/reproduce/", $name))
    };
}

fn in_python(program: &str) -> [File; 2] {
    [File::new("reproduce.py", program), File::new("compare.py", template!("compare.py"))]
}

fn in_rust(program: &str) -> [File; 2] {
    [File::new("src/main.rs", program), File::new("src/compare.rs", template!("compare.rs"))]
}

/// With the export that it runs.
pub fn of_source(
    model: &Model,
    framework: Framework,
    variant: Variant,
    trains: bool,
) -> Result<Vec<File>, ExportError> {
    let filled = |template: &str, library| {
        Ok(in_rust(
            &template
                .replace("TRAINS", &trains.to_string())
                .replace("PASS", &rust::pass(model, library, trains)?),
        ))
    };
    let own = match framework {
        Framework::Torch => in_python(template!("in_torch.py")),
        Framework::Jax => in_python(template!("in_jax.py")),
        Framework::Keras => in_python(template!("in_keras.py")),
        Framework::Burn => filled(template!("in_burn.rs"), rust::Library::Burn)?,
        Framework::Candle => filled(template!("in_candle.rs"), rust::Library::Candle)?,
        Framework::R => return Ok(Vec::new()),
    };
    Ok(export_variant(model, framework, variant)?
        .files()
        .filter(|file| file.name != own[0].name)
        .cloned()
        .chain(own.clone())
        .collect())
}

/// For `model.onnx`. There are none for a runtime that is not known.
pub fn of_runtime(name: &str) -> Vec<File> {
    let requirements = File::new("requirements.txt", format!("{name}\nsafetensors\n"));
    match name {
        "onnxruntime" => {
            in_python(template!("in_onnxruntime.py")).into_iter().chain([requirements]).collect()
        }
        "openvino" => {
            in_python(template!("in_openvino.py")).into_iter().chain([requirements]).collect()
        }
        "tract" => in_rust(template!("in_tract.rs"))
            .into_iter()
            .chain([File::new("Cargo.toml", template!("tract.toml"))])
            .collect(),
        _ => Vec::new(),
    }
}
