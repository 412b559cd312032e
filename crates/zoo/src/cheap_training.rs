//! The settings with which any workload trains its dense layers more cheaply.

use fathomer_compress::CheapTraining;

use crate::{Knob, KnobKind, Recipe, Values};

pub(crate) const TOP_K: Knob = Knob {
    kind: KnobKind::Setting,
    key: "top_k",
    meaning: "how much of each sample's gradient a dense layer passes back",
    values: Values::CountOrAll,
};

pub(crate) const PRODUCTS: Knob = Knob {
    kind: KnobKind::Setting,
    key: "products",
    meaning: "the arithmetic of the dense layers",
    values: Values::WordsOrNone(&["f32", "int8"]),
};

pub(crate) fn of(recipe: &Recipe) -> CheapTraining {
    CheapTraining {
        top_k: recipe.text(TOP_K.key).parse().ok(),
        is_in_integers: recipe.text(PRODUCTS.key) == "int8",
    }
}
