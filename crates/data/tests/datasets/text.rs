use fathomer_data::{Facts, Source, Split};
use fathomer_tensor::Tensor;

use crate::fixtures::*;

const ROOMY: Source = Source::Imdb { vocabulary: 100, words: 10 };

#[test]
fn reviews_are_ranked_cut_and_padded() {
    // By frequency and then first use: film 4, bad 5, a 6, it's 7; café and br are past 8 ids.
    let folder = Folder::with(&imdb());
    let train = folder.open(&IMDB, "", Split::Train);
    let rows = [[2, 4, 2, 6, 4], [1, 5, 5, 4, 0], [1, 4, 0, 0, 0]];
    assert_eq!(whole(&train, "tokens"), Tensor::i64([3, 5], rows.concat()));
    assert_eq!(whole(&train, "labels"), Tensor::i64([3], vec![0, 0, 1]));
    assert_noted(&train, "without a label: 1");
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
    let facts = Facts { classes: 14, vocabulary: 14, words: 5, ..Facts::default() };
    assert_eq!((train.facts(), folder.open(&BABI, "", Split::Test).facts()), (facts, facts));
}

#[test]
fn every_saved_form_reads_like_clean_text() {
    let reviews = [files([("train/pos/1_9.txt", "Café\ncafé it's\n".as_bytes())]), imdb()].concat();
    for (source, clean) in [(BABI, babi(STORIES.as_bytes())), (ROOMY, reviews)] {
        assert_any_saved_form_reads_alike(&source, &clean);
        let text =
            str::from_utf8(&clean[0].1).unwrap().replace('\n', " \n\n").replace('\t', "    ");
        let mut untidy = clean.clone();
        untidy[0].1 = text.replace('é', "e\u{301}").replace('ë', "e\u{308}").into();
        assert_eq!(hash(&source, &untidy), hash(&source, &clean));
    }
}

#[test]
fn a_users_texts_give_their_own_classes_and_vocabulary() {
    let topics = ["art", "law", "sport"].into_iter().flat_map(|topic| {
        (0..10)
            .map(move |n| (format!("{topic}/note {n}.txt"), format!("about {topic}").into_bytes()))
    });
    let topics: Files = topics.collect();
    let folder = Folder::with(&topics);
    let [train, test] = [Split::Train, Split::Test].map(|split| folder.open(&ROOMY, "", split));
    assert_eq!((train.samples(), ids(&test, "labels")), (27, vec![0, 1, 2]));
    assert_eq!((train.facts().classes, train.facts().vocabulary), (3, 4 + 4));
    assert_noted(&train, "3 of its 30 samples are held out");
    assert_any_packing_reads_alike(&ROOMY, &topics);
}

#[test]
fn a_table_of_texts_reads_as_spreadsheets_save_it() {
    let table = |text: &str| files([("reviews.csv", text.as_bytes())]);
    let clean = "id,review,sentiment\n1,\"Good, café\",pos\n2,Bad,neg\n3,\"Two\nlines\",pos\n";
    let all = Folder::with(&table(clean)).open(&ROOMY, "reviews.csv", Split::Scored);
    assert_eq!(ids(&all, "labels"), [1, 0, 1]);
    assert_any_saved_form_reads_alike(&ROOMY, &table(clean));
    let european = "Label;Text\nPOS;Good, café\nneg;Bad\npos;Two lines\n";
    for title in ["", "sep=;\n", "Reviews;\n;\n", "# Exported today\n# By hand\n"] {
        assert_eq!(
            hash(&ROOMY, &table(&format!("{title}{european}"))),
            hash(&ROOMY, &table(clean))
        );
    }
    Folder::with(&table(&format!("{clean}4,,neg\n"))).assert_refused(
        &ROOMY,
        "",
        &["reviews.csv", "line 6"],
    );
}

#[test]
fn ids_are_texts_only_under_a_heading_that_says_so() {
    let rows = "img_01,cat\nimg_02,dog\nimg_03,cat\nimg_04,dog\n";
    let open = |header: &str| {
        let folder = Folder::with(&files([("all.csv", format!("{header}{rows}").as_bytes())]));
        fathomer_data::Dataset::open(&ROOMY, &folder.path(""), Split::Scored).map(|it| it.samples())
    };
    for header in ["id,label\n", ""] {
        let refusal = open(header).unwrap_err().to_string();
        assert!(refusal.contains("the columns `text` and `label`"), "{refusal}");
    }
    assert_eq!(open("text,label\n").unwrap(), 4);
}

#[test]
fn a_stray_quote_swallows_no_rows() {
    let rows = "text,label\n\"Bold start,1\nPlain,0\nDull,0.0\nA 12\" record,1.0\nFine,1\n";
    let tabs = Folder::with(&files([("r.tsv", rows.replace(',', "\t").as_bytes())]));
    assert_eq!(ids(&tabs.open(&ROOMY, "r.tsv", Split::Scored), "labels"), [1, 0, 0, 1, 1]);
    let commas =
        Folder::with(&files([("r.csv", (rows.replace(".0", "") + "Poor,0\n").as_bytes())]));
    commas.assert_refused(&ROOMY, "", &["r.csv", "line 2", "left open"]);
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
    Folder::with(&imdb()[..2].into()).assert_refused(&IMDB, "", &["one class"]);
    let blank = [imdb(), files([("train/pos/7_7.txt", b" \r\n")])].concat();
    Folder::with(&blank).assert_refused(&IMDB, "", &["7_7.txt", "no words"]);
}

#[test]
fn a_column_of_splits_is_obeyed_and_is_not_the_label() {
    let table =
        b"text,intent,split\na,x,train\nb,y,train\nc,z,train\nd,x,train\ne,y,test\nf,z,test\n";
    let test = Folder::with(&files([("all.csv", table)])).open(&ROOMY, "", Split::Test);
    assert_eq!(ids(&test, "labels"), [1, 2]);
    assert_noted(&test, "the column `intent`");
}

#[test]
fn a_limit_takes_from_every_class() {
    let table = format!("text,label\n{}{}", "a,neg\n".repeat(6), "b,pos\n".repeat(6));
    let all = Folder::with(&files([("all.csv", table.as_bytes())])).open(&ROOMY, "", Split::Scored);
    assert_eq!(ids(&all.limited(4), "labels"), [0, 0, 1, 1]);
}

#[test]
fn damaged_utf8_is_not_read_as_another_encoding() {
    let cut = [imdb(), files([("train/pos/7_7.txt", &"déjà vu, café".as_bytes()[..15])])].concat();
    Folder::with(&cut).assert_refused(&IMDB, "", &["7_7.txt", "byte 14"]);
}
