use std::collections::BTreeSet;

use fathomer_data::{Augment, Crop, Dataset, Flip, ImageSet, Images, Shapes, Source, Split};
use fathomer_tensor::Tensors;

use crate::fixtures::*;

fn digits() -> Dataset {
    Folder::with(&mnist(&[0, 1, 2, 3, 4, 5, 6, 7, 8, 9])).open(&MNIST, "", Split::Train)
}

fn labels(batch: &Tensors) -> Vec<i64> {
    batch["labels"].as_i64().unwrap().to_vec()
}

#[test]
fn an_epoch_repeats_no_sample_and_the_seed_fixes_the_order() {
    let digits = digits();
    let order = |batch, seed, count: usize| -> Vec<_> {
        (0..count as u64)
            .flat_map(|step| labels(&digits.batch(batch, Shapes::Fixed, seed, step).unwrap()))
            .collect()
    };
    for batch in 1..=10 {
        let epoch = 10 / batch * batch;
        for rows in order(batch, batch as u64, 3 * (10 / batch)).chunks(epoch) {
            assert_eq!(rows.iter().collect::<BTreeSet<_>>().len(), epoch);
        }
    }
    assert_eq!(order(5, 1, 4), order(5, 1, 4));
    assert_ne!(order(5, 1, 4), order(5, 2, 4));
    assert_ne!(order(10, 1, 2)[..10], order(10, 1, 2)[10..]);
    assert_eq!(order(25, 1, 2).len(), 50);
}

#[test]
fn shuffling_keeps_each_image_with_its_label() {
    let dataset = Folder::with(&cifar()).open(&CIFAR, "", Split::Train);
    let batch = dataset.batch(5, Shapes::Fixed, 3, 0).unwrap();
    let images = batch["images"].as_f32().unwrap().chunks(3072);
    let firsts: Vec<_> = images.map(|image| (image[0] * 255.0).round() as i64).collect();
    assert_eq!(firsts, labels(&batch));
}

#[test]
fn an_ordered_pass_pads_its_last_batch() {
    let batches: Vec<_> = (0..3)
        .map(|at| digits().test_batch(4, at).unwrap())
        .map(|b| (labels(&b.tensors), b.rows.len()))
        .collect();
    assert_eq!(batches, [(vec![0, 1, 2, 3], 4), (vec![4, 5, 6, 7], 4), (vec![8, 9, 9, 9], 2)]);
}

#[test]
fn generated_images_are_about_as_bright_as_real_ones() {
    for (source, shape, real_mean) in
        [(CIFAR, [64, 3, 32, 32], 0.47), (MNIST, [64, 1, 28, 28], 0.13)]
    {
        let batch = Dataset::generated(&source, 1).batch(64, Shapes::Fixed, 1, 0).unwrap();
        let pixels = batch["images"].to_f64();
        let mean = pixels.iter().sum::<f64>() / pixels.len() as f64;
        assert_eq!(batch["images"].shape(), shape);
        assert!((mean - real_mean).abs() < 0.04, "{source:?}: {mean}");
        assert!(labels(&batch).iter().all(|label| (0..10).contains(label)));
    }
}

#[test]
fn generated_words_are_seeded_and_in_the_vocabulary() {
    let sources = [(IMDB, "tokens", &[5][..]), (BABI, "story", &[2, 6]), (BABI, "question", &[6])];
    for (source, column, row) in sources {
        let dataset = Dataset::generated(&source, 1);
        let ids = whole(&dataset, column);
        let largest = *ids.as_i64().unwrap().iter().max().unwrap();
        assert_eq!((&ids.shape()[1..], dataset.is_real()), (row, false));
        assert!((4..dataset.facts().vocabulary as i64).contains(&largest));
        assert_eq!(dataset.hash(), Dataset::generated(&source, 1).hash());
        assert_ne!(dataset.hash(), Dataset::generated(&source, 2).hash());
    }
}

#[test]
fn a_generated_answer_is_where_the_person_last_went() {
    let dataset = Dataset::generated(&Source::Babi { task: 1, memories: 50 }, 4);
    for batch in (0..100).map(|at| dataset.test_batch(1, at).unwrap()) {
        let [story, question, answer] =
            ["story", "question", "answer"].map(|name| batch.tensors[name].as_i64().unwrap());
        let latest = story.chunks(6).find(|sentence| sentence[0] == question[2]).unwrap();
        assert_eq!(latest.iter().rfind(|&&word| word != 0), Some(&answer[0]));
    }
}

#[test]
fn augmentation_moves_and_mirrors_within_its_bounds_and_spares_the_test_set() {
    let augment = Augment { crop: Crop::Shifted(1), flip: Flip::Random, cutout: 0 };
    let source = Source::Images(Images { augment, ..unchanged(ImageSet::Mnist, 28) });
    let dataset = Folder::with(&mnist(&[7])).open(&source, "", Split::Train);
    let white =
        |images: &[f64]| images.iter().position(|&pixel| pixel == 1.0).map(|at| (at / 28, at % 28));
    let batch = |step| dataset.batch(200, Shapes::Fixed, 1, step).unwrap()["images"].to_f64();
    let places: BTreeSet<_> = batch(0).chunks(784).filter_map(white).collect();
    let expected = (0..=2).flat_map(|row| [1, 2, 3, 24, 25, 26].map(|column| (row, column)));
    assert_eq!(places, expected.collect());
    assert!(batch(0) == batch(0) && batch(0) != batch(1));
    assert_eq!(white(&whole(&dataset, "images").to_f64()), Some((1, 2)));
}
