//! What is done to one layer, and how flags and recipes spell it.

const MAX_BLOCK_SIDE: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Treatment {
    /// The share of its weights, blocks or channels that go.
    pub prune: f64,
    pub by: Criterion,
    pub shape: Shape,
    /// Whether it loses just that share, rather than as much as suits the layers that are pruned with it.
    pub is_even: bool,
    pub format: Format,
    /// Whether each output channel has a step of its own.
    pub is_by_channel: bool,
    /// The bits of its activations, if they are rounded when its weights are uniform.
    pub activations: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Criterion {
    Magnitude,
    /// `|weight × gradient|`.
    Contribution,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// Outputs by inputs.
    Blocks([usize; 2]),
    Channels,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    F32,
    F16,
    Uniform(u32),
    Clustered(u32),
}

/// `90%` or `0.9`, from zero up to but not one.
pub fn share(text: &str) -> Option<f64> {
    let text = text.trim().replace(',', ".");
    fathomer_typed::fraction_of_percent(&text)
        .or_else(|| text.parse().ok())
        .filter(|share| (0.0..1.0).contains(share))
        .map(f64::abs)
}

fn bits(text: &str, least: u32) -> Option<u32> {
    text.parse().ok().filter(|bits| (least..=8).contains(bits))
}

impl Default for Treatment {
    fn default() -> Self {
        Self::NONE
    }
}

impl Treatment {
    pub const KEYS: [&str; 7] =
        ["prune", "by", "shape", "spread", "quantise", "scale", "activations"];
    pub const NONE: Self = Self {
        prune: 0.0,
        by: Criterion::Magnitude,
        shape: Shape::Blocks([1, 1]),
        is_even: false,
        format: Format::F32,
        is_by_channel: true,
        activations: Some(8),
    };

    /// The error is a remedy. The key must be one of [`Self::KEYS`].
    pub fn set(&mut self, key: &str, value: &str) -> Result<(), &'static str> {
        let value = value.trim().to_lowercase();
        let is_none = matches!(&*value, "none" | "off");
        match (key, &*value) {
            ("prune", _) if is_none => self.prune = 0.0,
            ("prune", _) => {
                self.prune = share(&value).ok_or("give a share below 100%, such as 90% or 0.9")?
            }
            ("by", "magnitude") => self.by = Criterion::Magnitude,
            ("by", "contribution") => self.by = Criterion::Contribution,
            ("by", _) => return Err("give magnitude or contribution"),
            ("shape", "weights") => self.shape = Shape::Blocks([1, 1]),
            ("shape", "blocks") => self.shape = Shape::Blocks([16, 1]),
            ("shape", "channels") => self.shape = Shape::Channels,
            ("shape", _) => {
                let side = |text: &str| {
                    text.trim().parse().ok().filter(|it| (1..=MAX_BLOCK_SIDE).contains(it))
                };
                let sides =
                    value.split_once(['x', '×']).and_then(|(a, b)| Some([side(a)?, side(b)?]));
                let remedy = "give weights, blocks, channels, or a block's outputs and inputs up to 1024, such as 4x4";
                self.shape = Shape::Blocks(sides.ok_or(remedy)?);
            }
            ("spread", "model" | "layer") => self.is_even = value == "layer",
            ("spread", _) => return Err("give model or layer"),
            ("quantise", _) if is_none || value == "f32" => self.format = Format::F32,
            ("quantise", "f16" | "fp16") => self.format = Format::F16,
            ("quantise", _) => {
                let uniform =
                    value.strip_prefix("int").and_then(|it| bits(it, 2)).map(Format::Uniform);
                let clustered =
                    value.strip_prefix("kmeans").and_then(|it| bits(it, 1)).map(Format::Clustered);
                self.format = uniform
                    .or(clustered)
                    .ok_or("give int2 to int8, kmeans1 to kmeans8, f16 or none")?;
            }
            ("scale", "channel" | "tensor") => self.is_by_channel = value == "channel",
            ("scale", _) => return Err("give channel or tensor"),
            (_, _) if is_none || value == "f32" => self.activations = None,
            _ => {
                let given = bits(value.trim_start_matches("int"), 2);
                self.activations = Some(given.ok_or("give 2 to 8 bits, or none")?);
            }
        }
        Ok(())
    }

    /// The keys and values that give it, of those that matter and are not the defaults.
    pub fn settings(&self) -> Vec<(&'static str, String)> {
        let word = |key, is_set: bool, word: &str| is_set.then(|| (key, word.to_owned()));
        let shape = match self.shape {
            Shape::Blocks([outputs, inputs]) => format!("{outputs}x{inputs}"),
            Shape::Channels => "channels".to_owned(),
        };
        let pruning = [
            word("prune", true, &format!("{}%", (self.prune * 1e10).round() / 1e8)),
            word("by", self.by == Criterion::Contribution, "contribution"),
            word("shape", self.shape != Self::NONE.shape, &shape),
            word("spread", self.is_even && self.shape != Shape::Channels, "layer"),
        ];
        let (format, is_uniform) = match self.format {
            Format::F32 | Format::F16 => ("f16".to_owned(), false),
            Format::Uniform(bits) => (format!("int{bits}"), true),
            Format::Clustered(bits) => (format!("kmeans{bits}"), false),
        };
        let activations = self.activations.map_or("none".to_owned(), |bits| bits.to_string());
        let quantising = [
            word("quantise", self.format != Format::F32, &format),
            word("scale", is_uniform && !self.is_by_channel, "tensor"),
            word(
                "activations",
                is_uniform && self.activations != Self::NONE.activations,
                &activations,
            ),
        ];
        pruning.into_iter().filter(|_| self.prune > 0.0).chain(quantising).flatten().collect()
    }

    pub fn is_none(&self) -> bool {
        self.prune == 0.0 && self.format == Format::F32
    }

    pub fn shrinks(&self) -> bool {
        self.prune > 0.0 && self.shape == Shape::Channels
    }

    /// The bits of its activations, if they are rounded.
    pub fn rounds(&self) -> Option<u32> {
        self.activations.filter(|_| matches!(self.format, Format::Uniform(_)))
    }

    pub fn needs_gradients(&self) -> bool {
        self.prune > 0.0 && self.by == Criterion::Contribution
    }
}

/// Such as `90% 16x1, int8`.
impl std::fmt::Display for Treatment {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut text = String::new();
        for (key, value) in self.settings() {
            text += &match (key, &*value) {
                ("prune", _) => format!("{value} pruned"),
                ("by", _) => format!(" by {value}"),
                ("shape", _) => format!(" in {value}"),
                ("spread", _) => " evenly".to_owned(),
                ("quantise", _) if text.is_empty() => value,
                ("quantise", _) => format!(", {value}"),
                ("scale", _) => " by tensor".to_owned(),
                (_, "none") => " weights".to_owned(),
                _ => format!(" with {value}-bit activations"),
            };
        }
        f.write_str(if text.is_empty() { "unchanged" } else { &text })
    }
}
