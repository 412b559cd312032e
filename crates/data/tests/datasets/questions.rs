//! SQuAD, and plain text, which shares its tokenizers.

use fathomer_data::{Dataset, IGNORED, Metric, Source, Split, SquadWords, Tokens};
use fathomer_tensor::Tensor;
use serde_json::json;

use crate::fixtures::*;

const WORDS: Source =
    Source::SquadWords(SquadWords { context_length: 8, question_length: 4, vectors: None });
const VOCABULARY: [&str; 9] =
    ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "<|endoftext|>", "Zoë", "likes", "red", "tea"];

fn article(answer: &str, start: i64) -> Vec<u8> {
    let asked =
        json!({"question": "Zoë likes?", "answers": [{"text": answer, "answer_start": start}]});
    let paragraph = json!({"context": "Zoë likes red tea.", "qas": [asked]});
    serde_json::to_vec_pretty(&json!({"data": [{"paragraphs": [paragraph]}]})).unwrap()
}

pub fn squad() -> Files {
    files([("train-v1.1.json", &article("red tea", 10)), ("dev-v1.1.json", &article("tea", 14))])
}

/// The folder holds the tokenizer.
fn tokens(length: usize) -> (Folder, Tokens) {
    let vocab: serde_json::Map<_, _> =
        VOCABULARY.iter().zip(0..).map(|(&word, id)| (word.into(), id.into())).collect();
    let model = json!({"type": "WordLevel", "vocab": vocab, "unk_token": "[UNK]"});
    let published =
        json!({"version": "1.0", "model": model, "pre_tokenizer": {"type": "Whitespace"}})
            .to_string();
    let folder = Folder::with(&files([("tokenizer.json", published.as_bytes())]));
    let tokenizer = Some(folder.path("tokenizer.json"));
    (folder, Tokens { repository: "owner/name", tokenizer, vocabulary: VOCABULARY.len(), length })
}

/// F1, where the model points at these places.
fn f1(dataset: &Dataset, input: &str, span: [usize; 2]) -> f64 {
    let (batch, mut scorer) = (dataset.test_batch(1, 0).unwrap(), dataset.scorer(Metric::F1));
    let length = batch.tensors[input].shape()[1];
    let peak =
        |place| Tensor::f32([1, length], (0..length).map(|at| f32::from(at == place)).collect());
    let outputs =
        [("start_logits".to_owned(), peak(span[0])), ("end_logits".to_owned(), peak(span[1]))];
    scorer.add(&batch, &outputs.into()).unwrap();
    scorer.finish().unwrap()[&Metric::F1]
}

#[test]
fn answers_are_placed_in_words_and_in_tokens() {
    let (folder, (_tokenizer, tokens)) = (Folder::with(&squad()), tokens(200));
    let words = folder.open(&WORDS, "", Split::Train);
    assert_eq!(
        [ids(&words, "start"), ids(&words, "end"), ids(&words, "context_lengths")],
        [[2], [3], [5]]
    );
    assert_eq!(
        [[2, 3], [3, 3], [0, 1]].map(|span| f1(&words, "context", span)),
        [1.0, 2.0 / 3.0, 0.0]
    );
    assert_eq!(words.encoding_hash(), folder.open(&WORDS, "", Split::Test).encoding_hash());

    let test = folder.open(&Source::SquadTokens(tokens), "", Split::Test);
    assert_eq!(ids(&test, "tokens"), [2, 5, 6, 1, 3, 5, 6, 7, 8, 1, 3, 0]);
    assert_eq!((ids(&test, "start"), f1(&test, "tokens", [8, 8])), (vec![8], 1.0));
    assert_any_saved_form_reads_alike(&WORDS, &squad());
    assert_any_packing_reads_alike(&WORDS, &squad());
}

#[test]
fn word_vectors_choose_the_vocabulary() {
    let glove = Folder::with(&files([("glove.txt", b"other 9 9\ntea 1 2\r\nZo\xc3\xab 3 4\n")]));
    let source = SquadWords {
        context_length: 8,
        question_length: 4,
        vectors: Some(glove.path("glove.txt")),
    };
    let train = Folder::with(&squad()).open(&Source::SquadWords(source), "", Split::Train);
    assert_eq!(
        train.word_vectors(),
        Some(Tensor::f32([4, 2], vec![0.0, 0.0, 0.0, 0.0, 3.0, 4.0, 1.0, 2.0]))
    );
    assert_eq!(ids(&train, "context")[..5], [2, 1, 1, 3, 1]);
}

#[test]
fn a_bad_question_is_refused_and_a_misplaced_answer_counted() {
    let with = |bytes: &[u8]| {
        Folder::with(&[files([("train.json", bytes)]), squad()[1..].into()].concat())
    };
    with(&article("coffee", 0)).assert_refused(
        &WORDS,
        "",
        &["train.json", "Zoë likes?", "not in its passage"],
    );
    with(&article("tea", 14)[..90]).assert_refused(&WORDS, "", &["train.json", "cut short"]);
    with(b"[1]").assert_refused(&WORDS, "", &["train.json", "not SQuAD"]);
    assert_noted(
        &with(&article("tea", 15)).open(&WORDS, "", Split::Train),
        "not at their `answer_start`",
    );
}

#[test]
fn every_token_of_a_text_is_predicted_once() {
    let (_tokenizer, tokens) = tokens(4);
    let texts = files([
        ("a.txt", "Zoë likes\nred".as_bytes()),
        ("b.md", b"red tea"),
        ("README.md", b"tea"),
    ]);
    let source = Source::Text(tokens);
    let all = Folder::with(&texts).open(&source, "", Split::Scored);
    assert_eq!(ids(&all, "tokens")[..5], [5, 6, 7, 4, 7]);
    assert_eq!(ids(&all, "next"), [6, 7, 4, 7, 8, IGNORED, IGNORED, IGNORED]);
    assert_noted(&all, "README.md");
    let (mut scorer, uniform) =
        (all.scorer(Metric::Perplexity), Tensor::f32([3, 4, 9], vec![1.0; 108]));
    scorer.add(&all.test_batch(3, 0).unwrap(), &[("logits".to_owned(), uniform)].into()).unwrap();
    assert!((scorer.finish().unwrap()[&Metric::Perplexity] - 9.0).abs() < 1e-5);
    assert_any_saved_form_reads_alike(&source, &texts);
    assert_any_packing_reads_alike(&source, &texts);
}
