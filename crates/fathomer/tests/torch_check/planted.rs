//! Each test exports a workload, edits the file and runs it, as a user would.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use serde_json::Value;

const FIRST_LINE_OF_MODEL: &str = "class Model(nn.Module):";
const CIFAR_HEAD: &str = "self.fc1(x.flatten(1))";

/// The reset gate applies before the product, as in Cho et al.'s paper.
const OTHER_GRU: &str = "
class OtherGru(nn.GRU):
    def forward(self, x):
        h = x.new_zeros(len(x), self.hidden_size)
        (ur, uz, un), (cr, cz, cn) = self.weight_hh_l0.chunk(3), self.bias_hh_l0.chunk(3)
        steps = []
        for step in F.linear(x, self.weight_ih_l0, self.bias_ih_l0).unbind(1):
            xr, xz, xn = step.chunk(3, dim=1)
            r = torch.sigmoid(xr + F.linear(h, ur, cr))
            z = torch.sigmoid(xz + F.linear(h, uz, cz))
            n = torch.tanh(xn + F.linear(r * h, un, cn))
            h = (1 - z) * n + z * h
            steps.append(h)
        return torch.stack(steps, dim=1), h[None]
";

const EPSILON_INSIDE_ROOT: &str = "
class OtherAdam(torch.optim.Adam):
    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            b1, b2 = group['betas']
            for p in group['params']:
                s = self.state[p]
                s['t'] = s.get('t', 0) + 1
                s['m'] = b1 * s.get('m', 0) + (1 - b1) * p.grad
                s['v'] = b2 * s.get('v', 0) + (1 - b2) * p.grad.square()
                m, v = s['m'] / (1 - b1 ** s['t']), s['v'] / (1 - b2 ** s['t'])
                p -= group['lr'] * m / (v + group['eps']).sqrt()
";

fn fathomer(folder: &Path, arguments: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_fathomer"));
    command.args(arguments.split_whitespace()).current_dir(folder).env_remove("FATHOMER_DATA");
    command.env("FATHOMER_PYTHON", crate::python()).env("XDG_CACHE_HOME", folder);
    command.output().unwrap()
}

/// The record of a failed run of the workload's source, after the replacements.
fn run_edited(workload: &str, mode: &str, edits: &[(&str, &str)]) -> Value {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    assert!(fathomer(folder, &format!("export {workload} --to torch --out .")).status.success());
    let mut source = fs::read_to_string(folder.join("model.py")).unwrap();
    for (old, new) in edits {
        assert_eq!(source.matches(old).count(), 1, "`{old}` must be in this once:\n{source}");
        source = source.replace(old, new);
    }
    fs::write(folder.join("edited.py"), source).unwrap();
    let options = format!("--on torch:source=edited.py --mode {mode} --batch 8 --budget 50ms");
    let output = fathomer(folder, &format!("run {workload} {options} --json"));
    assert_eq!(output.status.code(), Some(1), "{}", String::from_utf8_lossy(&output.stderr));
    let record = serde_json::from_slice::<Value>(&output.stdout).unwrap()["records"][0].take();
    assert!(record["step_ms"].is_null(), "it must not be timed");
    record
}

#[track_caller]
fn assert_mismatch(record: &Value, place: &str, phrase: &str) {
    let reason = record["reason"].as_str().unwrap();
    assert_eq!(record["status"], "mismatch", "{reason}\n{}", record["log_tail"]);
    assert_eq!(record["check"]["mismatch"]["place"], place, "{reason}");
    assert!(reason.contains(phrase), "{reason}");
}

fn before_model(definition: &str) -> String {
    format!("{definition}\n\n{FIRST_LINE_OF_MODEL}")
}

#[test]
fn a_gradient_scaled_by_a_quarter_between_two_layers() {
    let scaled = "self.fc1((0.25 * x + (0.75 * x).detach()).flatten(1))";
    let record = run_edited("cifar-cnn", "train", &[(CIFAR_HEAD, scaled)]);
    assert_mismatch(&record, "stages.1.conv2", "is 0.250 times");
}

#[test]
fn one_gradient_two_percent_too_large() {
    let next = "        self.fc1 = ";
    let hook = "        self.stages[0].conv1.weight.register_hook(lambda g: 1.02 * g)\n";
    let record = run_edited("cifar-cnn", "train", &[(next, &format!("{hook}{next}"))]);
    assert_mismatch(&record, "stages.0.conv1", "`stages.0.conv1.weight`");
}

#[test]
fn the_other_gru_variant() {
    let edits = [("nn.GRU(", "OtherGru("), (FIRST_LINE_OF_MODEL, &before_model(OTHER_GRU))];
    for mode in ["train", "infer"] {
        assert_mismatch(&run_edited("imdb-gru", mode, &edits), "gru", "`gru`");
    }
}

#[test]
fn a_gru_that_skips_the_steps_that_it_would_forget() {
    let forgetful = "
class LateGru(nn.GRU):
    def forward(self, x):
        late, h = super().forward(x[:, 50:])
        return F.pad(late, (0, 0, 50, 0)), h
";
    let edits = [("nn.GRU(", "LateGru("), (FIRST_LINE_OF_MODEL, &before_model(forgetful))];
    assert_mismatch(&run_edited("imdb-gru", "infer", &edits), "gru", "the layer `gru` differs");
}

#[test]
fn a_bias_left_out_that_starts_at_zero() {
    let edit = ("return self.fc2(x)", "return F.linear(x, self.fc2.weight)");
    assert_mismatch(&run_edited("cifar-cnn", "infer", &[edit]), "output", "`logits`");
}

#[test]
fn flattening_with_channels_last() {
    let edit = (CIFAR_HEAD, "self.fc1(x.permute(0, 2, 3, 1).flatten(1))");
    assert_mismatch(&run_edited("cifar-cnn", "infer", &[edit]), "fc1", "`fc1`");
}

#[test]
fn dropout_left_on_at_inference() {
    let edit = ("return self.fc2(x)", "return self.fc2(self.dropout.train()(x))");
    let left_on = [("x = self.dropout(F.relu(", "x = (F.relu("), edit];
    assert_mismatch(
        &run_edited("cifar-cnn", "infer", &left_on),
        "dropout",
        "must not do in `infer`",
    );
}

#[test]
fn dropout_left_out_of_training() {
    let edit = ("self.dropout(F.max_pool2d(x, 2))", "F.max_pool2d(x, 2)");
    assert_mismatch(&run_edited("cifar-cnn", "train", &[edit]), "stages.0.dropout", "left out");
}

#[test]
fn dropout_at_another_rate() {
    let edit = ("nn.Dropout(0.25)", "nn.Dropout(0.2)");
    assert_mismatch(&run_edited("cifar-cnn", "train", &[edit]), "stages.0.dropout", "not 75.0%");
}

#[test]
fn noise_drawn_again_from_the_same_seed() {
    let edit = ("noise = torch.", "torch.manual_seed(1)\n        noise = torch.");
    assert_mismatch(&run_edited("autoenc", "infer", &[edit]), "noise", "the same numbers");
}

#[test]
fn adams_epsilon_inside_the_root() {
    let adam = before_model(EPSILON_INSIDE_ROOT);
    let edits = [("torch.optim.Adam(", "OtherAdam("), (FIRST_LINE_OF_MODEL, &adam)];
    assert_mismatch(&run_edited("autoenc", "train", &edits), "optimiser", "`decoder.pixels.");
}

#[test]
fn another_learning_rate() {
    let edit = ("lr=0.01", "lr=0.02");
    assert_mismatch(&run_edited("memnet", "train", &[edit]), "optimiser", "optimiser");
}

#[test]
fn clipping_at_another_norm() {
    assert_mismatch(&run_edited("memnet", "train", &[("40.0", "50.0")]), "optimiser", "optimiser");
}

#[test]
fn a_loss_that_is_not_a_number() {
    let edit = ("return loss, logits", "return loss * torch.nan, logits");
    assert_eq!(run_edited("memnet", "train", &[edit])["status"], "diverged");
}
