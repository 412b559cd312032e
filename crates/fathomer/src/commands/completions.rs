use clap::builder::PossibleValuesParser;
use clap::{Arg, Command};
use clap_complete::Shell;
use fathomer_backends::{Backends, DEVICES, PRECISIONS};
use fathomer_zoo::WORKLOADS;
use serde_json::json;

use crate::output::{Answer, Failure};

const EXAMPLES: &str = "Examples:
  fathomer completions bash > ~/.local/share/bash-completion/completions/fathomer
  fathomer completions zsh > ~/.zfunc/_fathomer
  fathomer completions fish > ~/.config/fish/completions/fathomer.fish";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The shell that will read it
    shell: Shell,
}

impl Args {
    pub fn execute(self, program: &Command) -> Result<Answer, Failure> {
        // The generator would offer the hidden commands too.
        let shown = program.get_subcommands().filter(|command| !command.is_hide_set());
        let mut offered = Command::new("fathomer")
            .version(env!("CARGO_PKG_VERSION"))
            .args(program.get_arguments())
            .subcommands(shown.map(|command| self.with_names(command.clone())));
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut offered, "fathomer", &mut script);
        let script = String::from_utf8_lossy(&script);
        Ok(Answer::new(script.to_string(), json!({ "text": script })))
    }

    /// The usual values of arguments that take others too, which the parser therefore does not list.
    fn with_names(&self, command: Command) -> Command {
        let is_of_loaders = command.get_name() == "loaders";
        command.mut_args(|argument: Arg| {
            let names = match argument.get_id().as_str() {
                // Only Bash goes on to offer files when no name fits, which a model of one's own needs.
                "what" if self.shell == Shell::Bash => {
                    let workloads = WORKLOADS.iter().map(|workload| workload.name);
                    PossibleValuesParser::new(workloads.chain(fathomer_zoo::suites()))
                }
                "on" if is_of_loaders => PossibleValuesParser::new(Backends::loader_names()),
                "on" => {
                    // An outside backend is named by its file, and Bash's script does not quote names.
                    let is_plain =
                        |letter: char| letter.is_alphanumeric() || "-_.".contains(letter);
                    let names = Backends::discover().names().into_iter();
                    PossibleValuesParser::new(names.filter(|name| name.chars().all(is_plain)))
                }
                "device" => PossibleValuesParser::new(DEVICES),
                "precision" => PossibleValuesParser::new(PRECISIONS),
                _ => return argument,
            };
            argument.value_parser(names)
        })
    }
}
