//! Which layers get which treatment, and on what schedule.

use std::collections::BTreeMap;
use std::fmt::Write;

use fathomer_model::Model;
use fathomer_typed::did_you_mean;
use wildmatch::WildMatch;

use crate::channels::Groups;
use crate::{Format, Schedule, Target, Treatment, targets};

const MAX_PATTERN_BYTES: usize = 1000;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Recipe {
    pub usual: Treatment,
    pub schedule: Schedule,
    /// Patterns of the layers that get the usual treatment, if not all do, and of those that do not.
    only: Vec<String>,
    skip: Vec<String>,
    /// Patterns, with the keys and values that change the usual treatment. Later ones prevail.
    rules: Vec<(String, Vec<(String, String)>)>,
}

/// Why a recipe does not fit a model, and the key or the pattern at fault.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub key: String,
    pub cause: String,
}

/// By the name of a weight, for those that are changed: the original, and what it gets.
#[derive(Clone, Debug, Default)]
pub struct Treatments(pub(crate) BTreeMap<String, (Target, Treatment)>);

/// A block's name stands for all that lies in it.
fn matches(pattern: &str, target: &Target) -> bool {
    let pattern = WildMatch::new(pattern);
    let blocks = target.weight.match_indices('.').map(|(end, _)| &target.weight[..end]);
    blocks.chain([&*target.weight]).any(|name| pattern.matches(name))
}

/// Also takes other spellings.
fn known_key(typed: &str, keys: &[&'static str]) -> Result<&'static str, String> {
    let own = if typed == "quantize" { "quantise" } else { typed };
    keys.iter().copied().find(|key| *key == own).ok_or_else(|| {
        match did_you_mean(typed, keys.iter().copied()) {
            Some(guess) => format!("there is no key `{typed:.40}`; {guess}"),
            None => format!("there is no key `{typed:.40}` here; choose from {}", keys.join(", ")),
        }
    })
}

fn refused(key: &str, value: &str, remedy: &str) -> String {
    format!("`{key}` cannot be `{value:.60}`; {remedy}")
}

impl Recipe {
    pub fn keys() -> Vec<&'static str> {
        [&Treatment::KEYS[..], &["only", "skip"], &Schedule::KEYS].concat()
    }

    /// `only` and `skip` take patterns with commas between them.
    pub fn set(&mut self, key: &str, value: &str) -> Result<(), String> {
        let patterns = || {
            value
                .split(',')
                .map(|it| it.trim().to_owned())
                .filter(|it| !it.is_empty() && it != "none")
        };
        let key = known_key(key, &Self::keys())?;
        match key {
            "only" => self.only = patterns().collect(),
            "skip" => self.skip = patterns().collect(),
            _ if Schedule::KEYS.contains(&key) => {
                self.schedule.set(key, value).map_err(|it| refused(key, value, it))?
            }
            _ => self.usual.set(key, value).map_err(|it| refused(key, value, it))?,
        }
        Ok(())
    }

    pub fn set_for(&mut self, pattern: &str, key: &str, value: &str) -> Result<(), String> {
        let key = known_key(key, &Treatment::KEYS)?;
        Treatment::default().set(key, value).map_err(|remedy| refused(key, value, remedy))?;
        if self.rules.last().is_none_or(|last| last.0 != pattern) {
            self.rules.push((pattern.to_owned(), Vec::new()));
        }
        self.rules
            .last_mut()
            .expect("it was just added")
            .1
            .push((key.to_owned(), value.to_owned()));
        Ok(())
    }

    /// One that names each layer.
    pub fn of_layers<'a>(layers: impl IntoIterator<Item = (&'a Target, Treatment)>) -> Self {
        let rule = |(target, treatment): (&Target, Treatment)| {
            let settings =
                treatment.settings().into_iter().map(|(key, value)| (key.to_owned(), value));
            (target.weight.clone(), settings.collect())
        };
        Self {
            rules: layers.into_iter().filter(|it| !it.1.is_none()).map(rule).collect(),
            ..Self::default()
        }
    }

    pub fn has_rules(&self) -> bool {
        !self.rules.is_empty()
    }

    /// Those that `only` and `skip` leave. A pattern that matches none at all is refused.
    pub fn chosen(&self, model: &Model) -> Result<Vec<Target>, Refusal> {
        let mut all = targets(model);
        let keyed = [("only", &self.only), ("skip", &self.skip)];
        let listed = keyed.into_iter().flat_map(|(key, all)| all.iter().map(move |it| (key, it)));
        for (key, pattern) in listed.chain(self.rules.iter().map(|rule| (&*rule.0, &rule.0))) {
            if pattern.len() > MAX_PATTERN_BYTES
                || !all.iter().any(|target| matches(pattern, target))
            {
                let names = || all.iter().map(|target| &*target.name);
                let remedy = did_you_mean(pattern, names()).unwrap_or_else(|| {
                    format!("its layers are {:.400}", Vec::from_iter(names()).join(", "))
                });
                let cause = format!(
                    "`{pattern:.100}` matches no layer of {} that has a matrix or filters; {remedy}",
                    model.name
                );
                return Err(Refusal { key: key.to_owned(), cause });
            }
        }
        let is_among =
            |patterns: &[String], target: &Target| patterns.iter().any(|it| matches(it, target));
        all.retain(|target| {
            (self.only.is_empty() || is_among(&self.only, target)) && !is_among(&self.skip, target)
        });
        Ok(all)
    }

    /// Also gives the layers whose channels were to go, but must stay.
    pub fn resolve(&self, model: &Model) -> Result<(Treatments, Vec<String>), Refusal> {
        let (chosen, mut treatments) = (self.chosen(model)?, BTreeMap::new());
        for target in targets(model) {
            let mut treatment = self.usual;
            if !chosen.contains(&target) {
                (treatment.prune, treatment.format) = (0.0, Format::F32);
            }
            for (key, value) in
                self.rules.iter().filter(|it| matches(&it.0, &target)).flat_map(|it| &it.1)
            {
                treatment.set(key, value).expect("it was tried when it was given");
            }
            treatments.insert(target.weight.clone(), (target, treatment));
        }
        let (mut treatments, mut whole) = (Treatments(treatments), Vec::new());
        if treatments.any(Treatment::shrinks) {
            let free = Groups::of(model).shrinkable(&treatments);
            for (target, treatment) in treatments.0.values_mut().filter(|it| it.1.shrinks()) {
                if !free.contains(&target.weight) {
                    treatment.prune = 0.0;
                    whole.push(target.name.clone());
                } else if (target.shape[0] as f64 * (1.0 - treatment.prune)).round() < 1.0 {
                    let cause = format!(
                        "it would leave `{}` none of its {} channels; prune less",
                        target.name, target.shape[0]
                    );
                    return Err(Refusal { key: "prune".to_owned(), cause });
                }
            }
            if free.is_empty() {
                let cause = format!(
                    "no channel of {:.200} can go: each reaches an output, a layer of fixed width or a sum with a layer that is not pruned; name more layers, or prune blocks",
                    whole.join(", ")
                );
                return Err(Refusal { key: "shape".to_owned(), cause });
            }
        }
        treatments.0.retain(|_, it| !it.1.is_none());
        Ok((treatments, whole))
    }

    /// The flags that give it, but for its rules.
    pub fn settings(&self) -> Vec<(&'static str, String)> {
        let patterns =
            [("only", &self.only), ("skip", &self.skip)].into_iter().filter(|it| !it.1.is_empty());
        // A rule may prune or quantise where the usual treatment does not, and in its manner.
        let mut manner = self.usual;
        if self.has_rules() {
            (manner.prune, manner.format) = (0.5, Format::Uniform(8));
        }
        let degrees =
            self.usual.settings().into_iter().filter(|it| matches!(it.0, "prune" | "quantise"));
        let manners =
            manner.settings().into_iter().filter(|it| !matches!(it.0, "prune" | "quantise"));
        let all = degrees.chain(manners).chain(patterns.map(|(key, all)| (key, all.join(","))));
        all.chain(self.schedule.settings()).collect()
    }

    /// As a file. JSON's strings are TOML's too.
    pub fn text(&self) -> String {
        let quoted = |text: &str| serde_json::json!(text).to_string();
        let mut text = "format = 1\n".to_owned();
        for (key, value) in self.settings() {
            _ = writeln!(text, "{key} = {}", quoted(&value));
        }
        for (pattern, settings) in &self.rules {
            _ = writeln!(text, "\n[layers.{}]", quoted(pattern));
            settings
                .iter()
                .for_each(|(key, value)| _ = writeln!(text, "{key} = {}", quoted(value)));
        }
        text
    }

    /// A few words that tell it from others.
    pub fn label(&self) -> String {
        let Schedule { epochs, steps, is_straight_through, rate_factor } = self.schedule;
        let parts = [
            (!self.usual.is_none()).then(|| self.usual.to_string()),
            (!self.only.is_empty()).then(|| format!("only {}", self.only.join(" "))),
            (!self.skip.is_empty()).then(|| format!("not {}", self.skip.join(" "))),
            self.has_rules().then(|| "by layer".to_owned()),
            (epochs > 0.0).then(|| {
                let [few, some] = [steps as f64, epochs].map(|it| if it == 1.0 { "" } else { "s" });
                format!("{steps} step{few} in {epochs} epoch{some}")
            }),
            (epochs > 0.0 && is_straight_through).then(|| "straight through".to_owned()),
            (epochs > 0.0 && rate_factor != 1.0).then(|| format!("{rate_factor}× the rate")),
        ];
        let label = Vec::from_iter(parts.into_iter().flatten()).join(", ");
        if label.is_empty() { Treatment::NONE.to_string() } else { label }
    }
}

impl Treatments {
    pub fn any(&self, holds: impl Fn(&Treatment) -> bool) -> bool {
        self.0.values().any(|it| holds(&it.1))
    }

    pub fn of(&self, weight: &str) -> Treatment {
        self.0.get(weight).map_or(Treatment::NONE, |it| it.1)
    }

    /// How many widths, from 8 bits down, the narrowest weights can pass through. Zero if none is quantised.
    pub fn bit_steps(&self) -> usize {
        let steps = |(_, treatment): &(Target, Treatment)| match treatment.format {
            Format::F32 | Format::F16 => 0,
            Format::Clustered(_) => 1,
            Format::Uniform(bits) => 9 - bits as usize,
        };
        self.0.values().map(steps).max().unwrap_or(0)
    }
}
