//! ONNX's node tests: each passes or is refused, on the engine and as PyTorch code.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use fathomer_model::{Dims, INFER, Model};
use fathomer_onnx::{OnnxFile, Request};
use fathomer_rosetta::{Framework, WEIGHTS_FILE};
use fathomer_tensor::{Tensor, Tensors, load, save};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::Value;

use crate::{infer, python, succeeds};

/// ONNX's own. Its absolute tolerance of 1e-7 is less than one rounding of the inputs, so ours is ten times that.
const RELATIVE: f64 = 1e-3;
const ABSOLUTE: f64 = 1e-6;
/// Of vision and transformer exports. Every test of these on f32, integers and bools must pass.
const REQUIRED: &str = "Abs Add And ArgMax ArgMin Attention AveragePool BatchNormalization Cast CastLike Ceil Clip Concat Constant \
    ConstantOfShape Conv Cos CumSum DepthToSpace Div Dropout Einsum Elu Equal Erf Exp Expand Flatten Floor GRU Gather GatherElements GatherND Gelu Gemm \
    GlobalAveragePool GlobalMaxPool Greater GreaterOrEqual GroupNormalization HardSigmoid HardSwish Identity InstanceNormalization IsInf IsNaN LRN LSTM \
    LayerNormalization LeakyRelu Less LessOrEqual Log LogSoftmax MatMul Max MaxPool Mean Min Mod Mul Neg Not Or PRelu Pad Pow RMSNormalization Range Reciprocal \
    ReduceL2 ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum Relu Reshape Resize RotaryEmbedding Shape Sigmoid Sin Size Slice Softmax Softplus Split Sqrt \
    Squeeze Sub Sum Tanh Tile Transpose Trilu Unsqueeze Upsample Where";
/// They expect the very draws of NumPy's generator.
const RANDOM: &str = "test_training_dropout";

struct Converted {
    model: Model,
    weights: Tensors,
    empty_outputs: BTreeMap<String, Vec<usize>>,
}

fn convert(path: &Path, inputs: &Tensors) -> Result<Converted, Box<dyn std::error::Error>> {
    let file = OnnxFile::open(path)?;
    let shapes = &file.bind(None, &Dims::new(), inputs)?.shapes;
    let imported = file.import(&Request { name: "test", shapes, steady: inputs, trains: false })?;
    if imported.model.memory(imported.model.entry(INFER)?, &Dims::new())? > 1 << 30 {
        return Err("it is too large for a test".into());
    }
    Ok(Converted {
        weights: imported.weights()?,
        model: imported.model,
        empty_outputs: imported.empty_outputs,
    })
}

impl Converted {
    fn flaw(&self, expected: &Tensors, actual: &Tensors) -> Option<String> {
        let is_near = |(a, b): &(f64, f64)| {
            a == b
                || (a - b).abs() <= ABSOLUTE + RELATIVE * a.abs() && a.is_finite()
                || a.is_nan() && b.is_nan()
        };
        assert_eq!(
            expected.len(),
            self.empty_outputs.len() + self.model.entry(INFER).unwrap().outputs.len()
        );
        expected.iter().find_map(|(name, expected)| match actual.get(name) {
            None if self.empty_outputs.get(name).is_some_and(|shape| shape == expected.shape()) => {
                None
            }
            Some(actual)
                if (actual.shape(), actual.dtype()) == (expected.shape(), expected.dtype()) =>
            {
                let wrong =
                    expected.to_f64().into_iter().zip(actual.to_f64()).find(|pair| !is_near(pair));
                wrong.map(|(expected, actual)| format!("{name} has {actual}, not {expected}"))
            }
            other => Some(format!(
                "{name} is {:?}, not {:?}",
                other.map(|it| (it.shape(), it.dtype())),
                (expected.shape(), expected.dtype())
            )),
        })
    }

    fn write_project(&self, project: &Path, inputs: &Tensors) {
        fs::create_dir_all(project).unwrap();
        let source =
            fathomer_rosetta::export(&self.model, Framework::Torch).unwrap().sources.remove(0);
        fs::write(project.join(source.name), source.text).unwrap();
        save(&project.join(WEIGHTS_FILE), &self.weights).unwrap();
        let taken = self.model.inputs(self.model.entry(INFER).unwrap()).into_iter().enumerate();
        save(
            &project.join("inputs.safetensors"),
            &taken.map(|(at, (name, _))| (at.to_string(), inputs[name].clone())).collect(),
        )
        .unwrap();
    }

    fn project_flaw(&self, project: &Path, expected: &Tensors) -> Option<String> {
        let Ok(numbered) = load(&project.join("outputs.safetensors")) else {
            return Some(fs::read_to_string(project.join("error.txt")).unwrap());
        };
        let names = self.model.entry(INFER).unwrap().outputs.iter().enumerate();
        let named = |(at, (name, _)): (usize, &(String, _))| -> (String, Tensor) {
            (name.clone(), numbered[&at.to_string()].clone())
        };
        self.flaw(expected, &names.map(named).collect())
    }
}

#[test]
fn each_passes_or_is_refused() {
    let [folder, projects] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let tests: Vec<Value> =
        serde_json::from_str(&python("onnxruntime", "nodes.py", &[&folder.path()])).unwrap();
    let (mut failures, mut written, mut counts) =
        (Vec::new(), Vec::new(), BTreeMap::<_, usize>::new());
    for test in &tests {
        let (name, is_plain) = (test["name"].as_str().unwrap(), test["is_plain"] == true);
        let is_listed =
            |operator: &Value| REQUIRED.split_whitespace().any(|listed| operator == listed);
        let is_required = is_plain
            && test["operators"].as_array().unwrap().iter().all(is_listed)
            && !name.starts_with(RANDOM);
        let read = |file: &str| load(&folder.path().join(name).join(file)).unwrap();
        let (inputs, expected) = (read("inputs.safetensors"), read("outputs.safetensors"));
        for way in ["given", "stored", "folded"] {
            let label = format!("{name}-{way}");
            let outcome = convert(&folder.path().join(name).join(format!("{way}.onnx")), &inputs)
                .and_then(|converted| {
                    Ok((infer(&converted.model, &converted.weights, &inputs)?, converted))
                });
            *counts.entry((way, is_plain, is_required, outcome.is_ok())).or_default() += 1;
            match outcome {
                Err(refusal) => failures.extend(
                    (is_required && way != "folded")
                        .then(|| format!("{label} is refused: {refusal}")),
                ),
                Ok((actual, converted)) => {
                    failures.extend(
                        converted
                            .flaw(&expected, &actual)
                            .map(|flaw| format!("{label} is wrong: {flaw}")),
                    );
                    // Generated code refuses rounded activations.
                    let rounds = |node: &fathomer_model::Node| {
                        matches!(node.layer, fathomer_model::Layer::Quantise(_))
                    };
                    if !actual.is_empty() && !converted.model.nodes.iter().any(rounds) {
                        converted.write_project(&projects.path().join(&label), &inputs);
                        written.push((label, converted, expected.clone()));
                    }
                }
            }
        }
    }
    python("torch", "run_converted.py", &[&projects.path()]);
    for (label, converted, expected) in written {
        failures.extend(
            converted
                .project_flaw(&projects.path().join(&label), &expected)
                .map(|flaw| format!("{label} is wrong in PyTorch: {flaw}")),
        );
    }
    for ((way, is_plain, is_required, has_passed), count) in counts {
        println!(
            "{way}: {count} with plain types {is_plain}, required {is_required}, passed {has_passed}"
        );
    }
    assert!(tests.len() > 1500 && failures.is_empty(), "{}", failures.join("\n"));
    for arguments in
        [&["check", "--extend-select", "ANN,B,E4,E7,F,I,SIM,UP"][..], &["format", "--diff"]]
    {
        succeeds(
            Command::new("ruff")
                .args(arguments)
                .args(["--isolated", "--no-cache", "."])
                .current_dir(&projects),
        );
    }
}

/// The files are mostly structure, so a changed byte is a changed size, axis, type or wire.
#[test]
fn damaged_copies_are_refused_or_run() {
    let folder = tempfile::tempdir().unwrap();
    let tests: Vec<Value> =
        serde_json::from_str(&python("onnxruntime", "nodes.py", &[&folder.path()])).unwrap();
    let rounds = 8 * std::env::var("FATHOMER_TEST_SEEDS").map_or(1, |count| count.parse().unwrap());
    let (mut random, mut ran, mut failures) = (ChaCha8Rng::seed_from_u64(0), 0, Vec::new());
    for name in tests.iter().map(|test| test["name"].as_str().unwrap()) {
        let (place, path) = (folder.path().join(name), folder.path().join("damaged.onnx"));
        let inputs = load(&place.join("inputs.safetensors")).unwrap();
        for round in 0..rounds {
            let mut bytes = fs::read(place.join(["given.onnx", "stored.onnx"][round % 2])).unwrap();
            let at = random.random_range(0..bytes.len());
            bytes[at] =
                [0, 1, 2, 3, 127, 255, bytes[at] ^ 1, random.random()][random.random_range(0..8)];
            fs::write(&path, &bytes).unwrap();
            let run = || {
                let converted = convert(&path, &inputs).ok()?;
                fathomer_rosetta::export(&converted.model, Framework::Torch).ok();
                infer(&converted.model, &converted.weights, &inputs).ok()
            };
            match std::panic::catch_unwind(run) {
                Ok(outputs) => ran += usize::from(outputs.is_some()),
                Err(_) => {
                    failures.push(format!("{name}, round {round}: byte {at} as {}", bytes[at]))
                }
            }
        }
    }
    println!("{ran} of {} ran", tests.len() * rounds);
    assert!(ran > tests.len() && failures.is_empty(), "{failures:#?}");
}
