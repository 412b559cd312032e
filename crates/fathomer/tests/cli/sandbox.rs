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

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
    }

    /// A folder `stories` in bAbI's form, where a person's first letter tells the room.
    pub fn with_stories() -> Self {
        let story = |(person, room)| {
            format!("1 {person} went to the {room}.\n2 Where is {person}?\t{room}\t1\n")
        };
        let text = [("Ann", "attic"), ("Bo", "barn"), ("Cy", "cellar")].map(story).concat();
        let sandbox = Self::new();
        sandbox.write("stories/qa1_rooms_train.txt", text.repeat(8));
        sandbox.write("stories/qa1_rooms_test.txt", text);
        sandbox
    }

    /// Ten noisy pictures in each of the folders `photos/dark` and `photos/light`.
    pub fn add_photos(&self) {
        for (class, n) in
            ["dark", "light"].into_iter().flat_map(|class| (0..10).map(move |n| (class, n)))
        {
            let pixels = (0..64 * 3)
                .map(|at| (at * (n + 3) % 90) as u8 + if class == "dark" { 0 } else { 160 });
            self.write(
                &format!("photos/{class}/{n}.ppm"),
                b"P6 8 8 255\n".iter().copied().chain(pixels).collect::<Vec<_>>(),
            );
        }
    }

    /// The only record of a command that succeeds.
    #[track_caller]
    pub fn record(&self, arguments: &str) -> Value {
        self.run(&format!("{arguments} --threads 1 --json")).exiting(0).json()["records"][0].take()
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
