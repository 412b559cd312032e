//! A compressed model as an ONNX file: the user's own with other weights, or else an export.

use fathomer_compress::{Coding, Compressed, Grid};
use fathomer_model::INFER;
use fathomer_onnx::{Initializer, OnnxFile, Repacking, Storage, Stored, Variant};

use super::original::Original;

pub(super) const FIXED_SIZES: &str = "its ONNX file is written anew, with the batch and the other sizes fixed at those that were measured: \
    channels were removed, a batch normalisation was merged, or a weight is not one of the file's initializers. \
    So some of its change in speed may come from that, and not from compression";

/// The error completes "there is no ONNX file, as …".
pub(super) fn compressed(original: &Original, model: &Compressed) -> Result<Vec<u8>, String> {
    let Some((file, (places, newer))) =
        original.file.as_ref().and_then(|file| Some((&file.onnx, file.in_place.as_ref()?)))
    else {
        return exported(model);
    };
    let is_changed = |name: &&String| {
        model.codings.contains_key(*name) || model.weights[*name] != original.start.weights[*name]
    };
    let changes = places
        .iter()
        .filter(|it| is_changed(&it.0))
        .map(|(name, place)| repacking(model, name, place.clone()));
    if model.roundings.is_empty() { file } else { newer }.repacked(&Vec::from_iter(changes))
}

pub(super) fn exported(model: &Compressed) -> Result<Vec<u8>, String> {
    if !Storage::fits_inside(&model.weights) {
        return Err("its weights pass 2 GiB in floats".to_owned());
    }
    let entry = model.model.entry(INFER).map_err(|error| error.to_string())?;
    let plain =
        fathomer_onnx::export(&model.model, entry, &model.weights, Storage::Inside, Variant::Plain);
    let own = |name: &String| {
        repacking(model, name, Initializer { name: name.clone(), is_transposed: false })
    };
    OnnxFile::of_bytes(plain.map_err(|error| error.to_string())?)?
        .repacked(&Vec::from_iter(model.weights.keys().map(own)))
}

fn repacking(model: &Compressed, name: &str, initializer: Initializer) -> Repacking {
    let values = model.weights[name].as_f32().unwrap_or_default();
    let stored = match model.codings.get(name) {
        None => Stored::Floats(values.to_vec()),
        Some(Coding::Half) => {
            Stored::Halves(values.iter().map(|&value| Coding::half_bits(value)).collect())
        }
        Some(coding @ Coding::Uniform { steps, .. }) => Stored::Steps(
            coding.levels_of(values).into_iter().map(|it| it as i8).collect(),
            steps.clone(),
        ),
        Some(coding @ Coding::Clustered { levels, .. }) => {
            // A pruned weight needs a level too, and with the first its zeros can be left out.
            let spare = usize::from(values.contains(&0.0));
            let code = |(code, &value): (i16, &f32)| {
                if value == 0.0 { Ok(0) } else { u8::try_from(code as usize + spare) }
            };
            match coding.levels_of(values).into_iter().zip(values).map(code).collect() {
                Ok(codes) => Stored::Codes(codes, [&[0.0][..spare], levels].concat()),
                Err(_) => Stored::Floats(values.to_vec()),
            }
        }
    };
    let grid = |Grid { step, low, high }: Grid| (step, [low, high]);
    let grids = model.roundings.get(name).map(|it| [Some(grid(it.input)), it.output.map(grid)]);
    Repacking { initializer, stored, grids: grids.unwrap_or_default() }
}
