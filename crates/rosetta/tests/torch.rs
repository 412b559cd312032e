//! What the PyTorch source looks like. That it computes the right thing is tested with PyTorch, by
//! the `fathomer` crate's `torch_layers`.

mod awkward;
mod variants;

use std::fs;
use std::path::Path;

use fathomer_model::{BATCH, Builder, DType, INFER, Model, shape};
use fathomer_rosetta::{ExportError, Framework, export};
use fathomer_zoo::{WORKLOADS, select, specimens};

fn source(model: &Model) -> String {
    export(model, Framework::Torch).unwrap().sources.remove(0).text
}

/// Between them, they have each way of writing something.
const SNAPSHOTS: [&str; 10] = [
    "autoenc",
    "cifar-cnn",
    "deepq",
    "densenet121",
    "gpt2",
    "imdb-gru",
    "memnet",
    "resnet50",
    "seq2seq",
    "speech",
];

/// `UPDATE_SNAPSHOTS=1` rewrites them. Read the difference before committing it.
#[test]
fn exports_match_their_snapshots() {
    let workloads = SNAPSHOTS.map(|name| variants::of(select(&[name]).unwrap()[0]).remove(0));
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/snapshots");
    for model in workloads.into_iter().chain([awkward::nested()]) {
        let path = folder.join(model.name.replace('-', "_") + ".py");
        if std::env::var_os("UPDATE_SNAPSHOTS").is_some() {
            fs::write(&path, source(&model)).unwrap();
        }
        assert_eq!(source(&model), fs::read_to_string(&path).unwrap(), "{}", path.display());
    }
}

#[test]
fn ordinary_names_are_kept_and_lines_fit() {
    let specimens = specimens::all().unwrap().into_iter().map(|specimen| specimen.model);
    for model in specimens.chain(WORKLOADS.iter().flat_map(variants::of)) {
        let text = source(&model);
        assert!(!text.contains("RENAMED") && !text.to_lowercase().contains("fathomer"), "{text}");
        assert!(text.lines().all(|line| line.len() <= 88), "{text}");
    }
}

#[test]
fn every_workload_is_a_short_file_that_says_nothing_twice() {
    for model in WORKLOADS.iter().flat_map(variants::of) {
        let text = source(&model);
        assert!(text.lines().count() < 250 && !text.contains("forward2"), "{text}");
    }
}

#[test]
fn sizes_that_grow_evenly_are_a_range() {
    let b = Builder::new("growing");
    let mut x = b.input("x", DType::F32, shape![BATCH, 4]);
    for (index, scale) in [0.25, 0.5, 0.75, 1.0, 1.5, 1.5, 1.5].into_iter().enumerate() {
        x = b.block(&format!("layers.{index}"), "Layer", || x.linear("fc", 4) * scale);
    }
    b.entry(INFER, &[("y", x)]);
    let text = source(&b.finish().unwrap());
    assert!(text.contains("*[Layer(value=n / 4) for n in range(1, 5, 1)],"), "{text}");
    assert!(text.contains("*[Layer(value=1.5) for _ in range(3)],"), "{text}");
}

#[test]
fn names_never_become_code() {
    for model in awkward::all() {
        let text = source(&model);
        assert!(text.is_ascii());
        assert_eq!(text.lines().next().unwrap().matches('"').count(), 6);
        for line in text.lines().skip(1).filter(|line| !line.contains("\"\"\"")) {
            let mut outside_strings = line.split('"').step_by(2);
            assert!(outside_strings.all(|code| !code.contains("raise ")), "{line}");
        }
    }
}

#[test]
fn relu_overwrites_only_what_nothing_else_needs() {
    let b = Builder::new("relus");
    let x = b.input("x", DType::F32, shape![BATCH, 4]);
    let (shared, shown) = (x.linear("shared", 4), x.linear("shown", 4));
    let unsafe_ones = x.relu() + shared.relu() + shared + shown.relu() + x.tanh().relu();
    b.entry(INFER, &[("y", unsafe_ones.linear("safe", 4).relu()), ("shown", shown)]);
    let text = source(&b.finish().unwrap());
    assert_eq!(text.matches("inplace=True").count(), 1, "{text}");
    assert!(text.contains("return F.relu(self.safe("), "{text}");
}

#[test]
fn a_deep_model_is_one_class_and_one_loop() {
    let b = Builder::new("deep");
    let mut x = b.input("x", DType::F32, shape![BATCH, 4]);
    for index in 0..1000 {
        x = b.block(&format!("layers.{index}"), "Layer", || x + x.linear("fc", 4).tanh());
    }
    b.entry(INFER, &[("y", x)]);
    let text = source(&b.finish().unwrap());
    assert!(text.contains("nn.ModuleList([Layer() for _ in range(1000)])"), "{text}");
    assert!(text.contains("for layer in self.layers:") && text.lines().count() < 60, "{text}");
}

#[test]
fn what_cannot_be_written_is_refused_by_place() {
    let b = Builder::new("sizeless");
    b.entry(INFER, &[("y", b.block("counter", "Counter", || b.range(BATCH, DType::F32)))]);
    let error = export(&b.finish().unwrap(), Framework::Torch).unwrap_err();
    let expected = "cannot export `counter`: no tensor at hand has an axis of size `batch`";
    assert_eq!(error.to_string(), expected);
    assert_eq!("tla".parse::<Framework>(), Err(ExportError::UnknownFramework("tla".to_owned())));
}
