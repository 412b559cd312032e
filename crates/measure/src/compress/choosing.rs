//! Tries each treatment on each layer alone, and from that searches for the most that the quality allows.

use std::time::Instant;

use fathomer_compress::search::{self, Effect};
use fathomer_compress::{Compressed, Format, Ranges, Recipe, Shape, Target, Treatment, Treatments};
use fathomer_data::Metric;
use fathomer_engine::Purpose;
use fathomer_model::INFER;
use fathomer_results::{Aim, COSINE, Search, Sensitivity, Tried};
use fathomer_tensor::Tensors;

use super::Settings;
use super::bench::Bench;
use super::original::Original;
use super::samples::Samples;
use super::scoring::{Outputs, Scoring};
use crate::error::Halt;
use crate::predict::Scores;
use crate::{Event, Progress, RunError};

/// Of the validation samples, on which a search ranks the layers.
const RANKING_SAMPLES: usize = 32;
/// Of the loss that is allowed, a search spends this share: the test samples are other ones.
const SPENT: f64 = 0.8;
const TIMED_PAIRS: usize = 15;
/// A treatment that saves a smaller share of the time is not worth any loss.
const LEAST_SAVING: f64 = 0.03;

pub(super) struct Chosen {
    pub scan: Vec<Sensitivity>,
    pub search: Option<(Recipe, Treatments, Search)>,
}

/// What each layer is tried with: the treatments that were given, or else those that suit the aim.
pub(super) fn offers(settings: &Settings, original: &Original) -> Vec<Treatment> {
    let manners = settings.recipes.iter().map(|recipe| recipe.usual);
    let mut all = Vec::from_iter(manners.clone().filter(|it| !it.is_none()));
    if all.is_empty() {
        for offer in manners.flat_map(|usual| usual_offers(usual, settings, original)) {
            all.extend(all.iter().all(|it| it.settings() != offer.settings()).then_some(offer));
        }
    }
    all.into_iter().map(|it| Treatment { is_even: it.prune > 0.0, ..it }).collect()
}

fn usual_offers(usual: Treatment, settings: &Settings, original: &Original) -> Vec<Treatment> {
    let weights = |prune, format| Treatment { prune, format, activations: None, ..usual };
    let blocks = |prune| Treatment { prune, shape: Shape::Blocks([16, 1]), ..usual };
    let (int8, int4) = (Treatment { format: Format::Uniform(8), ..usual }, Format::Uniform(4));
    match settings.search.map(|search| search.1) {
        None => {
            vec![int8, weights(0.0, int4), weights(0.5, Format::F32), weights(0.9, Format::F32)]
        }
        Some(Aim::Fastest) => vec![int8, blocks(0.8), blocks(0.9)],
        // In an ONNX file, narrower levels take a byte too.
        Some(Aim::Smallest) if original.file.is_some() => {
            vec![weights(0.0, Format::F16), weights(0.0, int8.format)]
        }
        Some(Aim::Smallest) => {
            let narrow = [(0.0, 8), (0.0, 6), (0.0, 4), (0.5, 4), (0.8, 4), (0.95, 4)];
            [weights(0.0, Format::F16)]
                .into_iter()
                .chain(narrow.map(|(prune, bits)| weights(prune, Format::Uniform(bits))))
                .collect()
        }
    }
}

/// Scores compressed copies against the original, on some samples.
struct Examiner<'a> {
    scoring: Scoring<'a>,
    kept: Vec<Tensors>,
    original: Scores,
}

fn score(
    bench: &Bench<'_>,
    scoring: Scoring<'_>,
    of: &Compressed,
    outputs: Outputs<'_>,
) -> Result<Scores, RunError> {
    let (model, weights) = of.runnable()?;
    match scoring.score(&mut bench.load((model, &weights), false)?, outputs, |_, _| {}) {
        Ok(scores) => Ok(scores),
        // What has diverged has no score, and so is never chosen.
        Err(Halt::Contender(_)) => Ok(Scores::new()),
        Err(Halt::Sweep(error)) => Err(error),
    }
}

impl<'a> Examiner<'a> {
    fn new(bench: &Bench<'a>, samples: &'a Samples) -> Result<Self, RunError> {
        let scoring = Scoring {
            samples,
            batch: bench.original.batches[0],
            metric: bench.parts.metric,
            recipe: bench.original.goal.as_ref(),
        };
        let mut kept = Vec::new();
        let original = score(bench, scoring, &bench.original.start, Outputs::Keep(&mut kept))?;
        match scoring.goal().quality(&original) {
            Some(_) => Ok(Self { scoring, kept, original }),
            None => Err(RunError::Compression("the original's outputs are not finite floats, so there is no quality to keep; check the data".to_owned())),
        }
    }

    fn has_nothing_to_lose(&self, max_drop: f64) -> bool {
        let (top1, classes) = (self.original.get(Metric::Top1.name()), self.widest());
        let is_judged = self.scoring.metric == Some(Metric::Top1);
        is_judged && top1.is_some_and(|top1| top1 - max_drop <= 1.0 / classes.max(2) as f64)
    }

    /// The most that an output of the original has along its last axis.
    fn widest(&self) -> usize {
        let outputs = self.kept.iter().take(1).flat_map(Tensors::values);
        outputs.filter_map(|output| output.shape().last().copied()).max().unwrap_or(0)
    }

    /// Also gives the quality that is lost.
    fn examine(
        &self,
        bench: &Bench<'_>,
        of: &Compressed,
    ) -> Result<(Scores, Option<f64>), RunError> {
        let (scores, goal) =
            (score(bench, self.scoring, of, Outputs::Compare(&self.kept))?, self.scoring.goal());
        let both = goal.quality(&self.original).zip(goal.quality(&scores));
        Ok((
            scores,
            both.map(|(before, after)| goal.drop(before, after, self.scoring.is_in_points())),
        ))
    }
}

struct Chooser<'a, 'b> {
    bench: &'b mut Bench<'a>,
    layers: Vec<Target>,
    offers: Vec<Treatment>,
    ranges: Ranges,
}

pub(super) fn choose(
    bench: &mut Bench<'_>,
    settings: &Settings,
    progress: &mut dyn Progress,
) -> Result<Chosen, RunError> {
    let (original, parts) = (bench.original, bench.parts);
    let layers = settings.recipes[0]
        .chosen(&original.start.model)
        .map_err(|refusal| settings.refusal(refusal))?;
    let offers = offers(settings, original);
    let rounds = offers.iter().any(|offer| offer.rounds().is_some());
    let ranges = Ranges::of(&original.start, |target| rounds && layers.contains(target), bench)?;
    let mut chooser = Chooser { bench, layers, offers, ranges };
    let ranking =
        parts.validation.at_most(if settings.scan { usize::MAX } else { RANKING_SAMPLES });
    progress.event(Event::Note(&format!(
        "Trying each treatment on each layer alone: {} × {}",
        chooser.offers.len(),
        chooser.layers.len()
    )));
    let scan = chooser.scan(&ranking, progress)?;
    let search = settings
        .search
        .map(|(max_drop, aim)| chooser.search(&scan, max_drop, aim, progress))
        .transpose()?;
    Ok(Chosen { scan, search })
}

impl Chooser<'_, '_> {
    /// By layer, the offer that it takes.
    fn recipe(&self, taken: &[Option<usize>]) -> (Recipe, Treatments) {
        let recipe = Recipe::of_layers(
            self.layers
                .iter()
                .zip(taken)
                .filter_map(|(layer, offer)| Some((layer, self.offers[(*offer)?]))),
        );
        let treatments = recipe
            .resolve(&self.bench.original.start.model)
            .expect("it names the model's own layers")
            .0;
        (recipe, treatments)
    }

    fn make(&mut self, taken: &[Option<usize>]) -> Result<Compressed, RunError> {
        self.bench.original.start.clone().at_once(
            &self.recipe(taken).1,
            Some(&self.ranges),
            self.bench,
        )
    }

    /// By layer, and then by offer.
    fn scan(
        &mut self,
        samples: &Samples,
        progress: &mut dyn Progress,
    ) -> Result<Vec<Sensitivity>, RunError> {
        let (examiner, mut scan, of) = (
            Examiner::new(self.bench, samples)?,
            Vec::new(),
            self.layers.len() * self.offers.len(),
        );
        for (layer, offer) in
            (0..of).map(|at| (at / self.offers.len(), at % self.offers.len())).collect::<Vec<_>>()
        {
            let made = self.make(&Vec::from_iter(
                (0..self.layers.len()).map(|at| (at == layer).then_some(offer)),
            ))?;
            let ((scores, drop), target) =
                (examiner.examine(self.bench, &made)?, &self.layers[layer]);
            scan.push(Sensitivity {
                layer: target.name.clone(),
                treatment: Treatment { is_even: false, ..self.offers[offer] }.to_string(),
                bytes: self.bench.original.bytes_of(&made, &target.weight),
                samples: examiner.scoring.covered(&examiner.kept),
                cosine: scores.get(COSINE).copied(),
                drop,
            });
            progress.event(Event::Trying {
                backend: "native",
                what: "scanning",
                done: scan.len(),
                of,
            });
        }
        Ok(scan)
    }

    /// The share of the original's time that is saved if every layer takes an offer, from calls in turn.
    fn saving(&mut self, offer: usize) -> Result<f64, RunError> {
        let (made, Bench { original, parts, task }) =
            (self.make(&vec![Some(offer); self.layers.len()])?, &*self.bench);
        let size = if original.file.is_some() { original.batches[0] } else { task.batch };
        let batch = parts.validation.pass(size).next().expect("there are samples")?.tensors;
        let load = |of: &Compressed| {
            of.runnable()
                .map_err(RunError::from)
                .and_then(|(model, weights)| self.bench.load((model, &weights), false))
        };
        let (mut both, mut ratios) = ([load(&original.start)?, load(&made)?], Vec::new());
        for _ in 0..=TIMED_PAIRS {
            let mut seconds = [0.0; 2];
            for (local, seconds) in both.iter_mut().zip(&mut seconds) {
                let clock = Instant::now();
                local.run(INFER, Purpose::Step, &batch, 0)?;
                *seconds = clock.elapsed().as_secs_f64();
            }
            ratios.push(seconds[1] / seconds[0]);
        }
        // The first pair compiles.
        Ok(1.0 - fathomer_analysis::median(ratios.into_iter().skip(1)).unwrap_or(1.0))
    }

    /// By layer, and then by offer: the bytes or the share of time that it saves.
    fn gains(&mut self, scan: &[Sensitivity], aim: Aim) -> Result<Vec<f64>, RunError> {
        let (original, count) = (self.bench.original, self.offers.len());
        if aim == Aim::Smallest {
            let before = Vec::from_iter(
                self.layers.iter().map(|layer| original.bytes_of(&original.start, &layer.weight)),
            );
            return Ok(scan
                .iter()
                .enumerate()
                .map(|(at, it)| before[at / count] as f64 - it.bytes as f64)
                .collect());
        }
        let savings = (0..count).map(|offer| self.saving(offer)).collect::<Result<Vec<_>, _>>()?;
        let (model, dims) = (&original.start.model, crate::case::dims(self.bench.task));
        let gains = |layer: &Target| {
            Vec::from_iter(savings.iter().map(|&it| {
                if it < LEAST_SAVING { 0.0 } else { it * layer.multiply_adds(model, &dims) }
            }))
        };
        Ok(self.layers.iter().flat_map(gains).collect())
    }

    fn search(
        &mut self,
        scan: &[Sensitivity],
        max_drop: f64,
        aim: Aim,
        progress: &mut dyn Progress,
    ) -> Result<(Recipe, Treatments, Search), RunError> {
        // Agreement moves smoothly, where accuracy on a few samples is mostly noise.
        let harm = |it: &Sensitivity| {
            it.cosine.map(|cosine| 1.0 - cosine).or(it.drop).unwrap_or(f64::INFINITY)
        };
        let effects = Vec::from_iter(
            self.gains(scan, aim)?
                .into_iter()
                .zip(scan)
                .map(|(gain, it)| Effect { gain, harm: harm(it) }),
        );
        let moves =
            search::moves(&Vec::from_iter(effects.chunks(self.offers.len()).map(<[_]>::to_vec)));
        let (original, parts) = (self.bench.original, self.bench.parts);
        let (examiner, mut tried) = (Examiner::new(self.bench, &parts.validation)?, Vec::new());
        if examiner.has_nothing_to_lose(max_drop) {
            let cause = "the original is within --max-drop of guessing, so any model would pass; check the labels and the weights";
            return Err(RunError::Compression(cause.to_owned()));
        }
        let count = search::furthest(moves.len(), |count| {
            let made = self.make(&search::after(&moves[..count], self.layers.len()))?;
            let (drop, bytes) =
                (examiner.examine(self.bench, &made)?.1, original.estimated_bytes(&made));
            tried.push(Tried {
                bytes,
                drop,
                passed: drop.is_some_and(|drop| drop <= SPENT * max_drop),
            });
            let (times, lost) = (
                original.bytes as f64 / bytes as f64,
                drop.map_or("all".to_owned(), |it| format!("{:.2}%", 100.0 * it)),
            );
            progress.event(Event::Note(&format!(
                "With {count} of {} steps: {times:.2}× smaller, {lost} lost in validation",
                moves.len()
            )));
            Ok::<_, RunError>(tried[tried.len() - 1].passed)
        })?;
        let (recipe, treatments) = self.recipe(&search::after(&moves[..count], self.layers.len()));
        Ok((
            recipe,
            treatments,
            Search {
                aim,
                max_drop,
                original_bytes: original.bytes,
                samples: examiner.scoring.covered(&examiner.kept),
                tried,
            },
        ))
    }
}
