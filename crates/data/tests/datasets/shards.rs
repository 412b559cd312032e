use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use fathomer_data::{
    Dataset, Encoding, ImageSet, Packing, Pass, Remote, Shapes, Shelf, Source, Split, pack,
    pack_made,
};

use crate::fixtures::{CIFAR, Folder, cifar, unchanged, whole};

const ALL: Packing =
    Packing { usual: ImageSet::Cifar10, limit: None, has_test: true, verifies: true };

/// A folder that counts what is read of it.
struct Counted(PathBuf, AtomicU64);

impl Remote for Counted {
    fn address(&self) -> &str {
        "s3://bucket"
    }

    fn read(&self, name: &str, range: Option<Range<u64>>) -> Result<Vec<u8>, String> {
        use std::os::unix::fs::FileExt;
        let Some(range) = range else { return Ok(std::fs::read(self.0.join(name)).unwrap()) };
        let mut bytes = vec![0; (range.end - range.start) as usize];
        let file = std::fs::File::open(self.0.join(name)).map_err(|_| "the store is down")?;
        file.read_exact_at(&mut bytes, range.start).unwrap();
        self.1.fetch_add(bytes.len() as u64, Ordering::SeqCst);
        Ok(bytes)
    }

    fn sizes(&self) -> Result<Option<BTreeMap<String, u64>>, String> {
        Ok(None)
    }
}

fn sharded() -> Folder {
    let (from, to) = (Folder::with(&cifar()), Folder::with(&Vec::new()));
    pack(&from.path(""), &to.path(""), ALL).unwrap();
    to
}

fn assert_holds_cifar(shards: &Path) {
    let original = Folder::with(&cifar());
    for split in [Split::Train, Split::Test] {
        let by_label = |dataset: Dataset| {
            let (images, labels) = (whole(&dataset, "images"), whole(&dataset, "labels"));
            let images = images.as_f32().unwrap().chunks(3 * 1024).map(<[f32]>::to_vec);
            let all = BTreeMap::from_iter(labels.as_i64().unwrap().iter().copied().zip(images));
            (dataset.encoding_hash(), all)
        };
        assert!(
            by_label(Dataset::open(&CIFAR, shards, split).unwrap())
                == by_label(original.open(&CIFAR, "", split))
        );
    }
}

#[test]
fn shards_hold_the_same_samples_as_plain_tar_files() {
    let shards = sharded();
    assert_holds_cifar(&shards.path(""));
    let mut tar = tar::Archive::new(std::fs::File::open(shards.path("test-00000.tar")).unwrap());
    let names =
        Vec::from_iter(tar.entries().unwrap().map(|it| it.unwrap().path().unwrap().into_owned()));
    assert_eq!(names, ["00000-000000.ppm", "00000-000000.cls"].map(PathBuf::from));
    assert_eq!((shards.survey().samples, shards.survey().problems), (6, vec![]));
}

/// They are as the first version wrote them, and are never edited.
#[test]
fn format_1_is_read() {
    assert_holds_cifar(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/shards-format-1").as_ref());
}

#[test]
fn a_damaged_shard_or_index_is_named() {
    let spoil = |file: &str, change: fn(&mut Vec<u8>)| {
        let shards = sharded();
        let mut bytes = std::fs::read(shards.path(file)).unwrap();
        change(&mut bytes);
        std::fs::write(shards.path(file), bytes).unwrap();
        shards
    };
    spoil("train-00000.tar", |bytes| bytes.truncate(9000)).assert_refused(
        &CIFAR,
        "",
        &["of its 1 shards, 1 cannot be used", "train-00000.tar has 9000 bytes"],
    );
    spoil("shards.json", |bytes| bytes.truncate(90)).assert_refused(
        &CIFAR,
        "",
        &["shards.json", "not an index"],
    );
    let outside = |bytes: &mut Vec<u8>| {
        *bytes = String::from_utf8_lossy(bytes).replace("train-0", "../t").into()
    };
    spoil("shards.json", outside).assert_refused(&CIFAR, "", &["`../t0000.tar` cannot be so"]);

    let flipped = spoil("train-00000.tar", |bytes| bytes[600] ^= 1);
    let error = flipped.open(&CIFAR, "", Split::Train).batch(5, Shapes::Fixed, 0, 0).unwrap_err();
    assert!(
        error.to_string().contains("train-00000.tar: the image at byte 512 is damaged"),
        "{error}"
    );
    assert_eq!((flipped.survey().samples, flipped.survey().problems.len()), (5, 1));
}

#[test]
fn ranks_get_each_sample_of_a_store_once_and_read_little_more_than_it_holds() {
    const COUNT: usize = 900;
    let folder = Folder::with(&Vec::new());
    let make = |id: usize| (vec![id as u8; 3 * 160 * 160], id as u32 % 7);
    let bytes = pack_made(&folder.path(""), ("made", 7), (COUNT, [160; 2], Encoding::Ppm), make)
        .unwrap()
        .bytes;
    let images = unchanged(ImageSet::Mnist, 160);
    let store = Arc::new(Counted(folder.path(""), AtomicU64::new(0)));
    let open = || Dataset::of_shards(&images, Shelf::Remote(store.clone()), Split::Train).unwrap();

    let mut ids = Vec::new();
    for rank in 0..2 {
        let (dataset, pass) = (open(), Pass { batch: 64, seed: 1, rank, ranks: 2 });
        for step in 0..dataset.pass_batches(pass) {
            let (batch, own) = dataset.pass_batch(pass, step as u64).unwrap();
            let pixels = batch["images"].as_f32().unwrap().iter().step_by(160 * 160);
            assert!(
                pixels.zip(&own).all(|(pixel, &id)| (pixel * 255.0).round() as usize == id % 256)
            );
            assert!(
                batch["labels"]
                    .as_i64()
                    .unwrap()
                    .iter()
                    .zip(&own)
                    .all(|(&label, id)| label as usize == id % 7)
            );
            ids.extend(own);
            dataset.recycle(batch);
        }
    }
    assert!(!ids.is_sorted());
    ids.sort();
    assert!(ids.into_iter().eq(0..COUNT));
    // Each rank also reads the window that both have a part in, and starts on its next epoch.
    assert!(store.1.load(Ordering::SeqCst) < 4 * bytes);

    let dataset = open();
    std::fs::remove_file(folder.path("train-00000.tar")).unwrap();
    assert_eq!(dataset.batch(8, Shapes::Fixed, 0, 0).unwrap_err().to_string(), "the store is down");
    assert!(Dataset::open(&Source::Images(images), &folder.path(""), Split::Train).is_err());
}
