use fathomer_data::{Source, Split};

use crate::fixtures::*;

/// Each source, its files as the publisher packs them, and the archive's name.
fn published() -> [(Source, Files, &'static str); 4] {
    let other = b"1 Other words.\n2 Which?\tthese\t1\n";
    let languages = [("en", STORIES.as_bytes()), ("en-10k", other), ("hn", other)];
    let tasks = languages.into_iter().flat_map(|(name, text)| under(name, babi(text))).collect();
    [
        (CIFAR, under("cifar-10-batches-bin", cifar()), "cifar-10-binary.tar.gz"),
        (MNIST, under("MNIST/raw", mnist(&[5, 0, 4])), "mnist.tgz"),
        (IMDB, under("aclImdb", imdb()), "aclImdb_v1.tar.gz"),
        (BABI, under("tasks_1-20_v1-2", tasks), "babi_tasks_1-20_v1-2.tar.gz"),
    ]
}

#[test]
fn every_way_to_point_at_a_dataset_reads_the_same_samples() {
    let everything = published().into_iter().flat_map(|(_, files, _)| littered(&files)).collect();
    let unpacked = Folder::with(&under("data/all", everything));
    for (source, clean, archive) in published() {
        let plain = tar(&littered(&clean));
        let packed = Folder::with(&files([(archive, &gzip(&plain)), ("download", &plain)]));
        let zipped = clean.iter().map(|(name, bytes)| (name.clone(), gzip(bytes))).collect();
        for split in [Split::Train, Split::Test] {
            let expected = Folder::with(&clean).open(&source, "", split).hash();
            let assert_same = |folder: &Folder, inside: &str| {
                assert_eq!(folder.open(&source, inside, split).hash(), expected, "{inside}");
            };
            let first_file = format!("data/all/{}", clean[0].0);
            for inside in std::path::Path::new(&first_file).ancestors() {
                assert_same(&unpacked, inside.to_str().unwrap());
            }
            for inside in ["", archive, "download"] {
                assert_same(&packed, inside);
            }
            assert_same(&Folder::with(&zipped), "");
        }
    }
}

#[test]
fn mnist_is_read_as_published_in_gz_files() {
    let clean = mnist(&[5, 0, 4]);
    let zipped = clean.iter().map(|(name, bytes)| (format!("{name}.gz"), gzip(bytes))).collect();
    let dotted = clean.iter().map(|(name, bytes)| (name.replace("-idx", ".idx"), bytes.clone()));
    let hash = |files: &Files| Folder::with(files).open(&MNIST, "", Split::Test).hash();
    assert_eq!(hash(&zipped), hash(&clean));
    assert_eq!(hash(&dotted.collect()), hash(&clean));
    assert_ne!(hash(&mnist(&[5, 0, 3])), hash(&clean));
}

#[test]
fn mnist_wins_over_fashion_unless_that_is_pointed_at() {
    let fashion = under("fashion-mnist", mnist(&[9, 0, 0, 3, 0, 2, 7, 2, 5, 5]));
    let both = Folder::with(&[fashion.clone(), under("mnist", mnist(&[5]))].concat());
    assert_eq!(both.open(&MNIST, "", Split::Train).name(), "mnist");
    assert_eq!(both.open(&MNIST, "fashion-mnist", Split::Train).name(), "fashion-mnist");
    let emptied = Folder::with(&[fashion, files([("mnist/README", b"gone")])].concat());
    for inside in ["", "mnist"] {
        emptied.assert_refused(&MNIST, inside, &["found no MNIST"]);
    }
}

#[test]
fn the_larger_babi_is_read_only_when_pointed_at() {
    let [.., (_, tasks, _)] = published();
    let folder = Folder::with(&tasks);
    assert_eq!(folder.open(&BABI, "", Split::Train).samples(), 3);
    assert_eq!(folder.open(&BABI, "tasks_1-20_v1-2/en-10k", Split::Train).samples(), 1);
}

#[test]
fn two_equal_candidates_are_not_guessed_between() {
    let two = [under("digits", mnist(&[1])), under("letters", mnist(&[2]))].concat();
    Folder::with(&two).assert_refused(&MNIST, "", &["digits", "letters"]);
    let packed = Folder::with(&files([("two.tar", &tar(&two))]));
    packed.assert_refused(&MNIST, "two.tar", &["digits", "letters"]);
}

#[test]
fn a_wrong_path_or_archive_is_named() {
    let archive = gzip(&tar(&under("aclImdb", imdb())));
    let folder = Folder::with(&files([
        ("whole.tar.gz", &archive),
        ("half.tar.gz", &archive[..archive.len() / 2]),
        ("nearly.tar.gz", &archive[..archive.len() - 2]),
        ("empty.tar.gz", b""),
        ("imdb.zip", b"PK\x03\x04"),
        ("notes.md", b"Some notes"),
    ]));
    for (name, cause) in [
        ("half.tar.gz", "cut short"),
        ("nearly.tar.gz", "cut short"),
        ("empty.tar.gz", "is empty"),
        ("imdb.zip", "cut short"),
        ("notes.md", "found no IMDB"),
        ("absent", "cannot read"),
    ] {
        folder.assert_refused(&IMDB, name, &[name, cause]);
    }
    folder.assert_refused(&CIFAR, "whole.tar.gz", &["found no CIFAR-10"]);
}

#[cfg(unix)]
#[test]
fn links_are_followed_and_a_loop_of_them_ends() {
    let folder = Folder::with(&under("elsewhere/digits", mnist(&[1])));
    std::fs::create_dir(folder.path("data")).unwrap();
    std::os::unix::fs::symlink(folder.path("elsewhere/digits"), folder.path("data/mnist")).unwrap();
    std::os::unix::fs::symlink(folder.path("data"), folder.path("data/loop")).unwrap();
    assert_eq!(folder.open(&MNIST, "data", Split::Train).samples(), 1);
    folder.assert_refused(&IMDB, "data", &["found no IMDB"]);
}
