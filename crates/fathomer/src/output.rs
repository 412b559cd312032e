//! Standard output, standard error and the exit status, the same for every command.

use std::env;
use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use fathomer_report::{Terminal, printable, printable_lines};
use serde_json::{Value, json};

const FAILED: u8 = 1;
const WRONG_USAGE: u8 = 2;

/// What a command found, in both forms.
pub struct Answer {
    pub text: String,
    pub json: Value,
    /// A measurement failed or mismatched.
    pub has_failures: bool,
}

impl Answer {
    pub fn new(text: String, json: Value) -> Self {
        Self { text, json, has_failures: false }
    }
}

/// Why a command has no answer.
pub struct Failure {
    message: String,
    status: u8,
}

impl Failure {
    /// The arguments, or the files that they name, are at fault.
    pub fn input(cause: impl Display) -> Self {
        Self { message: cause.to_string(), status: WRONG_USAGE }
    }

    /// The work was begun and could not be finished.
    pub fn work(cause: impl Display) -> Self {
        Self { message: cause.to_string(), status: FAILED }
    }
}

pub fn conclude(outcome: Result<Answer, Failure>, as_json: bool) -> ExitCode {
    let (text, json, status) = match outcome {
        Ok(answer) => (answer.text, answer.json, if answer.has_failures { FAILED } else { 0 }),
        Err(Failure { message, status }) => {
            format!("error: {message}").lines().for_each(note);
            (String::new(), json!({ "error": message }), status)
        }
    };
    print(&if as_json { format!("{json}\n") } else { text }, status)
}

/// Shows help, the version, or what is wrong with the arguments.
pub fn explain_usage(error: &clap::Error) -> ExitCode {
    // Parsing has failed, so the flag can only be looked for.
    let as_json = env::args_os().take_while(|word| word != "--").any(|word| word == "--json");
    let text = error.to_string();
    if error.use_stderr() {
        let _ = writeln!(io::stderr(), "{}", printable_lines(&text));
        let json = json!({ "error": text.trim_start_matches("error: ").trim_end() });
        print(&if as_json { format!("{json}\n") } else { String::new() }, WRONG_USAGE)
    } else if as_json {
        print(&format!("{}\n", json!({ "text": text })), 0)
    } else {
        let _ = error.print();
        ExitCode::SUCCESS
    }
}

fn print(text: &str, status: u8) -> ExitCode {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        // A reader such as `head` closes the pipe once it has all that it wants.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            note(&format!("error: cannot write to standard output: {error}"));
            ExitCode::from(status.max(FAILED))
        }
        _ => ExitCode::from(status),
    }
}

/// A line on standard error. Unlike `eprintln!`, it survives a closed pipe.
pub fn note(line: &str) {
    let _ = writeln!(io::stderr(), "{}", printable(line));
}

/// The shape of standard output.
pub fn terminal() -> Terminal {
    let stdout = console::Term::stdout();
    let stated = env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok());
    let width = stated.or_else(|| Some(stdout.size_checked()?.1.into())).unwrap_or(100_usize);
    let is_refused = env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    Terminal { width: width.max(20), colour: !is_refused && stdout.features().colors_supported() }
}
