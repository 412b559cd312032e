use fathomer_data::{Dataset, Split};
use fathomer_tensor::Tensor;

use crate::fixtures::*;

#[test]
fn cifar_is_read_plane_by_plane() {
    let folder = Folder::with(&cifar());
    let train = folder.open(&CIFAR, "", Split::Train);
    assert_eq!(whole(&train, "labels"), Tensor::i64([5], vec![1, 2, 3, 4, 5]));
    assert_eq!((train.name(), train.is_real(), train.facts().classes), ("cifar10", true, 10));
    let test = folder.open(&CIFAR, "", Split::Test);
    let planes = [[6.0 / 255.0; 1024], [0.2; 1024], [1.0; 1024]].concat();
    assert_eq!(whole(&test, "images"), Tensor::f32([1, 3, 32, 32], planes));
}

#[test]
fn mnist_is_read_row_by_row() {
    let train = Folder::with(&mnist(&[5, 0])).open(&MNIST, "", Split::Train);
    assert_eq!(whole(&train, "labels"), Tensor::i64([2], vec![5, 0]));
    let pixels = (0..2 * 784).map(|at| f32::from(at % 784 == 28 + 2)).collect();
    assert_eq!(whole(&train, "images"), Tensor::f32([2, 1, 28, 28], pixels));
}

#[test]
fn a_bad_file_is_named_with_its_cause() {
    let pointer = b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n";
    for (source, clean) in [(CIFAR, cifar()), (MNIST, mnist(&[1, 2]))] {
        let (name, bytes) = &clean[0];
        let zipped = gzip(bytes);
        for (content, cause) in [
            (&bytes[..bytes.len() - 1], "cut short"),
            (&bytes[..3], "cut short"),
            (&zipped[..zipped.len() - 5], "cut short"),
            (b"", "empty"),
            (pointer, "git lfs pull"),
            (b"\n<!DOCTYPE html><title>404</title>", "web page"),
        ] {
            let mut files = clean.clone();
            files[0].1 = content.to_owned();
            Folder::with(&files).assert_refused(&source, "", &[name, cause]);
        }
        Folder::with(&clean[1..].into()).assert_refused(&source, "", &[name, "missing"]);
    }
}

#[test]
fn files_that_disagree_with_the_format_are_refused() {
    Folder::with(&mnist(&[1, 10])).assert_refused(&MNIST, "", &["image 1", "label 10"]);
    Folder::with(&mnist(&[])).assert_refused(&MNIST, "", &["no samples"]);
    let mut files = mnist(&[1, 2]);
    files[1] = mnist(&[1]).remove(1);
    Folder::with(&files).assert_refused(&MNIST, "", &["1 labels for the 2 images"]);
    files[1].1 = files[0].1.clone();
    Folder::with(&files).assert_refused(&MNIST, "", &["train-labels", "not an idx1"]);
    let mut files = cifar();
    files[2].1[0] = 77;
    Folder::with(&files).assert_refused(&CIFAR, "", &["data_batch_3.bin", "label 77"]);
}

#[test]
fn cifars_python_version_is_told_apart() {
    let python = under("cifar-10-batches-py", files([("data_batch_1", b"\x80\x02}q\x01")]));
    let advice = ["Python", "cifar-10-binary.tar.gz"];
    Folder::with(&python).assert_refused(&CIFAR, "", &advice);
    let archive = files([("cifar-10-python.tar.gz", &gzip(&tar(&python)))]);
    Folder::with(&archive).assert_refused(&CIFAR, "", &advice);
    let both = [python, under("cifar-10-batches-bin", cifar())].concat();
    assert_eq!(Folder::with(&both).open(&CIFAR, "", Split::Train).samples(), 5);
}

#[test]
fn no_damage_to_a_header_is_read_or_panics() {
    let clean = mnist(&[3, 4]);
    for (file, header) in [(0, 16), (1, 8)] {
        for (at, flip) in (0..header).flat_map(|at| [(at, 1), (at, 0xff)]) {
            let mut files = clean.clone();
            files[file].1[at] ^= flip;
            let opened = Dataset::open(&MNIST, &Folder::with(&files).path(""), Split::Train);
            assert!(opened.is_err(), "byte {at} of {}", files[file].0);
        }
    }
}

/// Stored records and checkpoints know their data by it.
#[test]
fn the_hash_of_a_dataset_stays_as_it_is() {
    assert_eq!(
        hash(&CIFAR, &cifar()),
        "962887504b0fe1116e58e2b43f8317d8a2812b0510320f0c27c83e1d29043248"
    );
}
