use fathomer_backends::{BackendStatus, Backends, InstallError};
use fathomer_report::{Align, Table, printable};
use serde_json::json;

use crate::output::{Answer, Failure, note, terminal};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  fathomer backends\n  fathomer backends install torch")]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Install a framework into a private environment in your cache
    #[command(after_help = "Examples:\n  fathomer backends install torch")]
    Install {
        /// The backend, such as torch
        name: String,
    },
}

impl Args {
    pub fn execute(self) -> Result<Answer, Failure> {
        let backends = Backends::discover();
        let statuses = match self.action {
            None => backends.statuses(),
            Some(Action::Install { name }) => match backends.install(&name, &mut note) {
                Ok(status) => vec![status],
                Err(error @ InstallError::Unknown(_)) => return Err(Failure::input(error)),
                Err(error) => return Err(Failure::work(error)),
            },
        };
        Ok(Answer::new(text(&statuses), json!({ "backends": statuses })))
    }
}

fn text(statuses: &[BackendStatus]) -> String {
    let state = |status: &BackendStatus| match (status.ready, &status.location) {
        (true, _) => "ready".to_owned(),
        (false, Some(_)) => "broken".to_owned(),
        (false, None) => "not found".to_owned(),
    };
    let versions = |status: &BackendStatus| {
        let named = status.versions.iter().map(|(name, version)| format!("{name} {version}"));
        named.collect::<Vec<_>>().join(", ")
    };
    let terminal = terminal();
    let mut text = Table::default()
        .column("backend", Align::Left, statuses.iter().map(|status| status.name.clone()))
        .column("state", Align::Left, statuses.iter().map(state))
        .column("devices", Align::Left, statuses.iter().map(|status| status.devices.join(", ")))
        .column("versions", Align::Left, statuses.iter().map(versions))
        .render(&terminal);
    text += "\n";
    for BackendStatus { name, location, problem, .. } in statuses {
        text.extend(location.iter().map(|place| printable(&format!("{name} is {place}")) + "\n"));
        text.extend(problem.iter().map(|why| terminal.paragraph("", &format!("{name}: {why}"))));
    }
    text
}
