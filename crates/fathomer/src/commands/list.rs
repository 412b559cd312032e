use fathomer_report::{Align, Table, units};
use fathomer_zoo::{COMMON_KNOBS, Choices, DEFAULT_SUITE, Knob, Values, WORKLOADS, Workload};
use serde_json::{Value, json};

use crate::output::{Answer, Failure, terminal};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  fathomer list\n  fathomer list --json")]
pub struct Args {}

impl Args {
    pub fn execute(self) -> Result<Answer, Failure> {
        let parameters = WORKLOADS.iter().map(parameter_count).collect::<Result<Vec<_>, _>>()?;
        let workloads: Vec<Value> = WORKLOADS.iter().zip(&parameters).map(describe).collect();
        let json = json!({ "workloads": workloads, "suites": fathomer_zoo::suites() });
        Ok(Answer::new(text(&parameters), json))
    }
}

fn parameter_count(workload: &'static Workload) -> Result<u64, Failure> {
    let recipe = workload.recipe(&Choices::default()).map_err(Failure::work)?;
    let model = recipe.model(recipe.source().usual_facts()).map_err(Failure::work)?;
    Ok(model.parameter_count() as u64)
}

fn describe((workload, parameters): (&Workload, &u64)) -> Value {
    let option = |knob: &Knob| {
        json!({
            "flag": knob.kind.flag(),
            "key": knob.key,
            "default": match knob.values {
                Values::Number { default, .. } => json!(default),
                _ => json!(knob.values.default_text()),
            },
            "meaning": knob.meaning,
        })
    };
    json!({
        "name": workload.name,
        "parameters": parameters,
        "batch": workload.batch,
        "summary": workload.summary,
        "suites": workload.suites,
        "metric": workload.goal.metric.name(),
        "target": workload.goal.target,
        "options": workload.all_knobs().map(option).collect::<Vec<_>>(),
    })
}

fn text(parameters: &[u64]) -> String {
    let all = || WORKLOADS.iter();
    let workloads = Table::default()
        .column("workload", Align::Left, all().map(|workload| workload.name.to_owned()))
        .column("parameters", Align::Right, parameters.iter().copied().map(units::count))
        .column("batch", Align::Right, all().map(|workload| workload.batch.to_string()))
        .column("suites", Align::Left, all().map(|workload| workload.suites.join(", ")))
        .column("model", Align::Left, all().map(|workload| workload.summary.to_owned()))
        .dispensable(&["batch", "model"]);

    let knobs = || {
        let own =
            all().flat_map(|workload| workload.knobs.iter().map(|knob| (workload.name, knob)));
        COMMON_KNOBS.iter().map(|knob| ("any", knob)).chain(own)
    };
    let usage =
        |knob: &Knob| format!("{} {}={}", knob.kind.flag(), knob.key, knob.values.default_text());
    let options = Table::default()
        .column("workload", Align::Left, knobs().map(|(name, _)| name.to_owned()))
        .column("option and default", Align::Left, knobs().map(|(_, knob)| usage(knob)))
        .column("values", Align::Left, knobs().map(|(_, knob)| knob.values.to_string()))
        .column("meaning", Align::Left, knobs().map(|(_, knob)| knob.meaning.to_owned()));

    let terminal = terminal();
    let hint =
        format!("`fathomer run` takes workloads and suites; alone, it runs `{DEFAULT_SUITE}`.");
    [workloads.render(&terminal), options.render(&terminal), terminal.paragraph("", &hint)]
        .join("\n")
}
