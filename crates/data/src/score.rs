//! Turns a model's outputs on test batches into a measure of quality.

mod answers;
mod bleu;
mod edits;
mod likelihood;
mod ranking;
mod tensors;

use std::collections::BTreeMap;

use fathomer_tensor::Tensors;

use self::tensors::{Given, Output};
use crate::parallel::Pairs;
use crate::prefetch::map_in_parallel;
use crate::samples::Samples;
use crate::speech::Clips;
use crate::squad::{InTokens, InWords};
use crate::{DataError, Dataset, IGNORED, Metric, PaddedBatch, Parallel};

/// Scores the samples of the batches that are added, in any order. Padding is never read.
pub struct Scorer<'a> {
    dataset: &'a Dataset,
    metric: Metric,
    /// Samples; for perplexity, tokens.
    count: usize,
    first: usize,
    among_five: usize,
    nats: f64,
    /// For each label, each sample's logit and whether it has the label.
    labels: Vec<Vec<(f32, bool)>>,
    words: edits::ErrorRate,
    characters: edits::ErrorRate,
    bleu: bleu::Bleu,
    /// By question, the best span of the windows so far.
    answers: BTreeMap<usize, Answer>,
}

struct Answer {
    logits: f64,
    row: usize,
    f1: f64,
    exact: bool,
}

impl Dataset {
    pub fn scorer(&self, metric: Metric) -> Scorer<'_> {
        Scorer {
            dataset: self,
            metric,
            count: 0,
            first: 0,
            among_five: 0,
            nats: 0.0,
            labels: Vec::new(),
            words: Default::default(),
            characters: Default::default(),
            bleu: Default::default(),
            answers: BTreeMap::new(),
        }
    }
}

impl<'a> Scorer<'a> {
    /// Takes a test batch of this dataset, and the model's outputs for it.
    pub fn add(&mut self, batch: &PaddedBatch, outputs: &Tensors) -> Result<(), DataError> {
        let given = &Given { batch, outputs, metric: self.metric };
        match self.metric {
            Metric::Top1 | Metric::Top5 => self.add_classes(given)?,
            Metric::Auc => self.add_labels(given)?,
            Metric::Elbo => self.add_reconstructions(given)?,
            Metric::WordError | Metric::CharacterError => self.add_transcripts(given)?,
            Metric::Bleu => self.add_translations(given)?,
            Metric::F1 | Metric::ExactMatch => self.add_answers(given)?,
            Metric::Perplexity => return self.add_tokens(given),
            Metric::Reward => return Err(given.error("it comes from play, not from batches")),
        }
        self.count += batch.rows.len();
        Ok(())
    }

    /// The metric and its companion, if it has one.
    pub fn finish(self) -> Result<BTreeMap<Metric, f64>, DataError> {
        let error = |cause: &str| DataError::Score { metric: self.metric, cause: cause.into() };
        let mean = |sum: f64| sum / self.count as f64;
        let scores = match self.metric {
            _ if self.count == 0 => return Err(error("there are no samples")),
            // Among so few classes, any answer is in the first five.
            Metric::Top1 if self.dataset.facts().classes <= 5 => {
                vec![(Metric::Top1, mean(self.first as f64))]
            }
            Metric::Top1 | Metric::Top5 => vec![
                (Metric::Top1, mean(self.first as f64)),
                (Metric::Top5, mean(self.among_five as f64)),
            ],
            Metric::Auc => {
                let areas = self.labels.into_iter().filter_map(ranking::area_under_curve);
                let areas: Vec<_> = areas.collect();
                if areas.is_empty() {
                    return Err(error("no label is on some test samples and not on others"));
                }
                vec![(Metric::Auc, areas.iter().sum::<f64>() / areas.len() as f64)]
            }
            Metric::Elbo => vec![(Metric::Elbo, mean(self.nats))],
            Metric::Perplexity => vec![(Metric::Perplexity, mean(self.nats).exp())],
            Metric::WordError | Metric::CharacterError => vec![
                (Metric::WordError, self.words.value()),
                (Metric::CharacterError, self.characters.value()),
            ],
            Metric::Bleu => vec![(Metric::Bleu, self.bleu.value())],
            Metric::F1 | Metric::ExactMatch => {
                let (answers, questions) = (self.answers.values(), self.answers.len() as f64);
                let exact = answers.clone().filter(|answer| answer.exact).count();
                vec![
                    (Metric::F1, answers.map(|answer| answer.f1).sum::<f64>() / questions),
                    (Metric::ExactMatch, exact as f64 / questions),
                ]
            }
            Metric::Reward => unreachable!("no batch adds to it"),
        };
        match scores.iter().all(|(_, score)| score.is_finite()) {
            true => Ok(scores.into_iter().collect()),
            false => Err(DataError::NotFinite { name: self.metric.name() }),
        }
    }

    fn add_classes(&mut self, given: &Given<'_>) -> Result<(), DataError> {
        let labels = given.ids("labels").or_else(|_| given.ids("answer"))?;
        let logits = given.output("logits", &[None])?;
        for (place, &label) in labels[..given.rows()].iter().enumerate() {
            let rank = ranking::rank(logits.row(place)?, given.class(label, logits.width)?);
            self.first += usize::from(rank == 0);
            self.among_five += usize::from(rank < 5);
        }
        Ok(())
    }

    fn add_labels(&mut self, given: &Given<'_>) -> Result<(), DataError> {
        let labels = given.values("labels")?;
        let logits = given.output("logits", &[Some(labels.width)])?;
        self.labels.resize(labels.width, Vec::new());
        for place in 0..given.rows() {
            let samples = logits.row(place)?.iter().zip(labels.row(place)?);
            for (label, (&logit, &truth)) in self.labels.iter_mut().zip(samples) {
                label.push((logit, truth > 0.5));
            }
        }
        Ok(())
    }

    fn add_reconstructions(&mut self, given: &Given<'_>) -> Result<(), DataError> {
        let images = given.values("images")?;
        let logits = given.output("logits", &[Some(images.width)])?;
        let mean = given.output("mean", &[None])?;
        let log_variance = given.output("log_variance", &[Some(mean.width)])?;
        for place in 0..given.rows() {
            self.nats += likelihood::reconstruction(logits.row(place)?, images.row(place)?)
                + likelihood::divergence(mean.row(place)?, log_variance.row(place)?);
        }
        Ok(())
    }

    fn add_tokens(&mut self, given: &Given<'_>) -> Result<(), DataError> {
        let (next, length) = (given.ids("next")?, given.length("next")?);
        let logits = given.output("logits", &[Some(length), None])?;
        let real: Vec<_> = (0..given.rows() * length).filter(|&at| next[at] != IGNORED).collect();
        let surprises = map_in_parallel(&real, |&at| {
            Ok(likelihood::surprise(logits.row(at)?, given.class(next[at], logits.width)?))
        });
        self.nats += surprises.into_iter().sum::<Result<f64, DataError>>()?;
        self.count += real.len();
        Ok(())
    }

    fn add_transcripts(&mut self, given: &Given<'_>) -> Result<(), DataError> {
        let clips: &Clips = self.stored(given)?;
        let (lengths, length) = (given.ids("lengths")?, given.length("features")?);
        let logits = given.output("logits", &[Some(length), Some(clips.alphabet.len() + 1)])?;
        for (place, row) in self.rows(given) {
            let frames = (0..lengths[place] as usize).map(|at| logits.row(place * length + at));
            let classes = edits::decode(frames.collect::<Result<Vec<_>, _>>()?.into_iter());
            let heard: String = classes.iter().map(|class| clips.alphabet[class - 1]).collect();
            let (truth, heard) = (clips.text(row), heard.trim());
            self.words.add(truth.split_whitespace(), heard.split_whitespace());
            self.characters.add(truth.chars(), heard.chars());
        }
        Ok(())
    }

    fn add_translations(&mut self, given: &Given<'_>) -> Result<(), DataError> {
        let (pairs, classes): (&Pairs, _) = (self.stored(given)?, self.dataset.facts().classes);
        let (ids, width) = given.output_ids("translation")?;
        for (place, row) in self.rows(given) {
            let ids = ids[place * width..][..width].iter().take_while(|&&id| id != Parallel::END);
            let words = ids.map(|&id| given.class(id, classes).map(|id| id as u32));
            self.bleu.add(pairs.reference(row), &words.collect::<Result<Vec<_>, _>>()?);
        }
        Ok(())
    }

    fn add_answers(&mut self, given: &Given<'_>) -> Result<(), DataError> {
        let (passages, length) = match self.dataset.stored::<InWords>() {
            Some(words) => (&words.passages, given.length("context")?),
            None => (&self.stored::<InTokens>(given)?.passages, given.length("tokens")?),
        };
        let starts = given.output("start_logits", &[Some(length)])?;
        let ends = given.output("end_logits", &[Some(length)])?;
        for (place, row) in self.rows(given) {
            let window = &passages.windows[row];
            let context = |logits: Output<'_>| {
                logits.part(place * length + window.place, window.tokens.len()).map(<[_]>::to_vec)
            };
            let (span, logits) = answers::best_span(&context(starts)?, &context(ends)?);
            let beaten = |best: &Answer| (logits, best.row) > (best.logits, row);
            if self.answers.get(&window.question).is_none_or(beaten) {
                let truths = &passages.questions[window.question].answers;
                let (f1, exact) = answers::grade(passages.text(window, span), truths);
                self.answers.insert(window.question, Answer { logits, row, f1, exact });
            }
        }
        Ok(())
    }

    fn stored<T: Samples>(&self, given: &Given<'_>) -> Result<&'a T, DataError> {
        self.dataset.stored().ok_or_else(|| given.unsuited())
    }

    /// Each real row's place in the batch, and among the stored samples.
    fn rows(&self, given: &Given<'_>) -> Vec<(usize, usize)> {
        given.batch.rows.iter().map(|&sample| self.dataset.stored_row(sample)).enumerate().collect()
    }
}
