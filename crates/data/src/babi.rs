//! The bAbI tasks: numbered lines of statements and questions, where line 1 starts a story.

use std::collections::BTreeSet;
use std::path::Path;

use crate::columns::Column;
use crate::file::{File, for_each_word};
use crate::layout::{Files, Layout};
use crate::samples::Opened;
use crate::{DataError, Facts, Kind, Split, Survey};

/// The longest published sentence has 11 words.
const MAX_WORDS: usize = 100;

const LAYOUT: Layout = Layout {
    dataset: "bAbI",
    expected: "tasks_1-20_v1-2.tar.gz, or of the folder that holds qa1_*_train.txt",
    names: &["en", "en10k", "tasks120v12", "babitasks120v12", "babi"],
    folders: &[""],
    owns: |name| {
        name.starts_with("qa") && (name.ends_with("_train.txt") || name.ends_with("_test.txt"))
    },
};

pub(crate) type Sentence = Vec<String>;

#[derive(Default)]
pub(crate) struct Story {
    pub statements: Vec<Sentence>,
    pub questions: Vec<Question>,
}

pub(crate) struct Question {
    /// How many of the story's statements come before it.
    pub told: usize,
    pub words: Sentence,
    pub answer: String,
}

pub(crate) fn open(
    path: &Path,
    split: Split,
    task: u8,
    memories: usize,
) -> Result<Opened, DataError> {
    let prefix = format!("qa{task}_");
    let found = LAYOUT.read(path, &|_, name| name.starts_with(&prefix))?;
    let train = parse(split_file(&found, &prefix, "_train.txt")?)?;
    let test = parse(split_file(&found, &prefix, "_test.txt")?)?;
    let encoder = Encoder::new(train.iter().chain(&test));
    let stories = match split {
        Split::Train => &train,
        Split::Test | Split::Scored => &test,
    };
    Column::check_size(&found.root, questions(stories), memories * encoder.words)?;
    let size = if questions(&train) == 10_000 { "-10k" } else { "" };
    let columns = encoder.columns(stories, memories);
    Ok(Opened::new(format!("babi-qa{task}{size}"), encoder.facts(), columns)
        .encoding(&encoder.vocabulary))
}

pub(crate) fn survey(path: &Path) -> Option<Survey> {
    let found = LAYOUT.read(path, &|_, _| true);
    if found.as_ref().is_err_and(|e| e.is_absent() || matches!(e, DataError::Crowded { .. })) {
        return None;
    }
    let mut survey = Survey::new(Kind::Babi, path);
    let Some(Files { root, mut files }) = survey.sound(found) else { return Some(survey) };
    let mut tasks = Vec::new();
    for task in 1..=20 {
        let prefix = format!("qa{task}_");
        let of_task = files.extract_if(.., |file| file.name().to_lowercase().starts_with(&prefix));
        let found = Files { root: root.clone(), files: of_task.collect() };
        if found.files.is_empty() {
            continue;
        }
        tasks.push(task.to_string());
        for split in ["train", "test"] {
            let stories = split_file(&found, &prefix, &format!("_{split}.txt")).and_then(parse);
            let sound = survey.sound(stories).map_or(0, |stories| questions(&stories));
            survey.count(Some(split), sound);
        }
    }
    survey.notes.push(format!("The tasks here are {}.", tasks.join(", ")));
    (!tasks.is_empty()).then_some(Survey { path: root, ..survey })
}

fn questions(stories: &[Story]) -> usize {
    stories.iter().map(|story| story.questions.len()).sum()
}

fn split_file<'a>(found: &'a Files, prefix: &str, ending: &str) -> Result<&'a File, DataError> {
    let files = found.matching(&format!("{prefix}*{ending}"), |name| name.ends_with(ending))?;
    match files[..] {
        [first, second, ..] => {
            Err(DataError::Ambiguous { first: first.path.clone(), second: second.path.clone() })
        }
        _ => Ok(files[0]),
    }
}

fn parse(file: &File) -> Result<Vec<Story>, DataError> {
    let text = file.lines()?;
    let mut stories = Vec::new();
    let (mut previous, mut ends_with_question) = (0, false);
    for (index, line) in text.lines().enumerate() {
        let line = line.trim();
        if line.is_empty() {
            continue;
        }
        let at_line = |cause: String| {
            let cause = format!("line {}: {cause}", index + 1);
            DataError::invalid(&file.path, cause, "mend it, or download the dataset again")
        };
        let (number, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        match number.parse::<usize>() {
            Ok(1) => {
                stories.push(Story::default());
                previous = 1;
            }
            Ok(number) if number == previous + 1 => previous = number,
            _ if previous == 0 => return Err(at_line("it does not start with 1".to_owned())),
            _ => return Err(at_line(format!("it starts with neither 1 nor {}", previous + 1))),
        }
        let story = stories.last_mut().expect("the first line starts a story");
        ends_with_question = rest.contains('?');
        add_line(story, rest).map_err(at_line)?;
    }
    match ends_with_question {
        true => Ok(stories),
        false => Err(file.damaged("it is cut short: it does not end with a question")),
    }
}

fn add_line(story: &mut Story, line: &str) -> Result<(), String> {
    let Some((question, reply)) = line.split_once('?') else {
        story.statements.push(sentence(line)?);
        return Ok(());
    };
    let mut fields = reply.split_whitespace();
    let (Some(answer), Some(fact)) = (fields.next(), fields.next()) else {
        return Err("the question lacks its answer or its supporting facts".to_owned());
    };
    if [fact].into_iter().chain(fields).any(|fact| fact.parse::<usize>().is_err()) {
        return Err("the answer is not one word followed by line numbers".to_owned());
    }
    let (told, answer) = (story.statements.len(), answer.to_lowercase());
    story.questions.push(Question { told, words: sentence(question)?, answer });
    Ok(())
}

fn sentence(text: &str) -> Result<Sentence, String> {
    let mut words = Vec::new();
    for_each_word(text, |word| {
        if words.len() <= MAX_WORDS {
            words.push(word.to_owned());
        }
    });
    match words.len() {
        0 => Err("the sentence has no words".to_owned()),
        1..=MAX_WORDS => Ok(words),
        _ => Err(format!("the sentence has more than {MAX_WORDS} words")),
    }
}

/// Gives words their ids: from 1, in alphabetical order.
pub(crate) struct Encoder<'a> {
    vocabulary: Vec<&'a str>,
    words: usize,
}

impl<'a> Encoder<'a> {
    fn new(stories: impl Iterator<Item = &'a Story>) -> Self {
        let (mut vocabulary, mut words) = (BTreeSet::new(), 0);
        for story in stories {
            for sentence in story.statements.iter().chain(story.questions.iter().map(|q| &q.words))
            {
                words = words.max(sentence.len());
                vocabulary.extend(sentence.iter().map(String::as_str));
            }
            vocabulary.extend(story.questions.iter().map(|question| question.answer.as_str()));
        }
        Self::with_vocabulary(vocabulary, words)
    }

    pub fn with_vocabulary(vocabulary: BTreeSet<&'a str>, words: usize) -> Self {
        Self { vocabulary: vocabulary.into_iter().collect(), words }
    }

    fn facts(&self) -> Facts {
        let vocabulary = self.vocabulary.len() + 1;
        Facts { classes: vocabulary, vocabulary, words: self.words, ..Facts::default() }
    }

    pub fn columns(&self, stories: &[Story], memories: usize) -> Vec<Column> {
        let (mut told, mut asked, mut answers) = (Vec::new(), Vec::new(), Vec::new());
        for story in stories {
            let statements: Vec<_> = story.statements.iter().map(|s| self.padded(s)).collect();
            for question in &story.questions {
                answers.push(self.id(&question.answer));
                asked.extend(self.padded(&question.words));
                told.extend(statements[..question.told].iter().rev().take(memories).flatten());
                told.resize(answers.len() * memories * self.words, 0);
            }
        }
        vec![
            Column::ids("story", &[memories, self.words], told),
            Column::ids("question", &[self.words], asked),
            Column::ids("answer", &[], answers),
        ]
    }

    fn id(&self, word: &str) -> u32 {
        1 + self.vocabulary.binary_search(&word).expect("the vocabulary has every word") as u32
    }

    fn padded(&self, sentence: &Sentence) -> Vec<u32> {
        let ids = sentence.iter().map(|word| self.id(word));
        ids.chain(std::iter::repeat(0)).take(self.words).collect()
    }
}
