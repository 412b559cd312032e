//! The crate around the structs: its imports, its recipe, its `main`, and the harness that a worker calls it through.

use fathomer_model::{DType, Entry, INFER, Method, Optimiser};

use super::{Library, Program, quoted};
use crate::code::float;
use crate::names::plain;
use crate::outline::ROOT;
use crate::{BATCH_FILE, Export, ExportError, File, Variant, WEIGHTS_FILE};

const MODULES: &str = "pub mod arrays;\npub mod layers;\npub mod model;\npub mod random;\npub mod recipe;\npub mod training;\npub mod window;\n";
const WORKAROUNDS: &str = "const WORKAROUNDS: bool = ";

macro_rules! of_each {
    ($library:expr, $name:literal) => {
        $library.pick(
            include_str!(concat!("../../support/burn/", $name)),
            include_str!(concat!("../../support/candle/", $name)),
        )
    };
}

fn strings(names: &[&str]) -> String {
    format!("[{}]", Vec::from_iter(names.iter().map(|name| quoted(name).flat())).join(", "))
}

impl Program<'_> {
    pub(super) fn project(
        &self,
        structs: &[String],
        variant: Variant,
    ) -> Result<Export, ExportError> {
        let library = self.own;
        let optimiser = self.training_entry().and(self.model.optimiser.as_ref());
        let mut code = format!(
            "/// The weights that are not trained.\npub const FROZEN: &[&str] = &{};\n\n",
            strings(&self.frozen())
        );
        let copies = Vec::from_iter(self.copies()?.iter().map(|copy| strings(copy))).join(", ");
        if !copies.is_empty() {
            code += &format!(
                "/// What a training loop copies now and then: a name, from which block, and to which.\npub const COPIES: &[[&str; 3]] = &[{copies}];\n\n"
            );
        }
        code += &Vec::from_iter(
            structs.iter().cloned().chain(optimiser.map(|optimiser| self.recipe(optimiser))),
        )
        .join("\n");
        let text = format!(
            "//! {} in {}.\n\n{}\n{code}",
            plain(&self.model.name),
            library.pick("Burn", "Candle"),
            imports(library, &code)
        );
        let main = self.main();
        let others = [
            ("src/main.rs", &*main),
            ("src/lib.rs", MODULES),
            ("Cargo.toml", of_each!(library, "manifest.toml")),
            (".cargo/config.toml", include_str!("../../support/rust/config.toml")),
            ("rustfmt.toml", include_str!("../../support/rust/rustfmt.toml")),
        ];
        let mut export = Export::new(File::new("src/model.rs", text), others);
        let layers = of_each!(library, "layers.rs").replace(
            &format!("{WORKAROUNDS}true"),
            &format!("{WORKAROUNDS}{}", !variant.without_workarounds),
        );
        export.sources.extend([
            File::new("src/layers.rs", layers),
            File::new("src/random.rs", of_each!(library, "random.rs")),
            File::new("src/training.rs", of_each!(library, "training.rs")),
            File::new("src/arrays.rs", include_str!("../../support/rust/arrays.rs")),
            File::new("src/recipe.rs", include_str!("../../support/rust/recipe.rs")),
            File::new("src/window.rs", include_str!("../../support/rust/window.rs")),
        ]);
        Ok(Export {
            harness: Some(File::new(
                "src/harness.rs",
                self.harness(optimiser.is_some(), !copies.is_empty()),
            )),
            ..export
        })
    }

    fn recipe(&self, optimiser: &Optimiser) -> String {
        let method = match optimiser.method {
            Method::Sgd { momentum, nesterov } => {
                format!("Sgd {{ momentum: {}, nesterov: {nesterov} }}", float(momentum))
            }
            Method::Adam { beta1, beta2, epsilon } => format!(
                "Adam {{ beta1: {}, beta2: {}, epsilon: {} }}",
                float(beta1),
                float(beta2),
                float(epsilon)
            ),
            Method::RmsProp { decay, epsilon, momentum, centred } => {
                format!(
                    "RmsProp {{ decay: {}, epsilon: {}, momentum: {}, centred: {centred} }}",
                    float(decay),
                    float(epsilon),
                    float(momentum)
                )
            }
        };
        let groups = self.groups().into_iter().map(|(group, members)| {
            format!(
                "Group {{ rate: {}, weight_decay: {}, members: &{} }}",
                float(group.learning_rate),
                float(group.weight_decay),
                strings(&members)
            )
        });
        let (limit, groups) = (
            optimiser
                .clip_norm
                .map_or("None".to_owned(), |limit| format!("Some({})", float(limit))),
            Vec::from_iter(groups).join(", "),
        );
        format!(
            "pub const RECIPE: Recipe = Recipe {{\n    method: Method::{method},\n    clip_norm: {limit},\n    groups: &[{groups}],\n}};\n"
        )
    }

    /// The call of an entry point, on the tensors of `batch`.
    pub(super) fn entry_call(&self, index: usize, entry: &Entry) -> String {
        let inputs = self.model.inputs(entry).into_iter().map(|(name, ty)| {
            format!("batch.{}({})?", self.accessor(ty.dtype), quoted(name).flat())
        });
        let arguments = Vec::from_iter(
            inputs.chain(self.takes_mode(ROOT, index).then(|| entry.trains().to_string())),
        );
        format!(
            "model.{}({}){}",
            self.attributes.method(ROOT, index),
            arguments.join(", "),
            self.own.pick("", "?")
        )
    }

    fn accessor(&self, dtype: DType) -> &'static str {
        match (self.own, dtype) {
            (Library::Candle, _) => "get",
            (_, DType::F32) => "float",
            (_, DType::I64) => "int",
            (_, DType::Bool) => "bool",
        }
    }

    fn main(&self) -> String {
        let training = self.training_entry();
        let chosen = training.or(self
            .model
            .entries
            .iter()
            .enumerate()
            .find(|(_, entry)| entry.name == INFER));
        let called = chosen
            .map(|(index, entry)| self.entry_call(index, entry))
            .unwrap_or("&model".to_owned());
        let (imports, mutable, work) = match training {
            Some((_, entry)) => {
                let loss = if entry.outputs.is_empty() { "loss" } else { "(loss, ..)" };
                let step = self.own.pick(
                    "model = optimizer.step(model, loss.backward());",
                    "optimizer.step(&loss.backward()?)?;",
                );
                let value = self.own.pick("loss.into_scalar::<f32>()", "loss.to_scalar::<f32>()?");
                let work = format!(
                    "let mut optimizer = Optimizer::new(RECIPE, &weights);\n    for step in 0..5 {{\n        let {loss} = {called};\n        {step}\n        println!(\"step {{step}} loss {{}}\", {value});\n    }}"
                );
                (
                    "{FROZEN, Model, RECIPE};\nuse exported::training::{self, Optimizer, Result, Tensors, Weights}",
                    self.own.pick("mut ", ""),
                    work,
                )
            }
            None => (
                "{FROZEN, Model};\nuse exported::training::{self, Result, Tensors, Weights}",
                "",
                format!("println!(\"{{:?}}\", {called});"),
            ),
        };
        let trains = training.is_some();
        format!(
            "//! Tries the model: `cargo run --release`.\n\nuse exported::model::{imports};\n\nfn main() -> Result<()> {{\n    \
             let device = training::device(cfg!(feature = \"cuda\"), {trains})?;\n    \
             let weights = Weights::read(\"{WEIGHTS_FILE}\", &device, {trains}, FROZEN)?;\n    \
             let batch = Tensors::read(\"{BATCH_FILE}\", &device)?;\n    let {mutable}model = Model::new(&weights)?;\n    {work}\n    Ok(())\n}}\n"
        )
    }

    fn harness(&self, trains: bool, copies: bool) -> String {
        let mut arms = String::new();
        for (index, entry) in self
            .model
            .entries
            .iter()
            .enumerate()
            .filter(|&(index, _)| !self.results(ROOT, index).is_empty())
        {
            let names = Vec::from_iter(
                entry
                    .loss
                    .map(|_| "loss".to_owned())
                    .into_iter()
                    .chain(entry.outputs.iter().map(|(name, _)| format!("output/{name}"))),
            );
            let results =
                Vec::from_iter((0..names.len()).map(|at| format!("result{at}"))).join(", ");
            let pattern = if names.len() > 1 { format!("({results})") } else { results };
            arms += &format!(
                "            {} => {{\n                let {pattern} = {};\n",
                quoted(&entry.name).flat(),
                self.entry_call(index, entry)
            );
            for (at, (name, &value)) in names.iter().zip(self.results(ROOT, index)).enumerate() {
                let ty = self.model.type_of(value);
                let axes = self.own.pick(format!(", {}", ty.rank()), String::new());
                arms += &format!(
                    "                results.put_{}({}, result{at}{axes});\n",
                    self.accessor(ty.dtype).replace("get", "any"),
                    quoted(name).flat()
                );
            }
            arms += "            }\n";
        }
        format!(
            "use super::model::{{self, Model}};\nuse crate::recipe::Recipe;\nuse crate::training::{{Result, Tensors, Weights}};\n\n\
             impl crate::session::Exported for Model {{\n    const FROZEN: &[&str] = model::FROZEN;\n    const COPIES: &[[&str; 3]] = {};\n    const RECIPE: Option<Recipe> = {};\n\n    \
             fn load(weights: &Weights) -> Result<Self> {{\n        Self::new(weights)\n    }}\n\n    \
             fn run_entry(model: &Self, entry: &str, batch: &Tensors) -> Result<Tensors> {{\n        let mut results = Tensors::default();\n        match entry {{\n{arms}            \
             _ => return Err(format!(\"it has no entry point `{{entry}}`\").into()),\n        }}\n        Ok(results)\n    }}\n}}\n",
            if copies { "model::COPIES" } else { "&[]" },
            if trains { "Some(model::RECIPE)" } else { "None" },
        )
    }
}

fn imports(library: Library, code: &str) -> String {
    let is_boundary = |c: char| !c.is_alphanumeric() && !"_:".contains(c);
    let uses = |name: &&str| {
        code.match_indices(*name).any(|(at, _)| {
            code[..at].ends_with(is_boundary)
                && code[at + name.len()..].starts_with(|c: char| is_boundary(c) || c == ':')
        })
    };
    let line = |&(from, names): &(&str, &[&str])| match &Vec::from_iter(
        names.iter().copied().filter(uses),
    )[..]
    {
        [] => String::new(),
        [only] => format!("use {from}::{only};\n"),
        used => format!("use {from}::{{{}}};\n", used.join(", ")),
    };
    let theirs: &[(&str, &[&str])] = library.pick(
        &[
            ("burn::module", &["Module", "Param"]),
            ("burn::tensor", &["Bool", "Device", "Int", "Tensor", "activation"]),
        ],
        &[("candle_core", &["DType", "Device", "Tensor"])],
    );
    let ours: [(&str, &[&str]); 3] = [
        ("crate::recipe", &["Group", "Method", "Recipe"]),
        ("crate::training", &["Result", "Weights"]),
        ("crate::window", &["Window"]),
    ];
    let modules = ["layers", "random"]
        .into_iter()
        .filter(|name| code.contains(&format!("{name}::")))
        .map(|name| format!("use crate::{name};\n"));
    format!(
        "{}\n{}{}",
        String::from_iter(theirs.iter().map(line)),
        String::from_iter(modules),
        String::from_iter(ours.iter().map(line))
    )
}
