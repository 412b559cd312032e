use fathomer_data::{Facts, Source, Split};
use fathomer_tensor::Tensor;

use crate::fixtures::*;

#[test]
fn reviews_are_ranked_cut_and_padded() {
    // By frequency and then first use: film 4, bad 5, a 6, it's 7; café and br are past 8 ids.
    let folder = Folder::with(&imdb());
    let train = folder.open(&IMDB, "", Split::Train);
    let rows = [[2, 4, 2, 6, 4], [1, 5, 5, 4, 0], [1, 4, 0, 0, 0]];
    assert_eq!(whole(&train, "tokens"), Tensor::i64([3, 5], rows.concat()));
    assert_eq!(whole(&train, "labels"), Tensor::i64([3], vec![0, 0, 1]));
    let test = folder.open(&Source::Imdb { vocabulary: 100, words: 5 }, "", Split::Test);
    let rows = [[1, 2, 2, 2, 5], [1, 7, 4, 0, 0]];
    assert_eq!(whole(&test, "tokens"), Tensor::i64([2, 5], rows.concat()));
}

#[test]
fn stories_are_told_most_recent_first() {
    // away 1, bathroom 2, bill 3, is 4, left 5, mary 6, moved 7, s,e 8, the 9, to 10, went 11,
    // where 12, zoë 13.
    let folder = Folder::with(&babi(STORIES.as_bytes()));
    let train = folder.open(&BABI, "", Split::Train);
    let (moved, went, left) = ([6, 7, 10, 9, 2], [13, 11, 1, 0, 0], [6, 5, 0, 0, 0]);
    let story = [went, moved, left, went, left, [0; 5]].concat();
    assert_eq!(whole(&train, "story"), Tensor::i64([3, 2, 5], story));
    let question = [[12, 4, 6, 0, 0], [12, 4, 13, 0, 0], [12, 4, 6, 0, 0]].concat();
    assert_eq!(whole(&train, "question"), Tensor::i64([3, 5], question));
    assert_eq!(whole(&train, "answer"), Tensor::i64([3], vec![2, 1, 8]));
    let facts = Facts { classes: 14, vocabulary: 14, words: 5 };
    assert_eq!((train.facts(), folder.open(&BABI, "", Split::Test).facts()), (facts, facts));
}

/// The same text as editors and other systems save it.
fn saved_forms(text: &str) -> Vec<Vec<u8>> {
    let marked = format!("\u{feff}{text}");
    vec![
        marked.clone().into(),
        text.replace('\n', "\r\n").into(),
        text.replace('\n', "\r").into(),
        text.replace('\n', " \n\n").into(),
        text.replace('\t', "    ").into(),
        text.trim_end().into(),
        text.replace('é', "e\u{301}").replace('ë', "e\u{308}").into(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        text.chars().map(|letter| u8::try_from(letter).unwrap()).collect(),
    ]
}

#[test]
fn every_saved_form_reads_like_clean_text() {
    let roomy = Source::Imdb { vocabulary: 100, words: 10 };
    let reviews = [files([("train/pos/1_9.txt", "Café\ncafé it's\n".as_bytes())]), imdb()].concat();
    for (source, clean) in [(BABI, babi(STORIES.as_bytes())), (roomy, reviews)] {
        let hash = |files: &Files| Folder::with(files).open(&source, "", Split::Train).hash();
        for (form, bytes) in saved_forms(str::from_utf8(&clean[0].1).unwrap()).iter().enumerate() {
            let mut files = clean.clone();
            files[0].1.clone_from(bytes);
            assert_eq!(hash(&files), hash(&clean), "form {form} of {source:?}");
        }
    }
}

#[test]
fn a_bad_story_is_refused_at_its_line() {
    let long = format!("1 {}.", "word ".repeat(101));
    for (text, cause) in [
        ("Mary left.\n", "line 1: it does not start with 1"),
        ("1 Mary left.\r\n3 Where?\taway\t1\r\n", "line 2: it starts with neither 1 nor 2"),
        ("1 Mary left.\n2 Where is Mary?\taw", "line 2: the question lacks"),
        ("1 Mary left.\n2 Where?\tfar away\t1", "line 2: the answer is not one word"),
        ("1 Mary left.\n2 Where?\taway\t1\n3 Mary mo", "cut short"),
        ("1\n", "line 1: the sentence has no words"),
        ("\n\n", "cut short"),
        ("1 Mary\0\0\0\0", "not text"),
        (&long, "more than 100 words"),
    ] {
        Folder::with(&babi(text.as_bytes())).assert_refused(&BABI, "", &["fact_train.txt", cause]);
    }
}

#[test]
fn missing_text_is_refused() {
    let stories = Folder::with(&babi(STORIES.as_bytes()));
    stories.assert_refused(&Source::Babi { task: 2, memories: 2 }, "", &["qa2_*_train.txt"]);
    stories.assert_refused(&Source::Babi { task: 21, memories: 2 }, "", &["`task`", "1 to 20"]);
    Folder::with(&imdb()[2..].into()).assert_refused(&IMDB, "", &["neg", "no reviews"]);
    let blank = [imdb(), files([("train/pos/7_7.txt", b" \r\n")])].concat();
    Folder::with(&blank).assert_refused(&IMDB, "", &["7_7.txt", "no words"]);
}
