//! The models that `--set` makes of a workload.

use fathomer_model::Model;
use fathomer_zoo::{Choices, Values, Workload};

/// The default first; then one for each other word of a setting, and a deeper one.
pub fn of(workload: &'static Workload) -> Vec<Model> {
    let changes = workload.knobs.iter().flat_map(|knob| {
        let values = match knob.values {
            Values::Words(words) => &words[1..],
            Values::Number { .. } if knob.key == "depth" => &["3"],
            _ => &[],
        };
        values.iter().map(|value| Some((knob.key.to_owned(), (*value).to_owned())))
    });
    let model = |change: Option<(String, String)>| {
        let choices = Choices { settings: change.into_iter().collect(), ..Choices::default() };
        let recipe = workload.recipe(&choices).unwrap();
        recipe.model(recipe.source().usual_facts()).unwrap()
    };
    std::iter::once(None).chain(changes).map(model).collect()
}
