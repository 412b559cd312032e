//! A compressed model as a safetensors file. `docs/compression.md` describes the format.

mod packing;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use fathomer_model::{Levels, Model};
use fathomer_tensor::{Metadata, Tensor, Tensors};
use half::f16;
use safetensors::tensor::{Dtype, SafeTensors, TensorView};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::prune::floats;
use crate::{Coding, Compressed, Rounding};

/// Of its description, among the file's metadata.
pub const KEY: &str = "fathomer_compression";
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct About {
    format: u32,
    /// Tells the run that made it.
    identity: String,
    /// The weights that are stored in parts.
    packed: BTreeMap<String, Packed>,
    folded: BTreeSet<String>,
    roundings: BTreeMap<String, Rounding>,
    /// What the caller knows of its training data.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    trained_on: Value,
}

#[derive(Serialize, Deserialize)]
struct Packed {
    shape: Vec<usize>,
    /// Of a code.
    bits: Option<u32>,
}

/// The end of its name, its type and its bytes.
type Part = (&'static str, Dtype, Vec<u8>);

impl About {
    fn parse(text: &str) -> Result<Self, String> {
        let format = serde_json::from_str::<Value>(text).ok().and_then(|it| it["format"].as_u64());
        match format.filter(|&format| format > FORMAT.into()) {
            Some(format) => {
                Err(format!("it is compressed in format {format}; upgrade Fathomer to read it"))
            }
            None => serde_json::from_str(text)
                .map_err(|error| damaged(format!("its description: {error}"))),
        }
    }
}

fn damaged(what: String) -> String {
    format!("it is damaged ({what:.300}); compress the original again")
}

/// What was given when the file with this metadata was written.
pub fn identity(metadata: &Metadata) -> Option<String> {
    About::parse(metadata.get(KEY)?).ok().map(|about| about.identity)
}

pub fn trained_on(metadata: &Metadata) -> Option<Value> {
    About::parse(metadata.get(KEY)?).ok().map(|about| about.trained_on)
}

impl Coding {
    fn bits(&self) -> Option<u32> {
        match self {
            Self::Half => None,
            Self::Uniform { bits, .. } | Self::Clustered { bits, .. } => Some(*bits),
        }
    }
}

/// The smallest way to store a weight. A lone part without a name is the plain tensor.
fn parts(values: &[f32], coding: Option<&Coding>) -> Vec<Part> {
    let width = coding.map_or(32, |coding| coding.bits().unwrap_or(16)) as usize;
    let used = Vec::from_iter(values.iter().map(|&value| value != 0.0));
    let zeros = used.iter().filter(|&&is_used| !is_used).count();
    let places = (zeros > 0).then(|| {
        [
            ("/bitmap", packing::bits(used.iter().map(|&it| it.into()), 1)),
            ("/gaps", packing::gaps(&used)),
        ]
    });
    // No cluster need be zero, so its zeros are always left out.
    let must = matches!(coding, Some(Coding::Clustered { .. }));
    let places = places
        .into_iter()
        .flatten()
        .min_by_key(|it| it.1.len())
        .filter(|it| must || 8 * it.1.len() + 2000 < zeros * width);
    let is_stored = |at: &usize| places.is_none() || used[*at];
    let stored = || (0..values.len()).filter(is_stored);
    let name = if places.is_some() { "/values" } else { "" };
    let codes = |coding: &Coding, offset: i32| {
        let levels = coding.levels_of(values);
        (
            "/codes",
            Dtype::U8,
            packing::bits(stored().map(|at| (i32::from(levels[at]) + offset) as u8), width),
        )
    };
    let table = |name, values: &[f32]| (name, Dtype::F32, bytemuck::cast_slice(values).to_vec());
    let mut parts = match coding {
        None => vec![table(name, &Vec::from_iter(stored().map(|at| values[at])))],
        Some(Coding::Half) => vec![(
            name,
            Dtype::F16,
            stored().flat_map(|at| f16::from_f32(values[at]).to_le_bytes()).collect(),
        )],
        Some(coding @ Coding::Uniform { bits, steps }) => {
            vec![codes(coding, Levels::symmetric(*bits).high), table("/steps", steps)]
        }
        Some(coding @ Coding::Clustered { levels, .. }) => {
            vec![codes(coding, 0), table("/levels", levels)]
        }
    };
    parts.extend(places.map(|(name, bytes)| (name, Dtype::U8, bytes)));
    parts
}

impl Compressed {
    /// What one weight takes in the file.
    pub fn bytes_of(&self, weight: &str) -> usize {
        parts(floats(&self.weights[weight]), self.codings.get(weight))
            .iter()
            .map(|part| part.2.len())
            .sum()
    }

    pub fn to_bytes(&self, identity: &str, trained_on: Value) -> Vec<u8> {
        let (mut all, mut packed) = (Vec::new(), BTreeMap::new());
        for (name, weight) in &self.weights {
            let coding = self.codings.get(name);
            for (end, dtype, bytes) in parts(floats(weight), coding) {
                let shape = if end.is_empty() {
                    weight.shape().to_vec()
                } else {
                    vec![8 * bytes.len() / dtype.bitsize()]
                };
                if !end.is_empty() {
                    packed.insert(
                        name.clone(),
                        Packed {
                            shape: weight.shape().to_vec(),
                            bits: coding.and_then(Coding::bits),
                        },
                    );
                }
                all.push((format!("{name}{end}"), dtype, shape, bytes));
            }
        }
        let (folded, roundings) = (self.folded.clone(), self.roundings.clone());
        let about = About {
            format: FORMAT,
            identity: identity.to_owned(),
            packed,
            folded,
            roundings,
            trained_on,
        };
        let about = serde_json::to_string(&about).expect("its maps have string keys");
        let metadata = HashMap::from([(KEY.to_owned(), about)]);
        let views = all.iter().map(|(name, dtype, shape, bytes)| {
            (name, TensorView::new(*dtype, shape.clone(), bytes).expect("the bytes fill the shape"))
        });
        safetensors::serialize(views, Some(metadata)).expect("sound tensors can be written")
    }

    /// `original` is the model before any compression. The error gives a cause and a remedy.
    pub fn from_bytes(bytes: &[u8], original: &Model) -> Result<Self, String> {
        let (_, header) =
            SafeTensors::read_metadata(bytes).map_err(|error| damaged(error.to_string()))?;
        let text = header.metadata().as_ref().and_then(|all| all.get(KEY));
        let about = About::parse(text.ok_or_else(|| damaged("it has no description".to_owned()))?)?;
        let file = SafeTensors::deserialize(bytes).map_err(|error| damaged(error.to_string()))?;
        let shape_of = |name: &str| {
            about
                .packed
                .get(name)
                .map(|it| it.shape.clone())
                .or_else(|| Some(file.tensor(name).ok()?.shape().to_vec()))
        };

        let model = Self::fitted(original, &about.folded, shape_of)?;
        let (mut weights, mut codings) = (Tensors::new(), BTreeMap::new());
        for state in model.state.iter().filter(|state| state.is_weight()) {
            let name = &state.name;
            let bits = about.packed.get(name).and_then(|packed| packed.bits);
            let read = unpack(&file, name, &state.shape, bits)
                .filter(|it| it.0.iter().all(|value| value.is_finite()));
            let (values, coding) = read.ok_or_else(|| {
                damaged(format!("the parts of `{name}` do not fit together, or are not finite"))
            })?;
            weights.insert(name.clone(), Tensor::f32(&*state.shape, values));
            codings.extend(coding.map(|coding| (name.clone(), coding)));
        }
        for (name, Rounding { input, output }) in &about.roundings {
            if !matches!(codings.get(name), Some(Coding::Uniform { .. }))
                || !output.iter().chain([input]).all(|grid| grid.is_sound())
            {
                return Err(damaged(format!("the levels of the activations of `{name}`")));
            }
        }
        Ok(Self {
            codings,
            roundings: about.roundings,
            folded: about.folded,
            ..Self::new(model, weights)
        })
    }
}

fn unpack(
    file: &SafeTensors<'_>,
    name: &str,
    shape: &[usize],
    bits: Option<u32>,
) -> Option<(Vec<f32>, Option<Coding>)> {
    let (part, len) =
        (|end: &str| file.tensor(&format!("{name}{end}")).ok(), shape.iter().product::<usize>());
    let numbers = |view: TensorView<'_>| match view.dtype() {
        Dtype::F32 => Some(bytemuck::pod_collect_to_vec::<_, f32>(view.data())),
        Dtype::F16 => Some(
            view.data().as_chunks().0.iter().map(|&it| f16::from_le_bytes(it).to_f32()).collect(),
        ),
        _ => None,
    };
    let places: Vec<usize> = match (part("/bitmap"), part("/gaps")) {
        (Some(bitmap), _) => packing::from_bits(bitmap.data(), 1, len)?
            .enumerate()
            .filter(|it| it.1 == 1)
            .map(|it| it.0)
            .collect(),
        (_, Some(gaps)) => packing::from_gaps(gaps.data(), len)?,
        _ => (0..len).collect(),
    };
    let (stored, coding) = match bits.filter(|bits| (1..=8).contains(bits)) {
        None => {
            let view = part("/values").or(part(""))?;
            let coding = (view.dtype() == Dtype::F16).then_some(Coding::Half);
            (numbers(view)?, coding)
        }
        Some(bits) => {
            let codes = packing::from_bits(part("/codes")?.data(), bits as usize, places.len())?;
            if let Some(levels) = part("/levels") {
                let levels = numbers(levels).filter(|levels| {
                    levels.is_sorted() && (1..=1 << bits).contains(&levels.len())
                })?;
                (
                    codes
                        .map(|code| levels.get(usize::from(code)).copied())
                        .collect::<Option<_>>()?,
                    Some(Coding::Clustered { bits, levels }),
                )
            } else {
                let is_sound = |steps: &Vec<f32>| {
                    [Some(&1), shape.first()].contains(&Some(&steps.len()))
                        && steps.iter().all(|it| it.is_normal())
                };
                let (steps, high) = (
                    numbers(part("/steps")?).filter(|it| is_sound(it) && bits > 1)?,
                    Levels::symmetric(bits).high,
                );
                let value = |(code, place): (u8, &usize)| {
                    (i32::from(code) - high) as f32 * steps[place / (len / steps.len())]
                };
                (codes.zip(&places).map(value).collect(), Some(Coding::Uniform { bits, steps }))
            }
        }
    };
    let mut values = vec![0.0; len];
    places.iter().zip(&stored).for_each(|(&place, &value)| values[place] = value);
    (stored.len() == places.len()).then_some((values, coding))
}
