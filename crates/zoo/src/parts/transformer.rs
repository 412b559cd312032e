//! What the transformers share: attention by heads, and the renaming of published weights.

use fathomer_model::{BATCH, LENGTH, Seen, Var, shape};
use fathomer_tensor::Tensors;

pub const WIDTH: usize = 768;
pub const DROPOUT: f64 = 0.1;
const HEADS: usize = 12;

/// From queries, keys and values of `[batch, length, WIDTH]` to the same.
pub fn attend<'b>(parts: [Var<'b>; 3], seen: Seen<'b>) -> Var<'b> {
    let [query, key, value] = parts.map(|part| {
        part.reshape(shape![BATCH, LENGTH, HEADS, WIDTH / HEADS]).permute(&[0, 2, 1, 3])
    });
    let heads = query.label("query").attend(
        "attention",
        [key.label("key"), value.label("value")],
        seen,
        DROPOUT,
    );
    heads.permute(&[0, 2, 1, 3]).reshape(shape![BATCH, LENGTH, WIDTH])
}

/// Replaces, in order, runs of whole parts of dotted names. Each run is given with its dots.
pub fn renamed(tensors: Tensors, replacements: &[(&str, &str)]) -> Tensors {
    let rename = |name: String| {
        let replace = |name: String, &(old, new): &(&str, &str)| name.replacen(old, new, 1);
        replacements.iter().fold(format!(".{name}"), replace)[1..].to_owned()
    };
    tensors.into_iter().map(|(name, tensor)| (rename(name), tensor)).collect()
}
