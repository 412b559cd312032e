use fathomer_data::{Metric, Parallel, Source, Split};
use fathomer_tensor::Tensor;

use crate::fixtures::*;

fn pairs(languages: Option<&str>) -> Source {
    let languages = languages.map(str::to_owned);
    Source::Parallel(Parallel {
        languages,
        vocabulary: 100,
        source_length: 4,
        target_length: 4,
        samples: 2,
    })
}

pub fn corpus() -> Files {
    files([
        ("train.de", "Ein Hund läuft.\n\nEin Mann\n".as_bytes()),
        ("train.en", b"A dog runs.\nlost\nA man\n"),
        ("test.de.gz", &gzip(b"Ein Tier")),
        ("test.en.gz", &gzip(b"A man runs. Far")),
    ])
}

#[test]
fn sentences_are_reversed_and_translations_shifted() {
    // ein 4, hund 5, läuft 6, . 7, mann 8; a 4, dog 5, runs 6, . 7, man 8.
    let train = Folder::with(&corpus()).open(&pairs(None), "train.de", Split::Train);
    let first = |name| train.test_batch(1, 1).unwrap().tensors[name].as_i64().unwrap().to_vec();
    assert_eq!(first("source"), [7, 6, 5, 4]);
    assert_eq!(first("previous"), [1, 4, 5, 6, 7, 0, 0, 0]);
    assert_eq!(first("target"), [4, 5, 6, 7, 2, 0, 0, 0]);
    assert_noted(&train, "empty side: 1");
    assert!(train.name().ends_with(" de-en"));
    assert_any_saved_form_reads_alike(&pairs(None), &corpus());
    assert_any_packing_reads_alike(&pairs(None), &corpus());
}

#[test]
fn a_table_reads_like_two_files() {
    for table in [
        "en\tde\nA dog runs.\tEin Hund läuft.\nA man\tEin Mann\n",
        "Our phrases,\n,\nen,de\nA dog runs.,Ein Hund läuft.\nA man,Ein Mann\n",
        "Ein Hund läuft.;A dog runs.\nEin Mann;A man\n",
    ] {
        let tables = files([("train.csv", table.as_bytes()), ("test.csv", table.as_bytes())]);
        assert_eq!(hash(&pairs(None), &tables), hash(&pairs(None), &corpus()), "{table}");
    }
}

/// sacreBLEU gives 66.874 for "a man runs . <unk>" against "a man runs . far".
#[test]
fn an_unknown_word_never_matches() {
    let test = Folder::with(&corpus()).open(&pairs(None), "", Split::Test);
    let mut scorer = test.scorer(Metric::Bleu);
    let translation = Tensor::i64([1, 7], vec![4, 8, 6, 7, Parallel::UNKNOWN, Parallel::END, 4]);
    scorer
        .add(&test.test_batch(1, 0).unwrap(), &[("translation".to_owned(), translation)].into())
        .unwrap();
    assert!((scorer.finish().unwrap()[&Metric::Bleu] - 66.874).abs() < 1e-3);
}

#[test]
fn unequal_or_unclear_files_are_refused() {
    let mut short = corpus();
    short[1].1 = b"A dog runs.\n".into();
    Folder::with(&short).assert_refused(
        &pairs(None),
        "",
        &["train.de", "3 lines", "train.en has 1"],
    );
    Folder::with(&corpus()[1..].into()).assert_refused(
        &pairs(None),
        "",
        &["train.en", "no translation"],
    );
    let three =
        Folder::with(&[corpus(), files([("train.fr", b"Un chien\nperdu\nUn homme")])].concat());
    three.assert_refused(&pairs(None), "", &["de, en, fr", "--set languages="]);
    assert!(three.open(&pairs(Some("EN-de")), "", Split::Train).name().ends_with(" en-de"));
}

#[test]
fn a_garbled_table_is_refused() {
    for (table, cause) in [
        ("Ja,Yes\nNein,No\nHallo, Welt,Hello world\n", "line 3"),
        ("Ja,Yes\nNein,\"No\nGut,Good\n", "line 2"),
        ("1,Ja,Yes\n2,Nein,No\n", "head its columns"),
    ] {
        Folder::with(&files([("pairs.csv", table.as_bytes())])).assert_refused(
            &pairs(None),
            "",
            &["pairs.csv", cause],
        );
    }
}
