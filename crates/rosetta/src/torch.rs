//! PyTorch. `docs/pytorch.md` describes the file, and the names in it that the worker relies on.

mod attributes;
mod constructor;
mod control;
mod copies;
mod fusions;
mod layers;
mod method;
mod modules;
mod preparation;
mod recurrent;
mod reshapes;
mod script;
mod training;

use std::collections::BTreeSet;

use fathomer_model::{DType, Model, StateId};

use crate::names::{Namespace, camel_case, plain};
use crate::outline::{BlockId, Outline, ROOT};
use crate::python::{Class, Classes, Expr, Instance, KEYWORDS, text};
use crate::{Export, ExportError, File};
use attributes::Attributes;

const REQUIREMENTS: &str = "numpy\nsafetensors\ntorch>=2.4\n";

/// The names that the file uses, and `l`, which linters forbid.
const GLOBALS: &str = "F Model Path RENAMED Tensor enumerate float int l len list load_file main \
                       make_optimizer nn pack_padded_sequence pad_packed_sequence print range reversed \
                       self super torch train_step tuple zip";

/// What all parts of the file are written from.
struct Program<'m> {
    model: &'m Model,
    outline: Outline<'m>,
    attributes: Attributes,
    globals: Namespace,
    /// The parameters that the loss gives a gradient.
    trained: BTreeSet<StateId>,
    /// The blocks, other than the root, that have parameters and train none of them.
    frozen: BTreeSet<BlockId>,
}

pub fn export(model: &Model) -> Result<Export, ExportError> {
    let outline = Outline::of(model)?;
    let attributes = Attributes::of(&outline);
    let globals = Namespace::reserving(GLOBALS.split_whitespace().chain(KEYWORDS));
    let trained = model.entries.iter().flat_map(|entry| model.trained(entry)).collect();
    let mut program =
        Program { model, outline, attributes, globals, trained, frozen: BTreeSet::new() };
    program.frozen = program.frozen_blocks();

    let mut parts = program.classes()?;
    parts.extend(program.training());
    parts.push(program.main());
    let code = parts.join("\n\n");
    let text = format!(
        "\"\"\"{} in PyTorch. Run this file to try it on random inputs.\"\"\"\n\n{}{}\n\n{code}",
        plain(&model.name),
        imports(&code),
        program.renamed(),
    );
    Ok(Export {
        // Not the model's name: a script called `random.py` would hide Python's own module.
        source: File { name: "model.py".to_owned(), text },
        others: vec![File { name: "requirements.txt".to_owned(), text: REQUIREMENTS.to_owned() }],
    })
}

impl Program<'_> {
    /// Works outwards, since a block's code holds the arguments that the blocks inside it take.
    fn classes(&self) -> Result<Vec<String>, ExportError> {
        let blocks = &self.outline.blocks;
        let mut heights = vec![0; blocks.len()];
        for (id, block) in blocks.iter().enumerate().rev() {
            if let Some(parent) = block.parent {
                heights[parent] = heights[parent].max(heights[id] + 1);
            }
        }
        let mut classes = Classes::new(&self.globals);
        let mut instances = vec![None; blocks.len()];
        for height in 0..heights[ROOT] {
            let level: Vec<BlockId> =
                (0..blocks.len()).filter(|&id| heights[id] == height).collect();
            let code = level.iter().map(|&id| self.class(id, &instances));
            let defined = classes.define(code.collect::<Result<_, _>>()?);
            level.into_iter().zip(defined).for_each(|(id, made)| instances[id] = Some(made));
        }
        classes.define_root(Class { name: "Model".to_owned(), ..self.class(ROOT, &instances)? });
        Ok(classes.sources)
    }

    fn class(&self, block: BlockId, instances: &[Option<Instance>]) -> Result<Class, ExportError> {
        let mut functions = vec![self.constructor(block, instances)?];
        for index in 0..self.outline.blocks[block].methods.len() {
            functions.push(self.method(block, index)?);
        }
        Ok(Class {
            name: camel_case(&self.outline.blocks[block].kind),
            base: "nn.Module",
            functions,
            attributes: self.attributes.namespace(block).clone(),
        })
    }
}

fn imports(code: &str) -> String {
    let mut imports = "from pathlib import Path\n\nimport torch\n".to_owned();
    if [" F.", "(F.", "[F.", "-F."].iter().any(|usage| code.contains(usage)) {
        imports += "import torch.nn.functional as F\n";
    }
    imports += "from safetensors.torch import load_file\n";
    imports += if code.contains(" Tensor") {
        "from torch import Tensor, nn\n"
    } else {
        "from torch import nn\n"
    };
    let packing = ["pack_padded_sequence", "pad_packed_sequence"];
    let used =
        Vec::from_iter(packing.into_iter().filter(|name| code.contains(&format!(" {name}("))));
    if !used.is_empty() {
        imports += &format!("from torch.nn.utils.rnn import {}\n", used.join(", "));
    }
    imports
}

fn dtype(dtype: DType) -> Expr {
    text(match dtype {
        DType::F32 => "torch.float32",
        DType::I64 => "torch.int64",
        DType::Bool => "torch.bool",
    })
}
