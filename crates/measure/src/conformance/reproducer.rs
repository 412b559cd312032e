//! A folder that shows one layer's fault without Fathomer.

use std::path::PathBuf;

use fathomer_backends::{Contender, Limits, Worker};
use fathomer_onnx::{Storage, Variant};
use fathomer_results::{Checked, Mode, Task};
use fathomer_rosetta::{BATCH_FILE, WEIGHTS_FILE, reproduce};
use fathomer_zoo::probes::Probe;
use serde_json::json;

use super::{Plan, layers};
use crate::case::entry_name;
use crate::check::once;
use crate::{CaseError, PlanError, RunError, source};

/// There is none in a low precision, or if the contender does not even start. It replaces an earlier one of the same fault.
pub(super) fn write(
    plan: &Plan,
    contender: &Contender,
    (probe, task): (&Probe, &Task),
    found: &Checked,
) -> Result<Option<PathBuf>, RunError> {
    let started = Worker::start(contender, Limits { threads: 1, timeout: plan.options.timeout })
        .map(|worker| worker.hello().clone());
    let (Ok(hello), Ok(mut expected), "f32") = (
        started,
        once::expected(&layers::case(probe, task)?, &plan.reference),
        task.precision.as_str(),
    ) else {
        return Ok(None);
    };
    expected.retain(|name, _| name.starts_with("output/") || name.starts_with("gradient/"));
    let (model, trains) = (&probe.model, task.mode == Mode::Train);
    let entry = model.entry(entry_name(task.mode)).map_err(CaseError::from)?;
    let framework = hello.source.as_deref().and_then(|name| name.parse().ok());
    let mut programs = match framework {
        Some(framework) => {
            reproduce::of_source(model, framework, source::variant(contender), trains)
                .unwrap_or_default()
        }
        None => reproduce::of_runtime(contender.name()),
    };
    programs
        .iter_mut()
        .filter(|file| ["src/main.rs", "src/model.rs"].contains(&file.name.as_str()))
        .for_each(source::format);
    for (file, own) in
        programs.iter_mut().filter(|file| file.name == "Cargo.toml").zip(contender.manifest())
    {
        file.text = with_dependencies(&file.text, own);
    }
    let onnx = model.entry(fathomer_model::INFER).ok().filter(|_| framework.is_none());
    let onnx = onnx.and_then(|entry| {
        fathomer_onnx::export(model, entry, &probe.weights, Storage::Inside, Variant::Plain).ok()
    });
    let command = programs.iter().find_map(|file| match file.name.as_str() {
        "Cargo.toml" => Some("cargo run --release".to_owned()),
        "reproduce.py" => Some(
            contender
                .options()
                .get("backend")
                .map_or(String::new(), |name| format!("KERAS_BACKEND={name} "))
                + "python reproduce.py",
        ),
        _ => None,
    });
    let case = json!({ "trains": trains, "device": task.device, "inputs": Vec::from_iter(model.inputs(entry).into_iter().map(|(name, _)| name)) });
    let list = |pairs: Vec<String>| pairs.join(", ");
    let readme = format!(
        "# `{}` in {}\n\nIn {} mode, {}.\n\n- Versions: {}\n- Sizes: {}\n- `expected.safetensors` follows PyTorch's conventions. The gradient of `NAME_offset` is that of the input `NAME`.\n{}",
        found.what,
        found.backend,
        task.mode,
        found.reason.as_deref().unwrap_or_default(),
        list(hello.versions.iter().map(|(name, version)| format!("{name} {version}")).collect()),
        list(found.sizes.iter().map(|(name, size)| format!("{name} {size}")).collect()),
        command.map_or(String::new(), |command| format!(
            "\nThis prints what differs, and fails. It runs the plain export, without the worker's own settings, such as compiling, layout and threads, and without edits:\n\n```sh\n{command}\n```\n"
        )),
    );
    let name = format!("{}-{}-{}", contender.typed(), found.what, task.mode)
        .replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-");
    let folder = plan.settings.out.join(name);
    let texts = programs
        .into_iter()
        .map(|file| (file.name, file.text))
        .chain([("README.md".to_owned(), readme), ("case.json".to_owned(), case.to_string())]);
    let mut files = texts
        .map(|(name, text)| (name, text.into_bytes()))
        .chain(onnx.map(|bytes| ("model.onnx".to_owned(), bytes)));
    files.try_for_each(|(name, bytes)| source::write(&folder, &name, &bytes)).map_err(|cause| {
        PlanError::option(
            "--results",
            format!("cannot write to {}: {cause}; name another folder", folder.display()),
        )
    })?;
    for (name, tensors) in [
        (WEIGHTS_FILE, &probe.weights),
        (BATCH_FILE, &probe.batch),
        ("expected.safetensors", &expected),
    ] {
        fathomer_tensor::save(&folder.join(name), tensors)?;
    }
    Ok(Some(folder))
}

/// With each of the framework's crates from where the contender has it.
fn with_dependencies(manifest: &str, contenders: &str) -> String {
    let key = |line: &str| line.split_once(" = ").map(|(key, _)| key.to_owned());
    let crates = Vec::from_iter(contenders.lines().filter(|line| line.contains(" = { ")));
    manifest
        .lines()
        .flat_map(|line| {
            [crates.iter().copied().find(|own| key(own) == key(line)).unwrap_or(line), "\n"]
        })
        .collect()
}
