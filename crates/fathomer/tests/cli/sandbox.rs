//! An empty folder and environment, so that nothing installed on this machine takes part.

use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

pub struct Sandbox(TempDir);

pub struct Outcome {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Sandbox {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// `arguments` are split at spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_fathomer"));
        command.args(arguments.split_whitespace()).current_dir(self.0.path());
        command.env_clear().env("HOME", self.0.path()).env("PATH", self.path("bin"));
        command
    }

    pub fn run(&self, arguments: &str) -> Outcome {
        Outcome::of(&mut self.command(arguments))
    }
}

impl Outcome {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        Self {
            status: output.status.code().expect("no signal ends it"),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }

    #[track_caller]
    pub fn exiting(self, status: i32) -> Self {
        assert_eq!(self.status, status, "{:.2000}\n{}", self.stdout, self.stderr);
        self
    }

    /// All of standard output, which must be one object.
    #[track_caller]
    pub fn json(&self) -> Value {
        Value::Object(serde_json::from_str(&self.stdout).unwrap())
    }
}
