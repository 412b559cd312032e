//! The settings that every workload takes: another optimiser, and another learning rate.

use fathomer_model::{Method, Optimiser};

use crate::{Knob, KnobKind, Recipe, Values, cheap_training};

const OPTIMISER: &str = "optimiser";
const RATE: &str = "learning_rate";

pub const COMMON_KNOBS: &[Knob] = &[
    Knob {
        kind: KnobKind::Setting,
        key: OPTIMISER,
        meaning: "replaces the recipe's optimiser",
        values: Values::WordsOrNone(&["sgd", "nesterov", "adam", "rmsprop"]),
    },
    Knob {
        kind: KnobKind::Setting,
        key: RATE,
        meaning: "replaces the recipe's learning rate; its schedule stays",
        values: Values::PositiveOrNone,
    },
    cheap_training::TOP_K,
    cheap_training::PRODUCTS,
];

/// Clipping, weight decay and the ratios between the groups' rates stay the recipe's.
pub(crate) fn change(optimiser: &mut Optimiser, recipe: &Recipe) {
    let own_rate = optimiser.groups[0].learning_rate;
    let sgd_rate = if matches!(optimiser.method, Method::Sgd { .. }) { own_rate } else { 0.01 };
    let other = match (recipe.text(OPTIMISER), optimiser.method) {
        ("sgd", Method::Sgd { nesterov: false, .. })
        | ("nesterov", Method::Sgd { nesterov: true, .. })
        | ("adam", Method::Adam { .. })
        | ("rmsprop", Method::RmsProp { .. }) => None,
        ("sgd", _) => Some(Optimiser::sgd(sgd_rate, 0.9)),
        ("nesterov", _) => Some(Optimiser::nesterov(sgd_rate, 0.9)),
        ("adam", _) => Some(Optimiser::adam(1e-3)),
        ("rmsprop", _) => {
            let method =
                Method::RmsProp { decay: 0.99, epsilon: 1e-8, momentum: 0.0, centred: false };
            Some(Optimiser::new(method, 1e-3))
        }
        _ => None,
    };
    optimiser.method = other.as_ref().map_or(optimiser.method, |other| other.method);
    let usual_rate = other.map(|other| other.groups[0].learning_rate);
    if let Some(rate) = recipe.text(RATE).parse::<f64>().ok().or(usual_rate) {
        for group in &mut optimiser.groups {
            group.learning_rate = rate * (group.learning_rate / own_rate);
        }
    }
}
