//! Loose images, labelled by their folders or by a table.

use std::io::Cursor;

use fathomer_data::{
    Augment, Crop, ImageSet, Images, Metric, Packing, Shapes, Source, Split, pack,
};
use fathomer_tensor::Tensor;
use image::{DynamicImage, GrayImage, ImageFormat, RgbImage};

use crate::fixtures::*;

const PHOTOS: Source = Source::Images(unchanged(ImageSet::ImageNet, 4));
const X_RAYS: Source = Source::Images(unchanged(ImageSet::ChestXray, 4));

fn encoded(image: impl Into<DynamicImage>, format: ImageFormat) -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    image.into().write_to(&mut bytes, format).unwrap();
    bytes.into_inner()
}

fn flat(red: u8) -> RgbImage {
    RgbImage::from_pixel(8, 6, [red, 102, 204].into())
}

pub fn pictures(names: &[&str]) -> Files {
    names
        .iter()
        .zip(1..)
        .map(|(&name, n)| (name.to_owned(), encoded(flat(n), ImageFormat::Png)))
        .collect()
}

fn pets() -> Files {
    pictures(&[
        "train/dog/a.png",
        "train/cat/b.PNG",
        "train/cat/c",
        "val/dog/d.jpg",
        "val/cat/e.png",
    ])
}

#[test]
fn folders_give_classes_and_splits() {
    let folder = Folder::with(&[pets(), files([("train/cat/notes.json", b"{}")])].concat());
    let [train, test] = [Split::Train, Split::Test].map(|split| folder.open(&PHOTOS, "", split));
    assert_eq!((ids(&train, "labels"), ids(&test, "labels")), (vec![0, 0, 1], vec![0, 1]));
    assert_eq!((train.facts().classes, train.encoding_hash()), (2, test.encoding_hash()));
    assert_noted(&train, "not images: 1 (train/cat/notes.json)");
    assert_any_packing_reads_alike(&PHOTOS, &pets());
}

#[test]
fn every_ordinary_encoding_gives_the_same_colours() {
    use ImageFormat::*;
    let colour = DynamicImage::from(flat(51));
    let mut all: Vec<_> =
        [Png, Jpeg, Bmp, Gif, Tiff, WebP, Pnm].map(|format| encoded(flat(51), format)).into();
    all.extend([
        encoded(colour.to_rgba8(), Png),
        encoded(colour.to_rgb16(), Png),
        encoded(colour.to_rgb16(), Tiff),
    ]);
    for (number, bytes) in all.iter().enumerate() {
        let dataset =
            Folder::with(&files([("a/named.png", bytes)])).open(&PHOTOS, "", Split::Scored);
        let expected = [0.2, 0.4, 0.8].into_iter().flat_map(|level| [level; 16]);
        let pixels = whole(&dataset, "images").to_f64();
        assert!(
            pixels.iter().zip(expected).all(|(a, b)| (a - b).abs() < 0.01),
            "{number}: {pixels:?}"
        );
    }
}

/// In one batch, by every kind of crop, from loose files and from shards, for a colour model and a grey one.
#[track_caller]
fn assert_colours(images: &[(Vec<u8>, [u8; 3])]) {
    let named = |(class, (bytes, _)): (usize, &(Vec<u8>, _))| {
        (format!("train/{class:02}/a.JPEG"), bytes.clone())
    };
    let mut all = Files::from_iter(images.iter().enumerate().map(named));
    all.extend(files([("test/00/b.jpg", &images[0].0)]));
    let (loose, shards) = (Folder::with(&all), Folder::with(&Files::new()));
    let packing =
        Packing { usual: ImageSet::ImageNet, limit: None, has_test: true, verifies: true };
    assert_eq!(pack(&loose.path(""), &shards.path(""), packing).unwrap().problems, [""; 0]);
    for usual in [ImageSet::ImageNet, ImageSet::Mnist] {
        for crop in [Crop::Centre, Crop::Anywhere, Crop::Reflected(1), Crop::Resized, Crop::Whole] {
            let augment = Augment { crop, ..Augment::NONE };
            let source = Source::Images(Images { augment, ..unchanged(usual, 4) });
            for folder in [&loose, &shards] {
                let dataset = folder.open(&source, "", Split::Train);
                let batch = dataset.batch(images.len(), Shapes::Fixed, 0, 0).unwrap();
                assert_eq!(batch["images"].shape(), [images.len(), usual.channels(), 4, 4]);
                let samples = batch["images"].as_f32().unwrap().chunks(usual.channels() * 16);
                for (sample, &class) in samples.zip(batch["labels"].as_i64().unwrap()) {
                    let [red, green, blue] = images[class as usize].1.map(f32::from);
                    let luma = 0.299 * red + 0.587 * green + 0.114 * blue;
                    let due = if usual.channels() == 1 { [luma; 3] } else { [red, green, blue] };
                    let is_due =
                        |(at, level): (usize, &f32)| (level * 255.0 - due[at / 16]).abs() < 3.5;
                    assert!(
                        sample.iter().enumerate().all(is_due),
                        "image {class}, {usual:?}, {crop:?}: {sample:?}"
                    );
                }
            }
        }
    }
}

#[test]
fn any_number_of_channels_becomes_the_models() {
    use ImageFormat::{Jpeg, Png, Pnm, Tiff};
    let colour = DynamicImage::from(flat(51));
    let grey = DynamicImage::from(GrayImage::from_pixel(8, 6, [77].into()));
    assert_colours(&[
        (encoded(grey.clone(), Jpeg), [77; 3]),
        (encoded(colour.clone(), Jpeg), [51, 102, 204]),
        (encoded(grey.clone(), Png), [77; 3]),
        (encoded(grey.clone(), Pnm), [77; 3]),
        (encoded(grey.to_luma_alpha8(), Png), [77; 3]),
        (encoded(grey.to_luma16(), Png), [77; 3]),
        (encoded(grey.to_luma_alpha16(), Png), [77; 3]),
        (encoded(grey.to_luma16(), Tiff), [77; 3]),
        (encoded(colour.to_rgba8(), Png), [51, 102, 204]),
        (encoded(colour.to_rgba16(), Png), [51, 102, 204]),
    ]);
}

/// The colours are those of Pillow's `convert("RGB")`.
#[test]
fn jpegs_for_print_keep_their_colours() {
    use jpeg_encoder::ColorType::{Cmyk, CmykAsYcck};
    let inks = [([204, 153, 51, 0], [51, 102, 204]), ([0, 255, 102, 51], [204, 0, 122])];
    let mut all = Vec::new();
    for (ink, colour) in inks {
        for (space, is_progressive) in
            [(Cmyk, false), (Cmyk, true), (CmykAsYcck, false), (CmykAsYcck, true)]
        {
            let mut bytes = Vec::new();
            let mut encoder = jpeg_encoder::Encoder::new(&mut bytes, 100);
            encoder.set_progressive(is_progressive);
            encoder.encode(&ink.repeat(64), 8, 8, space).unwrap();
            all.push((bytes, colour));
        }
    }
    assert_colours(&all);
}

#[test]
fn nothing_hidden_is_a_class_or_a_sample() {
    let hidden = pictures(&[
        ".thumbnails/dog/f.png",
        "train/.DS_Store",
        "train/.ipynb_checkpoints/g.png",
        "train/@eaDir/h.png",
        "train/cat/._b.PNG",
        "train/cat/.cache/i.png",
        "val/.Trash-1000/j.png",
    ]);
    let untidy = [pets(), hidden].concat();
    assert_eq!(Folder::with(&untidy).survey().classes, ["cat", "dog"]);
    assert_eq!(hash(&PHOTOS, &untidy), hash(&PHOTOS, &pets()));
    assert_eq!(hash(&PHOTOS, &files([("pets.zip", &zip(&untidy))])), hash(&PHOTOS, &pets()));
}

/// The values are those of Pillow's `resize((6, 4), BILINEAR).crop((1, 0, 5, 4))`.
#[test]
fn scaling_rounds_as_pillow_does() {
    let grey = GrayImage::from_fn(11, 7, |x, y| [((x * x * 7 + y * 53) % 256) as u8].into());
    let dataset = Folder::with(&files([("a/grey.png", &encoded(grey, ImageFormat::Png))])).open(
        &PHOTOS,
        "",
        Split::Scored,
    );
    let pixels: Vec<_> = whole(&dataset, "images")
        .to_f64()
        .iter()
        .map(|pixel| (pixel * 255.0).round() as u8)
        .collect();
    assert_eq!(
        pixels,
        [66, 142, 157, 154, 146, 136, 119, 142, 146, 85, 136, 121, 80, 152, 104, 164].repeat(3)
    );
}

#[test]
fn a_broken_image_is_named() {
    let (jpeg, png) = (encoded(flat(1), ImageFormat::Jpeg), encoded(flat(1), ImageFormat::Png));
    for (bytes, cause) in [
        (&jpeg[..jpeg.len() - 4], "cut short"),
        (&png[..50], "cut short"),
        (b"", "empty"),
        (b"<html>", "web page"),
        (b"words", "not a JPEG"),
    ] {
        let folder = Folder::with(&[pets(), files([("train/dog/bad.jpg", bytes)])].concat());
        folder.assert_refused(&PHOTOS, "", &["bad.jpg", cause]);
        let survey = folder.survey();
        assert!(matches!(&survey.problems[..], [only] if only.contains("bad.jpg")), "{survey:?}");
        assert_eq!(survey.samples, 5);
    }
}

#[test]
fn imagenets_classes_are_numbered_by_its_index() {
    let index = br#"{"0": ["n00000001", "a"], "1": ["n00000002", "b"], "2": ["n00000003", "c"]}"#;
    let images = pictures(&["images/n00000003/a.JPEG", "images/n00000001/b.JPEG"]);
    let folder = Folder::with(&[images, files([("imagenet_class_index.json", index)])].concat());
    for inside in ["", "images"] {
        let all = folder.open(&PHOTOS, inside, Split::Scored);
        assert_eq!((ids(&all, "labels"), all.facts().classes), (vec![0, 2], 3));
    }
}

fn tabled(table: &str) -> Files {
    [
        files([("labels.csv", table.as_bytes())]),
        pictures(&["images/1.png", "images/2.png", "images/3.png"]),
    ]
    .concat()
}

const FINDINGS: &str =
    "Image Index,Finding Labels,Age\n1.png,Mass|Ödem,50\n2.png,No Finding,61\n3.png,Ödem,7\n";

#[test]
fn a_label_table_reads_as_spreadsheets_save_it() {
    for table in [
        FINDINGS,
        "file;Mass;Ödem\n1;1;1\n2;0;0\n3;0;1\n",
        "Our study\n\npath\tMass\tÖdem\nC:\\data\\images\\1.PNG\tTRUE\tTRUE\nimages/2.png\tFALSE\t\n3.png\t0,0\t1,0\n\t\t\n",
        "sep=,\nimage, labels\n1.png,\"Mass, Ödem\"\n2.png,\n3.png, Ödem \n",
    ] {
        let all = Folder::with(&tabled(table)).open(&X_RAYS, "", Split::Scored);
        assert_eq!(
            whole(&all, "labels"),
            Tensor::f32([3, 2], vec![1.0, 1.0, 0.0, 0.0, 0.0, 1.0]),
            "{table}"
        );
    }
    assert_any_saved_form_reads_alike(&X_RAYS, &tabled(FINDINGS));
    assert_any_packing_reads_alike(&X_RAYS, &tabled(FINDINGS));
}

#[test]
fn what_a_table_lacks_is_counted_and_what_it_garbles_is_refused() {
    let partial =
        Folder::with(&tabled(&FINDINGS.replace("3.png", "4.png"))).open(&X_RAYS, "", Split::Scored);
    assert_noted(&partial, "`4.png` on line 4");
    assert_noted(&partial, "1 (images/3.png)");
    Folder::with(&tabled("file,a,b\n1,1,0\n2,0,maybe\n3,0,1\n")).assert_refused(
        &X_RAYS,
        "",
        &["labels.csv", "line 3"],
    );
    Folder::with(&tabled(FINDINGS)).assert_refused(&PHOTOS, "", &["1.png", "densenet121"]);
}

#[test]
fn a_table_that_labels_nothing_is_named() {
    for table in
        ["file,label\n", "file\n1.png\n2.png\n3.png\n", "file,label\n7.png,cat\n8.png,dog\n9,cat\n"]
    {
        let folder = Folder::with(&tabled(table));
        let survey = folder.survey();
        assert!(format!("{survey:?}").contains("Not used: labels.csv, as no row"), "{survey:?}");
        folder.assert_refused(&PHOTOS, "", &["no row of labels.csv", "correct the names"]);
    }
}

#[test]
fn such_a_table_is_named_beside_a_good_one_but_not_above_the_images() {
    let idle = files([("other.csv", &b"file,label\n7.png,cat\n8.png,dog\n"[..])]);
    let survey = Folder::with(&[tabled(FINDINGS), idle].concat()).survey();
    assert!(format!("{survey:?}").contains("Not used: other.csv"), "{survey:?}");

    let folder = Folder::with(&tabled("fruit,price\npear,90\n"));
    let survey = fathomer_data::survey(&folder.path("images")).unwrap();
    assert!(!format!("{survey:?}").contains("labels.csv"), "{survey:?}");
}

#[test]
fn padding_is_not_scored() {
    let all = Folder::with(&tabled(FINDINGS)).open(&X_RAYS, "", Split::Scored);
    let mut scorer = all.scorer(Metric::Auc);
    for (number, logits) in
        [[2.0, 0.0, 1.0, 5.0], [0.0, 9.0, f32::NAN, -9.0]].into_iter().enumerate()
    {
        let outputs = [("logits".to_owned(), Tensor::f32([2, 2], logits.into()))].into();
        scorer.add(&all.test_batch(2, number).unwrap(), &outputs).unwrap();
    }
    // The first label is ranked perfectly; of the second's two pairs, one is.
    assert_eq!(scorer.finish().unwrap()[&Metric::Auc], 0.75);
}

#[test]
fn a_stray_image_does_not_undo_its_classs_splits() {
    let names =
        ["cat/train/a.png", "cat/test/b.png", "dog/train/c.png", "dog/test/d.png", "dog/x.png"];
    let test = Folder::with(&pictures(&names)).open(&PHOTOS, "", Split::Test);
    assert_eq!(ids(&test, "labels"), [0, 1]);
    assert_noted(&test, "1 (dog/x.png)");
}
