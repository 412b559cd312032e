//! Seeded stand-ins for passages and questions. A word is written as its id, so answers can be graded.

use rand::Rng;

use super::passages::{Passages, Question};
use super::words::{self, FIRST_ID, Words};
use super::{InTokens, InWords};
use crate::generated::SAMPLES;
use crate::samples::{Opened, stream};
use crate::text::Lexicon;
use crate::text::ids::zipf;
use crate::{Facts, SquadWords, Tokens};

const QUESTIONS_A_PASSAGE: usize = 4;
/// BERT's `[CLS]`, `[SEP]` and `[PAD]`.
const MARKS: [u32; 3] = [101, 102, 0];

pub(crate) fn in_words(source: &SquadWords, facts: Facts, seed: u64) -> Opened {
    let (fixed, mut lexicon) =
        ([source.context_length, source.question_length], Lexicon::default());
    let mut passages = passages(fixed, facts.vocabulary - FIRST_ID as usize, seed);
    let words = Words::new(&mut passages, &mut lexicon);
    let ids: Vec<_> = lexicon.words().iter().map(|word| FIRST_ID + id(word)).collect();
    let spell = |&word: &u32| {
        let random = &mut stream("spelling", [word.into(), 0, 0]);
        // Frequent words are short.
        let length = 1 + word.ilog2() as usize / 2 + random.random_range(0..2);
        let letters = facts.alphabet - FIRST_ID as usize;
        std::array::from_fn(
            |at| if at < length { (FIRST_ID + zipf(letters, random)) as u8 } else { 0 },
        )
    };
    let spellings = ids.iter().map(spell).collect();
    Opened::generated(facts, InWords { passages, fixed, words, ids, spellings, vectors: None })
}

/// Each question has one window. SQuAD's mean is about 170 tokens in 384.
pub(crate) fn in_tokens(source: &Tokens, facts: Facts, seed: u64) -> Opened {
    const QUESTION: usize = 20;
    let marks = MARKS.map(|mark| mark.min(facts.vocabulary as u32 - 1));
    let mut passages = passages([source.length * 5 / 9, QUESTION], facts.vocabulary - 1, seed);
    passages.spans = passages.texts.iter().map(|text| words::spans(text)).collect();
    let ids = |text: &String| text.split(' ').map(|word| 1 + id(word)).collect();
    let passage_ids = passages.texts.iter().map(ids).collect();
    let question_ids = passages.questions.iter().map(|question| ids(&question.text)).collect();
    let samples = InTokens::new(passages, [passage_ids, question_ids], marks, source.length);
    Opened::generated(facts, samples)
}

fn id(word: &str) -> u32 {
    word.parse().expect("a generated word is a number")
}

/// From two fifths of the lengths to all of them, with answers of up to five words.
fn passages([passage_length, question_length]: [usize; 2], words: usize, seed: u64) -> Passages {
    let mut passages = Passages::default();
    for passage in 0..SAMPLES / QUESTIONS_A_PASSAGE {
        let random = &mut stream("passage", [seed, passage as u64, 0]);
        let text = sentence(passage_length, words, random);
        let spans = words::spans(&text);
        for _ in 0..QUESTIONS_A_PASSAGE {
            let first = random.random_range(0..spans.len());
            let last = random.random_range(first..spans.len().min(first + 5));
            let span = spans[first].start..spans[last].end;
            let answers = vec![text[span.clone()].to_owned()];
            let text = sentence(question_length, words, random);
            passages.questions.push(Question { passage, text, answers, span });
        }
        passages.texts.push(text);
    }
    passages
}

fn sentence(most: usize, words: usize, random: &mut impl Rng) -> String {
    let length = random.random_range((2 * most).div_ceil(5)..=most);
    (0..length).map(|_| zipf(words, random).to_string()).collect::<Vec<_>>().join(" ")
}
