//! The file around the classes: imports, tables, the optimiser, and what it does when it is run.

use fathomer_model::{Group, INFER, Method, Optimiser};

use super::{Library, Program};
use crate::code::*;
use crate::names::plain;
use crate::outline::ROOT;
use crate::{BATCH_FILE, ExportError, WEIGHTS_FILE};

const STEPS: usize = 5;

fn number(name: &str, value: f64) -> Expr {
    keyword(name, text(float(value)))
}

fn strings(names: &[&str]) -> Expr {
    list(names.iter().map(|name| string(name)))
}

impl Program<'_> {
    pub(super) fn script(&self, mut parts: Vec<String>) -> Result<String, ExportError> {
        parts.extend(
            self.training_entry()
                .and(self.model.optimiser.as_ref())
                .map(|optimiser| self.make_optimizer(optimiser).source(0, &self.globals)),
        );
        parts.push(
            self.main().source(0, &self.globals) + "\n\nif __name__ == \"__main__\":\n    main()\n",
        );
        let code = parts.join("\n\n");
        let uses = |name: &str| {
            code.match_indices(name).any(|(at, _)| {
                !code[..at].ends_with(|c: char| c.is_alphanumeric() || "._".contains(c))
            })
        };
        let imports: &[[&str; 2]] = self.own.pick(
            &[
                ["jax.", "import jax"],
                ["jnp.", "import jax.numpy as jnp"],
                ["layers.", "import layers"],
                ["optax.", "import optax"],
                ["", "import training"],
                ["", "from flax import nnx"],
                ["Array", "from jax import Array"],
            ],
            &[
                ["keras.", "import keras"],
                ["", "import layers"],
                ["", "import training"],
                ["ops.", "from keras import ops"],
                ["Tensor", "from layers import Tensor"],
            ],
        );
        let is_needed = |name: &str| {
            name.is_empty() || uses(name) || name == "keras." && !self.own.has_channels_last()
        };
        let (ours, others): (Vec<_>, Vec<_>) = imports
            .iter()
            .filter(|[name, _]| is_needed(name))
            .map(|[_, line]| format!("{line}\n"))
            .partition(|line| line.contains("layers") || line.contains("training"));
        let imports = [others.concat(), ours.concat()]
            .into_iter()
            .filter(|lines| !lines.is_empty())
            .collect::<Vec<_>>()
            .join("\n");
        let framework = self.own.pick("JAX, with Flax and Optax", "Keras");
        Ok(format!(
            "\"\"\"{} in {framework}. Run this file to try it.\"\"\"\n\n{imports}{}\n\n{}\n",
            plain(&self.model.name),
            self.tables()?,
            code.trim_end()
        ))
    }

    fn tables(&self) -> Result<String, ExportError> {
        let table = |comment: &str, name: &str, value: Expr| {
            format!("\n# {comment}\n{}", Statement::assign(text(name), value).source(0))
        };
        let mut tables = if self.own.has_channels_last() {
            String::new()
        } else {
            "\nkeras.config.set_image_data_format(\"channels_first\")\n".to_owned()
        };
        tables += &self.renamed();
        if let (frozen @ [_, ..], Some(_)) = (&self.frozen()[..], self.training_entry()) {
            tables += &table("The weights that are not trained.", "FROZEN", strings(frozen));
        }
        if let copies @ [_, ..] = &self.copies()?[..] {
            let pairs = copies.iter().map(|&[name, from, to]| [string(name), strings(&[from, to])]);
            tables += &table(
                "What a training loop copies now and then: from one block to another.",
                "COPIES",
                dict(pairs),
            );
        }
        Ok(tables)
    }

    fn make_optimizer(&self, optimiser: &Optimiser) -> Function {
        let mut function = Function::new(
            "make_optimizer",
            self.own.pick("optax.GradientTransformation", "keras.Optimizer"),
        );
        let groups = self.groups();
        let value = match self.own {
            Library::Jax => {
                let rules = match &groups[..] {
                    [(only, _)] => optax_rule(optimiser.method, only),
                    _ => {
                        let [rules, members] = ["rules", "members"].map(|name| function.kept(name));
                        let each_rule = groups.iter().map(|(group, _)| {
                            [
                                string(&group.name),
                                call("optax.chain", optax_rule(optimiser.method, group)),
                            ]
                        });
                        function.body.push(Statement::assign(rules.clone(), dict(each_rule)));
                        function.body.push(Statement::assign(
                            members.clone(),
                            dict(
                                groups
                                    .iter()
                                    .map(|(group, names)| [string(&group.name), strings(names)]),
                            ),
                        ));
                        vec![call("optax.partition", [rules, call("training.by_name", [members])])]
                    }
                };
                let mut all = Vec::from_iter(
                    optimiser
                        .clip_norm
                        .map(|limit| call("optax.clip_by_global_norm", [text(float(limit))]))
                        .into_iter()
                        .chain(rules),
                );
                if all.len() == 1 { all.remove(0) } else { call("optax.chain", all) }
            }
            Library::Keras { .. } => {
                let described = groups.iter().map(|(group, names)| {
                    let extras = [
                        optional("weight_decay", text(float(group.weight_decay)), "0.0"),
                        optional("members", strings(names), "[]"),
                    ];
                    call(
                        "training.Group",
                        [number("rate", group.learning_rate)].into_iter().chain(extras),
                    )
                });
                let local = function.kept("groups");
                function.body.push(Statement::assign(local.clone(), list(described)));
                let flag = |name, value| optional(name, text(boolean(value)), "False");
                let (class, settings) = match optimiser.method {
                    Method::Sgd { momentum, nesterov } => (
                        "training.SGD",
                        vec![number("momentum", momentum), flag("nesterov", nesterov)],
                    ),
                    Method::Adam { beta1, beta2, epsilon } => (
                        "training.Adam",
                        vec![
                            number("beta_1", beta1),
                            number("beta_2", beta2),
                            number("epsilon", epsilon),
                        ],
                    ),
                    Method::RmsProp { decay, epsilon, momentum, centred } => (
                        "training.RMSprop",
                        vec![
                            number("rho", decay),
                            number("epsilon", epsilon),
                            number("momentum", momentum),
                            flag("centered", centred),
                        ],
                    ),
                };
                call(
                    class,
                    [local]
                        .into_iter()
                        .chain(settings)
                        .chain(optimiser.clip_norm.map(|limit| number("clip_norm", limit))),
                )
            }
        };
        function.body.push(Statement::give(value));
        function
    }

    fn main(&self) -> Function {
        let mut function = Function::new("main", "None");
        let [model, batch, trainer, step] =
            ["model", "batch", "trainer", "step"].map(|name| function.kept(name));
        let renamed = (!self.renamings().is_empty()).then(|| text("RENAMED"));
        function.body.push(Statement::assign(
            model.clone(),
            call(
                "training.Loaded",
                [text("Model"), string(WEIGHTS_FILE)].into_iter().chain(renamed),
            ),
        ));
        let training = self.training_entry().map(|(index, _)| index);
        let Some(index) =
            training.or(self.model.entries.iter().position(|entry| entry.name == INFER))
        else {
            return function;
        };
        let names = Vec::from_iter(
            self.model.inputs(&self.model.entries[index]).into_iter().map(|(name, _)| name),
        );
        function.body.push(Statement::assign(
            batch.clone(),
            call("training.read_batch", [string(BATCH_FILE), strings(&names)]),
        ));
        if training.is_some() {
            let frozen = (!self.frozen().is_empty()).then(|| text("FROZEN"));
            function.body.push(Statement::assign(
                trainer.clone(),
                call(
                    "training.Trainer",
                    [model, text("make_optimizer()")].into_iter().chain(frozen),
                ),
            ));
            let shown = [
                string("step"),
                step.clone(),
                string("loss"),
                call("float", [trainer.method("step", [batch])]),
            ];
            function.body.push(Statement::each(
                step,
                call("range", [text(STEPS)]),
                vec![Statement::run(call("print", shown))],
            ));
        } else {
            function.body.push(Statement::run(call(
                "print",
                [model.method("predict", [batch, string(self.method_name(ROOT, index))])],
            )));
        }
        function
    }
}

/// Optax's own RMSprop would take its momentum after the rate, and its epsilon under the root.
fn optax_rule(method: Method, group: &Group) -> Vec<Expr> {
    let rate = text(float(group.learning_rate));
    let decay = (group.weight_decay != 0.0)
        .then(|| call("optax.add_decayed_weights", [text(float(group.weight_decay))]));
    let steps = match method {
        Method::Sgd { momentum: 0.0, .. } => vec![call("optax.sgd", [rate])],
        Method::Sgd { momentum, nesterov } => vec![call(
            "optax.sgd",
            [
                rate,
                number("momentum", momentum),
                optional("nesterov", text(boolean(nesterov)), "False"),
            ],
        )],
        Method::Adam { beta1, beta2, epsilon } => {
            let settings = [("b1", beta1, "0.9"), ("b2", beta2, "0.999"), ("eps", epsilon, "1e-8")]
                .map(|(name, value, usual)| optional(name, text(float(value)), usual));
            vec![call("optax.adam", [rate].into_iter().chain(settings))]
        }
        Method::RmsProp { decay, epsilon, momentum, centred } => {
            let scale = call(
                if centred { "optax.scale_by_stddev" } else { "optax.scale_by_rms" },
                [text(float(decay)), text(float(epsilon)), keyword("eps_in_sqrt", text("False"))],
            );
            let trace = (momentum != 0.0).then(|| call("optax.trace", [text(float(momentum))]));
            [scale]
                .into_iter()
                .chain(trace)
                .chain([call("optax.scale_by_learning_rate", [rate])])
                .collect()
        }
    };
    decay.into_iter().chain(steps).collect()
}
