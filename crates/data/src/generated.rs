//! Seeded stand-ins for each dataset.
//!
//! Values matter to timing as well as shapes: an embedding is quicker on repeated words, and a
//! ReLU's sparsity follows its input. So these imitate the real distributions.

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::babi::{Encoder, Question, Story};
use crate::dataset::Column;
use crate::{Source, cifar, imdb, mnist};

const SAMPLES: usize = 1024;

pub(crate) fn columns(source: &Source, seed: u64) -> Vec<Column> {
    let random = &mut ChaCha8Rng::seed_from_u64(seed);
    match *source {
        Source::Cifar10 => images(random, cifar::SHAPE, photograph),
        Source::Mnist => images(random, mnist::SHAPE, pen_stroke),
        Source::Imdb { vocabulary, words } => reviews(random, vocabulary, words),
        Source::Babi { memories, .. } => stories(random, memories, source.usual_facts().words),
    }
}

fn images(
    random: &mut ChaCha8Rng,
    shape: [usize; 3],
    draw: fn(&mut ChaCha8Rng, &mut [u8]),
) -> Vec<Column> {
    let size = shape.iter().product();
    let mut pixels = vec![0; SAMPLES * size];
    pixels.chunks_mut(size).for_each(|image| draw(random, image));
    let labels: Vec<_> = (0..SAMPLES).map(|_| random.random_range(0..10)).collect();
    Column::labelled_images(shape, pixels, &labels)
}

/// Smooth light and shade that the three planes share, with a tint for each and some grain.
fn photograph(random: &mut ChaCha8Rng, image: &mut [u8]) {
    const SIDE: usize = cifar::SHAPE[1];
    let mut wave = || {
        let (frequency, phase) = (random.random_range(0.05..0.5), random.random_range(0.0..6.3));
        std::array::from_fn::<_, SIDE, _>(|at| 50.0 * f32::sin(frequency * at as f32 + phase))
    };
    let (down, across) = (wave(), wave());
    random.fill(image);
    for plane in image.chunks_mut(SIDE * SIDE) {
        let tint = random.random_range(70.0..170.0);
        for (row, down) in plane.chunks_mut(SIDE).zip(down) {
            for (pixel, across) in row.iter_mut().zip(across) {
                *pixel = (tint + down + across + f32::from(*pixel) / 8.0 - 16.0) as u8;
            }
        }
    }
}

/// A wandering white line with soft edges, on black, inside MNIST's margin.
fn pen_stroke(random: &mut ChaCha8Rng, image: &mut [u8]) {
    const SIDE: usize = mnist::SHAPE[1];
    let mut point = || [random.random_range(5.0..23.0_f32), random.random_range(5.0..23.0)];
    let corners: [_; 6] = std::array::from_fn(|_| point());
    for line in corners.windows(2) {
        for step in 0..16 {
            let along =
                |axis: usize| line[0][axis] + (line[1][axis] - line[0][axis]) * step as f32 / 16.0;
            let (y, x) = (along(0), along(1));
            for row in y as usize - 1..=y as usize + 2 {
                for column in x as usize - 1..=x as usize + 2 {
                    let ink = 255.0 * (1.9 - (row as f32 - y).hypot(column as f32 - x));
                    let pixel = &mut image[row * SIDE + column];
                    *pixel = (*pixel).max(ink as u8);
                }
            }
        }
    }
}

/// Words by Zipf's law, in reviews with about the real median length of 175 words.
fn reviews(random: &mut ChaCha8Rng, vocabulary: usize, words: usize) -> Vec<Column> {
    const DISTINCT_WORDS: f64 = 88_000.0;
    let mut tokens = Vec::new();
    for _ in 0..SAMPLES {
        let length = 50.0 * 12.0_f64.powf(random.random());
        let ids = (0..length as usize)
            .map(|_| imdb::FIRST_WORD - 1 + DISTINCT_WORDS.powf(random.random()) as u32);
        imdb::push_review(&mut tokens, ids, vocabulary, words);
    }
    imdb::columns(tokens, (0..SAMPLES).map(|_| random.random_range(0..2)).collect(), words)
}

/// Stories like those of task 1, with true answers.
fn stories(random: &mut ChaCha8Rng, memories: usize, words: usize) -> Vec<Column> {
    const PEOPLE: [&str; 4] = ["daniel", "john", "mary", "sandra"];
    const MOVES: [&str; 5] = ["journeyed", "moved", "travelled", "went", "went back"];
    const ROOMS: [&str; 6] = ["bathroom", "bedroom", "garden", "hallway", "kitchen", "office"];
    const QUESTIONS: usize = 4;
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
    Encoder::with_vocabulary(vocabulary, words).columns(&stories, memories)
}
