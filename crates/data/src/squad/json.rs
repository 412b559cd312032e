//! SQuAD's JSON: articles of paragraphs, each with its questions.

use std::ops::Range;
use std::path::Path;

use serde::Deserialize;

use super::passages::{Passages, Question};
use super::words::spans;
use crate::DataError;

/// SQuAD's longest passage has about 800.
const MAX_PASSAGE_WORDS: usize = 2_000;
const MAX_QUESTION_WORDS: usize = 200;

#[derive(Deserialize)]
struct Articles {
    data: Vec<Article>,
}

#[derive(Deserialize)]
struct Article {
    paragraphs: Vec<Paragraph>,
}

#[derive(Deserialize)]
struct Paragraph {
    context: String,
    qas: Vec<Asked>,
}

#[derive(Deserialize)]
struct Asked {
    question: String,
    answers: Vec<Answer>,
}

#[derive(Deserialize)]
struct Answer {
    text: String,
    /// In characters.
    answer_start: i64,
}

#[derive(Default)]
pub(super) struct Parsed {
    /// The sound questions.
    pub passages: Passages,
    pub problems: Vec<DataError>,
    pub notes: Vec<String>,
}

pub(super) fn parse(path: &Path, text: &str) -> Result<Parsed, DataError> {
    let articles: Articles = serde_json::from_str(text).map_err(|error| match error.is_eof() {
        true => DataError::damaged(path, format!("the file is cut short ({error})")),
        false => {
            let remedy = "lay it out as SQuAD does, in `data`, `paragraphs`, `context` and `qas`";
            DataError::invalid(path, format!("this is not SQuAD's JSON ({error})"), remedy)
        }
    })?;
    let (mut parsed, mut unanswerable, mut misplaced) = (Parsed::default(), 0, 0);
    for Paragraph { context, qas } in articles.data.into_iter().flat_map(|it| it.paragraphs) {
        let Passages { texts, questions, .. } = &mut parsed.passages;
        let (before, words) = (questions.len(), spans(&context).len());
        for asked in qas {
            let Some(answer) = asked.answers.first() else {
                unanswerable += 1;
                continue;
            };
            match check(&asked.question, words).and_then(|()| locate(answer, &context)) {
                Ok((span, is_where_said)) => {
                    misplaced += usize::from(!is_where_said);
                    let answers = asked.answers.into_iter().map(|answer| answer.text).collect();
                    let (passage, text) = (texts.len(), asked.question);
                    questions.push(Question { passage, text, answers, span });
                }
                Err(cause) => {
                    let start: String = asked.question.chars().take(80).collect();
                    let cause = format!("the question {start:?} {cause}");
                    parsed.problems.push(DataError::invalid(path, cause, "mend it, or remove it"));
                }
            }
        }
        if questions.len() > before {
            texts.push(context);
        }
    }
    let name = path.file_name().unwrap_or_default().display();
    if unanswerable > 0 {
        parsed
            .notes
            .push(format!("Questions of {name} left out for having no answer: {unanswerable}."));
    }
    if misplaced > 0 {
        parsed.notes.push(format!(
            "Answers of {name} that are not at their `answer_start`, and are taken from the nearest \
             place that has their text: {misplaced}."
        ));
    }
    Ok(parsed)
}

fn check(question: &str, passage_words: usize) -> Result<(), String> {
    match spans(question).len() {
        0 => Err("has no words".into()),
        words if words > MAX_QUESTION_WORDS => {
            Err(format!("has more than {MAX_QUESTION_WORDS} words"))
        }
        _ if passage_words > MAX_PASSAGE_WORDS => {
            Err(format!("has a passage of more than {MAX_PASSAGE_WORDS} words"))
        }
        _ => Ok(()),
    }
}

/// The answer's bytes, and whether they are where the file says. Tools that count in bytes or in
/// UTF-16 put them a little off.
fn locate(answer: &Answer, context: &str) -> Result<(Range<usize>, bool), String> {
    if answer.text.trim().is_empty() {
        return Err("has an empty answer".into());
    }
    let said = context.char_indices().nth(answer.answer_start.max(0) as usize);
    let said = said.map_or(context.len(), |(at, _)| at);
    let start = match context[said..].starts_with(&answer.text) {
        true => Some(said),
        false => {
            context.match_indices(&answer.text).map(|(at, _)| at).min_by_key(|at| at.abs_diff(said))
        }
    };
    let start = start.ok_or("has an answer that is not in its passage")?;
    Ok((start..start + answer.text.len(), start == said))
}
