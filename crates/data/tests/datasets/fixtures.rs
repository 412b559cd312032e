use std::io::Write;
use std::path::{Path, PathBuf};

use fathomer_data::{Augment, Dataset, ImageSet, Images, Shapes, Source, Split, Survey};
use fathomer_tensor::Tensor;
use flate2::Compression;
use flate2::write::GzEncoder;

pub const fn unchanged(usual: ImageSet, side: usize) -> Images {
    Images { usual, side, resize: side, normalise: None, augment: Augment::NONE }
}

pub const MNIST: Source = Source::Images(unchanged(ImageSet::Mnist, 28));
pub const CIFAR: Source = Source::Images(unchanged(ImageSet::Cifar10, 32));
pub const IMDB: Source = Source::Imdb { vocabulary: 8, words: 5 };
pub const BABI: Source = Source::Babi { task: 1, memories: 2 };

pub const STORIES: &str = "1 Mary moved to the bathroom.\n2 Zoë went away.\n\
    3 Where is Mary? \tbathroom\t1\n4 Mary left.\n5 Where is Zoë?\taway\t2 4\n\
    1 Mary left.\n2 Where is Mary?\tS,e\t1\n";

/// File contents by relative path.
pub type Files = Vec<(String, Vec<u8>)>;

pub fn files<const N: usize>(files: [(&str, &[u8]); N]) -> Files {
    files.map(|(name, bytes)| (name.to_owned(), bytes.to_owned())).into()
}

pub fn under(folder: &str, files: Files) -> Files {
    files.into_iter().map(|(name, bytes)| (format!("{folder}/{name}"), bytes)).collect()
}

/// In file `n`, one image labelled `n`, whose planes are filled with `n`, 51 and 255.
pub fn cifar() -> Files {
    let names = (1..=5).map(|n| format!("data_batch_{n}.bin")).chain(["test_batch.bin".into()]);
    let record = |n: u8| [&[n][..], &[n; 1024], &[51; 1024], &[255; 1024]].concat();
    names.zip((1..).map(record)).collect()
}

/// Each image is black but for row 1, column 2.
pub fn mnist(labels: &[u8]) -> Files {
    let count = labels.len() as u8;
    let mut image = [0; 784];
    image[30] = 255;
    let header = [0, 0, 8, 3, 0, 0, 0, count, 0, 0, 0, 28, 0, 0, 0, 28];
    let images = [&header[..], &image.repeat(labels.len())].concat();
    let labels = [&[0, 0, 8, 1, 0, 0, 0, count], labels].concat();
    files([
        ("train-images-idx3-ubyte", &images),
        ("train-labels-idx1-ubyte", &labels),
        ("t10k-images-idx3-ubyte", &images),
        ("t10k-labels-idx1-ubyte", &labels),
    ])
}

pub fn imdb() -> Files {
    files([
        ("train/neg/10_1.txt", b"Bad, bad FILM."),
        ("train/neg/2_3.txt", "It's a bad café film<br />a film".as_bytes()),
        ("train/pos/0_9.txt", b"film"),
        ("train/unsup/0_0.txt", b"other other other other other"),
        ("test/neg/0_1.txt", b"new new new bad"),
        ("test/pos/0_8.txt", b"It's film"),
    ])
}

pub fn babi(train: &[u8]) -> Files {
    files([
        ("qa1_single-supporting-fact_train.txt", train),
        ("qa1_single-supporting-fact_test.txt", b"1 Bill left.\n2 Where is Bill?\taway\t1\n"),
        ("qa10_indefinite-knowledge_train.txt", b"not read"),
    ])
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn tar(files: &Files) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for (name, bytes) in files.iter().rev() {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        builder.append_data(&mut header, name, &bytes[..]).unwrap();
    }
    builder.into_inner().unwrap()
}

pub fn zip(files: &Files) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, bytes) in files {
        writer.start_file(name.as_str(), zip::write::SimpleFileOptions::default()).unwrap();
        writer.write_all(bytes).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

pub fn littered(files: &Files) -> Files {
    let litter = files.iter().flat_map(|(path, _)| {
        let (folder, name) = path.rsplit_once('/').unwrap();
        let names = [
            ".DS_Store".into(),
            "Thumbs.db".into(),
            format!("._{name}"),
            format!("{name}~"),
            format!("#{name}#"),
        ];
        let beside = names.map(|name: String| format!("{folder}/{name}"));
        beside.into_iter().chain([format!("{path}.bak"), format!("__MACOSX/{path}")])
    });
    let litter: std::collections::BTreeSet<_> = litter.collect();
    litter.into_iter().map(|path| (path, b"\0\x05\x16\x07".to_vec())).chain(files.clone()).collect()
}

/// The same text as editors and other systems save it.
pub fn saved_forms(text: &str) -> Vec<Vec<u8>> {
    let marked = format!("\u{feff}{text}");
    vec![
        marked.clone().into(),
        text.replace('\n', "\r\n").into(),
        text.replace('\n', "\r").into(),
        text.trim_end().into(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        text.chars().map(|letter| u8::try_from(letter).unwrap()).collect(),
    ]
}

pub fn hash(source: &Source, files: &Files) -> String {
    Folder::with(files).open(source, "", Split::Train).hash()
}

/// The first file, as each system saves it, gives the same samples.
#[track_caller]
pub fn assert_any_saved_form_reads_alike(source: &Source, clean: &Files) {
    for (form, bytes) in saved_forms(str::from_utf8(&clean[0].1).unwrap()).into_iter().enumerate() {
        let mut files = clean.clone();
        files[0].1 = bytes;
        assert_eq!(hash(source, &files), hash(source, clean), "form {form}");
    }
}

/// Deeper, littered, and in each kind of archive, it gives the same samples.
#[track_caller]
pub fn assert_any_packing_reads_alike(source: &Source, clean: &Files) {
    let deeper = littered(&under("download/set", clean.clone()));
    let archives =
        [("a.zip", zip(&deeper)), ("a.tar", tar(&deeper)), ("a.tar.gz", gzip(&tar(&deeper)))];
    assert_eq!(hash(source, &deeper), hash(source, clean));
    for (name, bytes) in archives {
        let folder = Folder::with(&files([(name, &bytes)]));
        for inside in ["", name] {
            assert_eq!(
                folder.open(source, inside, Split::Train).hash(),
                hash(source, clean),
                "{name}"
            );
        }
    }
}

#[track_caller]
pub fn assert_noted(dataset: &Dataset, phrase: &str) {
    let notes = dataset.notes(Shapes::Bucketed);
    assert!(notes.iter().any(|note| note.contains(phrase)), "{phrase} is not in {notes:?}");
}

pub fn ids(dataset: &Dataset, name: &str) -> Vec<i64> {
    whole(dataset, name).as_i64().unwrap().to_vec()
}

pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn with(files: &Files) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        for (name, bytes) in files {
            let path = folder.path(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, bytes).unwrap();
        }
        folder
    }

    pub fn path(&self, inside: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(inside)
    }

    pub fn open(&self, source: &Source, inside: &str, split: Split) -> Dataset {
        Dataset::open(source, &self.path(inside), split).unwrap_or_else(|error| panic!("{error}"))
    }

    pub fn survey(&self) -> Survey {
        fathomer_data::survey(&self.path("")).unwrap()
    }

    #[track_caller]
    pub fn assert_refused(&self, source: &Source, inside: &str, phrases: &[&str]) {
        let error =
            Dataset::open(source, &self.path(inside), Split::Train).unwrap_err().to_string();
        assert!(phrases.iter().all(|phrase| error.contains(phrase)), "{phrases:?} not in: {error}");
    }
}

/// One column of the whole dataset.
pub fn whole(dataset: &Dataset, name: &str) -> Tensor {
    dataset.test_batch(dataset.samples(), 0).unwrap().tensors.remove(name).unwrap()
}
