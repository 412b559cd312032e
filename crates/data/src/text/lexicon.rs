//! Gives words numbers, and ranks them by how often training has them.

use std::cmp::Reverse;

use foldhash::HashMap;

/// Numbers words in the order that they are met.
#[derive(Default)]
pub(crate) struct Lexicon {
    numbers: HashMap<String, u32>,
    words: Vec<String>,
}

impl Lexicon {
    pub fn number(&mut self, word: &str) -> u32 {
        self.find(word).unwrap_or_else(|| {
            let number = self.words.len() as u32;
            self.numbers.insert(word.to_owned(), number);
            self.words.push(word.to_owned());
            number
        })
    }

    pub fn find(&self, word: &str) -> Option<u32> {
        self.numbers.get(word).copied()
    }

    /// By number.
    pub fn words(&self) -> &[String] {
        &self.words
    }

    /// The numbers that are used at least so often, the most frequent first. Equally frequent ones
    /// are in the order of their first use.
    pub fn ranked<'a>(&self, uses: impl IntoIterator<Item = &'a u32>, least: usize) -> Vec<u32> {
        let (mut counts, mut ranked) = (vec![0; self.words.len()], Vec::new());
        for &number in uses {
            if counts[number as usize] == 0 {
                ranked.push(number);
            }
            counts[number as usize] += 1;
        }
        ranked.retain(|&number| counts[number as usize] >= least);
        ranked.sort_by_key(|&number| Reverse(counts[number as usize]));
        ranked
    }

    /// Each number's id: from `first` on for the `known` ones, and else `unknown`.
    pub fn ids(&self, known: &[u32], first: u32, unknown: u32) -> Vec<u32> {
        let mut ids = vec![unknown; self.words.len()];
        for (id, &number) in (first..).zip(known) {
            ids[number as usize] = id;
        }
        ids
    }

    pub fn spelt<'a>(&'a self, numbers: &'a [u32]) -> impl Iterator<Item = &'a str> {
        numbers.iter().map(|&number| self.words[number as usize].as_str())
    }
}
