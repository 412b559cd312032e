//! What the file does when it is run.

use fathomer_model::{DType, INFER, Value};

use super::Program;
use crate::code::*;
use crate::outline::ROOT;
use crate::{WEIGHTS_FILE, inputs};

const STEPS: usize = 5;

impl Program<'_> {
    pub(super) fn main(&self) -> String {
        let mut function = Function::new("main", "None");
        let [device, model, weights] =
            ["device", "model", "weights"].map(|name| function.kept(name));
        let on_gpu = choice(string("cuda"), text("torch.cuda.is_available()"), string("cpu"));
        let beside = text("Path(__file__)").method("with_name", [string(WEIGHTS_FILE)]);
        let load = self.load(&mut function, &model, &weights);
        function.body = vec![
            Statement::assign(device.clone(), on_gpu),
            Statement::assign(model.clone(), text("Model()").method("to", [device.clone()])),
            Statement::assign(weights.clone(), beside),
            Statement::when(weights.method("exists", []), load),
        ];

        let inference = self.model.entries.iter().position(|entry| entry.name == INFER);
        let training = self.training_entry().map(|(index, _)| index);
        let methods = &self.outline.blocks[ROOT].methods;
        let mut batch = Vec::new();
        for &input in training.or(inference).iter().flat_map(|&index| &methods[index].parameters) {
            let local = function.kept(self.outline.name_of(input).unwrap_or_default());
            function.body.push(Statement::assign(local.clone(), self.random(input, &device)));
            batch.push(local);
        }
        if training.is_some() {
            let [optimizer, step, loss] =
                ["optimizer", "step", "loss"].map(|name| function.kept(name));
            let made = call("make_optimizer", [model.clone()]);
            function.body.push(Statement::assign(optimizer.clone(), made));
            let stepped = call("train_step", [model, optimizer].into_iter().chain(batch));
            let shown =
                [string("step"), step.clone(), string("loss"), loss.clone().method("item", [])];
            let body = vec![Statement::assign(loss, stepped), Statement::run(call("print", shown))];
            function.body.push(Statement::each(step, call("range", [text(STEPS)]), body));
        } else if inference.is_some() {
            function.body.push(Statement::run(model.clone().method("eval", [])));
            function.body.push(Statement::run(call("print", [model.call(batch)])));
        }
        function.source(0, &self.globals) + "\n\nif __name__ == \"__main__\":\n    main()\n"
    }

    fn load(&self, function: &mut Function, model: &Expr, weights: &Expr) -> Vec<Statement> {
        let load = |state| Statement::run(model.clone().method("load_state_dict", [state]));
        let file = call("load_file", [weights.clone()]);
        if self.renamings().is_empty() {
            return vec![load(file)];
        }
        let [state, name, tensor] = ["state", "name", "tensor"].map(|name| function.kept(name));
        let path = call("RENAMED.get", [name.clone(), name.clone()]);
        let put = Statement::run(state.clone().method("setdefault", [path, tensor.clone()]));
        vec![
            Statement::assign(state.clone(), dict([])),
            Statement::each(tuple([name, tensor]), file.method("items", []), vec![put]),
            load(state),
        ]
    }

    fn random(&self, input: Value, device: &Expr) -> Expr {
        let ty = self.model.type_of(input);
        let shape = tuple(ty.shape.iter().map(inputs::size).map(text));
        let device = keyword("device", device.clone());
        match ty.dtype {
            DType::F32 => call("torch.rand", [shape, device]),
            DType::Bool => call("torch.rand", [shape, device]).infix("<", text(0.5)),
            DType::I64 => {
                let range = inputs::integers(self.model, input.node);
                match range.len() {
                    1 => call("torch.full", [shape, text(range.start), device]),
                    _ => call("torch.randint", [text(range.start), text(range.end), shape, device]),
                }
            }
        }
    }
}
