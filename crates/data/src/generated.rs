//! Seeded stand-ins for reviews and stories, and data that imitates nothing.
//!
//! Values matter to timing as well as shapes: an embedding is quicker on repeated words, and a
//! ReLU's sparsity follows its input. So these imitate the real distributions.

use fathomer_tensor::{Tensor, Tensors};
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use sha2::{Digest, Sha256};

use crate::babi::{Encoder, Question, Story};
use crate::samples::{Opened, Request, Samples, stream};
use crate::{DataError, Facts, Random, reviews};

pub(crate) const SAMPLES: usize = 1024;

/// Words by Zipf's law, in reviews with about the real median length of 175 words.
pub(crate) fn reviews(facts: Facts, seed: u64) -> Opened {
    const DISTINCT_WORDS: f64 = 88_000.0;
    let (random, Facts { vocabulary, words, .. }) = (&mut ChaCha8Rng::seed_from_u64(seed), facts);
    let mut tokens = Vec::new();
    for _ in 0..SAMPLES {
        let length = 50.0 * 12.0_f64.powf(random.random());
        let ids = (0..length as usize)
            .map(|_| reviews::FIRST_WORD - 1 + DISTINCT_WORDS.powf(random.random()) as u32);
        reviews::push_review(&mut tokens, ids, vocabulary, words);
    }
    let labels = (0..SAMPLES).map(|_| random.random_range(0..2)).collect();
    Opened::generated(facts, reviews::columns(tokens, labels, words))
}

/// Stories like those of task 1, with true answers.
pub(crate) fn stories(facts: Facts, memories: usize, seed: u64) -> Opened {
    const PEOPLE: [&str; 4] = ["daniel", "john", "mary", "sandra"];
    const MOVES: [&str; 5] = ["journeyed", "moved", "travelled", "went", "went back"];
    const ROOMS: [&str; 6] = ["bathroom", "bedroom", "garden", "hallway", "kitchen", "office"];
    const QUESTIONS: usize = 4;
    let random = &mut ChaCha8Rng::seed_from_u64(seed);
    let sentence = |text: String| text.split(' ').map(str::to_owned).collect();
    let mut story = || {
        let (mut story, mut visits) = (Story::default(), Vec::new());
        for _ in 0..QUESTIONS {
            for _ in 0..2 {
                let [person, moved, room] = [&PEOPLE[..], &MOVES, &ROOMS]
                    .map(|choices| *choices.choose(random).expect("there are choices"));
                story.statements.push(sentence(format!("{person} {moved} to the {room}")));
                visits.retain(|&(who, _)| who != person);
                visits.push((person, room));
            }
            let (person, room) = visits.choose(random).expect("someone has moved");
            let (told, words) = (story.statements.len(), sentence(format!("where is {person}")));
            story.questions.push(Question { told, words, answer: (*room).to_owned() });
        }
        story
    };
    let stories: Vec<_> = (0..SAMPLES / QUESTIONS).map(|_| story()).collect();
    let phrases = PEOPLE.into_iter().chain(MOVES).chain(ROOMS).chain(["to the", "where is"]);
    let vocabulary = phrases.flat_map(|phrase| phrase.split(' ')).collect();
    let encoder = Encoder::with_vocabulary(vocabulary, facts.words);
    Opened::generated(facts, encoder.columns(&stories, memories))
}

pub(crate) fn random(source: Random, facts: Facts, seed: u64) -> Opened {
    Opened::generated(facts, Uniform { source, classes: facts.classes as i64, seed })
}

/// Values are uniform with mean 0 and variance 1; ids and labels are uniform too.
struct Uniform {
    source: Random,
    classes: i64,
    seed: u64,
}

impl Uniform {
    fn draw<T>(&self, rows: &[usize], width: usize, one: impl Fn(&mut ChaCha8Rng) -> T) -> Vec<T> {
        let mut values = Vec::with_capacity(rows.len() * width);
        for &row in rows {
            let random = &mut stream("uniform", [self.seed, row as u64, 0]);
            values.extend((0..width).map(|_| one(random)));
        }
        values
    }
}

impl Samples for Uniform {
    fn count(&self) -> usize {
        SAMPLES
    }

    fn batch(&self, &Request { rows, .. }: &Request<'_>) -> Result<Tensors, DataError> {
        let scale = 12_f32.sqrt();
        let values = |shape: &[usize]| {
            let value = |random: &mut ChaCha8Rng| (random.random::<f32>() - 0.5) * scale;
            let values = self.draw(rows, shape.iter().product(), value);
            Tensor::f32([&[rows.len()], shape].concat(), values)
        };
        let (name, input) = match self.source {
            Random::Values(ref shape) => ("x", values(shape)),
            Random::Features { width, .. } => ("features", values(&[width])),
            Random::Images { side, .. } => ("images", values(&[3, side, side])),
            Random::Tokens { length, .. } => {
                let ids = self.draw(rows, length, |random| random.random_range(0..self.classes));
                ("tokens", Tensor::i64([rows.len(), length], ids))
            }
        };
        let label =
            |&row| stream("label", [self.seed, row as u64, 0]).random_range(0..self.classes);
        let labels = Tensor::i64([rows.len()], rows.iter().map(label).collect());
        Ok([(name.to_owned(), input), ("labels".to_owned(), labels)].into())
    }

    fn hash(&self, rows: &[usize], hasher: &mut Sha256) {
        hasher.update(format!("{:?} {} {}", self.source, self.seed, rows.len()));
    }
}
