//! A contender's own random draws, judged statistically.
//!
//! Every test counts independent events of a known probability, so one bound serves them all.

use fathomer_backends::Fault;
use fathomer_model::{RandomKind, RandomLayer};
use fathomer_tensor::Tensors;

use super::compare::{Flaw, values};
use super::finding::{Finding, Topic};
use super::paper::Paper;

/// The chance that one test rejects a correct generator. A layer has at most eight tests.
const FALSE_ALARM: f64 = 1e-10;

/// Points of the standard normal distribution function.
const NORMAL_BELOW: [(f32, f64); 5] =
    [(0.0, 0.5), (-1.0, 0.158_655), (1.0, 0.841_345), (-2.0, 0.022_750), (2.0, 0.977_250)];

const PREFIX: &str = "draw/";

/// Judges what two passes in a row drew.
pub(super) fn judge(paper: &Paper<'_>, passes: &[Tensors; 2]) -> Result<Vec<Finding>, Fault> {
    let layers = paper.model.random_layers(paper.entry);
    let mut findings = Vec::new();
    for layer in &layers {
        let shape = layer.draw.bind(paper.dims).map_err(Fault::failed)?;
        findings.extend(judge_layer(layer, &shape, passes));
    }
    let drawn = passes.iter().flat_map(Tensors::keys);
    let mut drawn = drawn.filter_map(|key| Some((key, key.strip_prefix(PREFIX)?)));
    if let Some((key, name)) = drawn.find(|(_, name)| layers.iter().all(|l| l.path != *name)) {
        let entry = &paper.entry.name;
        let detail = format!("`{name}` draws random numbers, which it must not do in `{entry}`");
        findings.push(topic(name, key).wrong(detail));
    }
    Ok(findings)
}

fn topic<'a>(path: &'a str, key: &'a str) -> Topic<'a> {
    Topic { kind: "draws", name: path, key, place: path }
}

fn judge_layer(layer: &RandomLayer, shape: &[usize], passes: &[Tensors; 2]) -> Option<Finding> {
    let (path, key) = (&layer.path, &format!("{PREFIX}{}", layer.path));
    let topic = topic(path, key);
    if matches!(
        layer.kind,
        RandomKind::Dropout { keep: 1.0 } | RandomKind::Survival { probability: 1.0 }
    ) {
        return None;
    }
    let (Some(first), Some(second)) = (passes[0].get(key), passes[1].get(key)) else {
        return Some(topic.wrong(format!("`{path}` draws no random numbers, so it is left out")));
    };
    if let Some(draw) = [first, second].into_iter().find(|draw| draw.shape() != shape) {
        let (expected, actual) = (format!("{shape:?}"), format!("{:?}", draw.shape()));
        let flaw = Flaw::Misshapen { expected, actual };
        return Some(topic.wrong(format!("the draw of `{path}` {flaw}")));
    }
    let (first, second) = (&*values(first), &*values(second));
    let all = || first.iter().chain(second);
    let counts = match layer.kind {
        RandomKind::Dropout { keep: probability } | RandomKind::Survival { probability } => {
            if all().any(|&value| value != 0.0 && value != 1.0 && !value.is_nan()) {
                return Some(topic.wrong(format!("the mask of `{path}` is not zeros and ones")));
            }
            let kept = |value: f32| (!value.is_nan()).then_some(value == 1.0);
            let rate = Count::of("are kept".to_owned(), probability, all().map(|&v| kept(v)));
            [rate].into_iter().chain(repeats(first, second, probability, kept)).collect()
        }
        RandomKind::Normal => {
            if !all().all(|value| value.is_finite()) {
                return Some(topic.wrong(format!("the draw of `{path}` {}", Flaw::NotFinite)));
            }
            if first.len() > 1 && first == second {
                return Some(topic.wrong(format!("`{path}` draws the same numbers on every pass")));
            }
            let below = NORMAL_BELOW.map(|(point, probability)| {
                let events = all().map(|&value| Some(value < point));
                Count::of(format!("are below {point}"), probability, events)
            });
            let signs = repeats(first, second, 0.5, |value| Some(value < 0.0));
            below.into_iter().chain(signs).collect::<Vec<_>>()
        }
    };
    // The first count has the most events, so it best says how much was checked.
    let count = counts.iter().find(|count| count.error() > count.bound()).unwrap_or(&counts[0]);
    Some(topic.judge(count.error(), count.bound(), || {
        let (share, due) = (100.0 * count.share(), 100.0 * count.probability);
        format!("of the draws of `{path}`, {share:.1}% {}, not {due:.1}%", count.event)
    }))
}

/// How often disjoint pairs of draws agree: too often if a draw is reused to save work.
fn repeats(
    first: &[f32],
    second: &[f32],
    probability: f64,
    event: impl Fn(f32) -> Option<bool>,
) -> [Count; 3] {
    let by_chance = probability.powi(2) + (1.0 - probability).powi(2);
    let agree = |(&a, &b): (&f32, &f32)| Some(event(a)? == event(b)?);
    let (front, back) = first.split_at(first.len() / 2);
    let neighbours = first.as_chunks().0.iter().map(|[a, b]| (a, b));
    [
        Count::of("repeat on the next pass".into(), by_chance, first.iter().zip(second).map(agree)),
        Count::of("repeat across the batch".into(), by_chance, front.iter().zip(back).map(agree)),
        Count::of("repeat their neighbour".into(), by_chance, neighbours.map(agree)),
    ]
}

struct Count {
    event: String,
    probability: f64,
    hits: f64,
    trials: f64,
}

impl Count {
    /// `None` is an event that could not be observed.
    fn of(event: String, probability: f64, events: impl Iterator<Item = Option<bool>>) -> Self {
        let (hits, trials) = events
            .flatten()
            .fold((0_u64, 0_u64), |(hits, trials), hit| (hits + u64::from(hit), trials + 1));
        Self { event, probability, hits: hits as f64, trials: trials as f64 }
    }

    fn share(&self) -> f64 {
        self.hits / self.trials.max(1.0)
    }

    fn error(&self) -> f64 {
        (self.share() - self.probability).abs()
    }

    /// Bernstein's inequality, which holds for any number of trials.
    fn bound(&self) -> f64 {
        let log_odds = (2.0 / FALSE_ALARM).ln();
        let variance = self.trials * self.probability * (1.0 - self.probability);
        let third = log_odds / 3.0;
        (third + (third * third + 2.0 * variance * log_odds).sqrt()) / self.trials
    }
}
