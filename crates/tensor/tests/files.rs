//! Files against the `safetensors` crate's reader and writer, and against NumPy's bytes.

use std::fs;
use std::path::PathBuf;

use fathomer_tensor::{Metadata, NpyWriter, Tensor, Tensors};
use fathomer_tensor::{load, load_metadata, load_with_metadata, save, save_atomically};
use safetensors::Dtype;
use safetensors::tensor::TensorView;
use tempfile::TempDir;

fn place() -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.safetensors");
    (folder, path)
}

fn every_type() -> Tensors {
    Tensors::from([
        ("a mask".to_owned(), Tensor::bool([3], vec![true, false, true])),
        ("empty".to_owned(), Tensor::f32([0, 4], vec![])),
        ("ids \"é\"".to_owned(), Tensor::i64([2, 1], vec![i64::MIN, 7])),
        ("loss".to_owned(), Tensor::scalar(1.5)),
    ])
}

fn loaded(bytes: &[u8]) -> Result<Tensors, String> {
    let (_folder, path) = place();
    fs::write(&path, bytes).unwrap();
    load(&path).map_err(|error| error.to_string())
}

fn stored<T: bytemuck::Pod>(dtype: Dtype, values: &[T]) -> Vec<u8> {
    let view = TensorView::new(dtype, vec![values.len()], bytemuck::cast_slice(values)).unwrap();
    safetensors::serialize([("x", view)], None).unwrap()
}

fn read_as<T: bytemuck::Pod>(dtype: Dtype, values: &[T]) -> Tensor {
    loaded(&stored(dtype, values)).unwrap().remove("x").unwrap()
}

#[test]
fn every_type_survives_a_file_that_replaces_a_longer_one() {
    let (_folder, path) = place();
    fs::write(&path, [7; 5000]).unwrap();
    save(&path, &every_type()).unwrap();
    assert_eq!(load(&path).unwrap(), every_type());

    let bytes = fs::read(&path).unwrap();
    let theirs = safetensors::SafeTensors::deserialize(&bytes).unwrap();
    assert_eq!(safetensors::serialize(theirs.iter(), None).unwrap(), bytes);
}

#[test]
fn an_atomic_save_keeps_metadata_and_is_an_ordinary_file() {
    let (folder, path) = place();
    let metadata = Metadata::from([("step".to_owned(), "17\n\"é\"".to_owned())]);
    fs::write(&path, "old").unwrap();
    let (old, ordinary) = (fs::File::open(&path).unwrap(), fs::metadata(&path).unwrap());
    save_atomically(&path, &every_type(), &metadata).unwrap();
    assert_eq!(std::io::read_to_string(old).unwrap(), "old");
    assert_eq!(load_metadata(&path).unwrap(), metadata);
    assert_eq!(load_with_metadata(&path).unwrap(), (every_type(), metadata));
    assert_eq!(fs::metadata(&path).unwrap().permissions(), ordinary.permissions());
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[test]
fn other_widths_are_converted() {
    let floats = |values: &[f32]| Tensor::f32([values.len()], values.to_vec());
    let halves = [0x3c00_u16, 0xc000, 0x7bff, 0x3555, 0x0400, 0x03ff, 0x8001, 0xfc00];
    let tiny = 1.0 / 16_777_216.0;
    let exact = [1.0, -2.0, 65504.0, 1365.0 / 4096.0, 1024.0 * tiny, 1023.0 * tiny, -tiny];
    assert_eq!(read_as(Dtype::F16, &halves), floats(&[&exact[..], &[f32::NEG_INFINITY]].concat()));
    assert!(read_as(Dtype::F16, &[0x7e00_u16]).to_f64()[0].is_nan());
    assert_eq!(read_as(Dtype::BF16, &[0x3f80_u16, 0xc049]), floats(&[1.0, -3.140625]));
    assert_eq!(read_as(Dtype::F64, &[0.1_f64]), floats(&[0.1]));

    assert_eq!(read_as(Dtype::I32, &[-70_000]), Tensor::i64([1], vec![-70_000]));
    assert_eq!(read_as(Dtype::I16, &[-300_i16]), Tensor::i64([1], vec![-300]));
    assert_eq!(read_as(Dtype::I8, &[-3_i8]), Tensor::i64([1], vec![-3]));
    assert_eq!(read_as(Dtype::U32, &[u32::MAX]), Tensor::i64([1], vec![4_294_967_295]));
    assert_eq!(read_as(Dtype::U16, &[u16::MAX]), Tensor::i64([1], vec![65_535]));
    assert_eq!(read_as(Dtype::U8, &[0_u8, 200]), Tensor::i64([2], vec![0, 200]));
    assert_eq!(read_as(Dtype::U8, &[0_u8, 1]), Tensor::bool([2], vec![false, true]));
}

#[test]
fn what_is_not_safetensors_is_named_with_a_remedy() {
    let good = stored(Dtype::F32, &[1.0_f32; 4]);
    let cases: [(&[u8], &str); 10] = [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "git lfs pull"),
        (b"PK\x03\x04\0\0\x08\x08\0\0", "save_file"),
        (b"\x80\x02\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19.", "save_file"),
        (b"\xef\xbb\xbf\r\n<!DOCTYPE html><html>", "web page"),
        (b"{\"error\":{\"code\":404}}", "not in the safetensors format"),
        (b"\x02\0\0\0\0\0\0\0{]", "header is damaged"),
        (&good[..good.len() - 3], "cut short"),
        (&[&good[..], b"\n"].concat(), "too long"),
        (&stored(Dtype::F8_E4M3, &[0_u8]), "`x` is F8_E4M3"),
    ];
    for (bytes, expected) in cases {
        let error = loaded(bytes).unwrap_err();
        assert!(error.contains("model.safetensors") && error.contains(expected), "{error}");
    }
    assert!(load(place().0.path()).unwrap_err().to_string().contains("not a file"));
}

#[test]
fn no_cut_or_changed_byte_causes_a_panic() {
    let (_folder, path) = place();
    save(&path, &every_type()).unwrap();
    let good = fs::read(&path).unwrap();
    for at in 0..good.len() {
        assert!(loaded(&good[..at]).is_err());
        let mut changed = good.clone();
        changed[at] = b'9';
        assert!(loaded(&changed).ok().is_none_or(|tensors| tensors.len() == 4));
    }
}

#[test]
fn rows_make_the_bytes_that_numpy_saves() {
    let (folder, path) = place();
    drop(NpyWriter::create(&path, 2).unwrap());
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);

    let mut writer = NpyWriter::create(&path, 2).unwrap();
    writer.append(&[0.0, 1.0, 2.0, 3.0]).unwrap();
    writer.append(&[4.0, 5.0]).unwrap();
    assert!(!path.exists());
    assert_eq!(writer.finish().unwrap(), 3);
    // numpy.save(path, numpy.arange(6, dtype="f4").reshape(3, 2))
    let text = format!("{:117}\n", "{'descr': '<f4', 'fortran_order': False, 'shape': (3, 2), }");
    let values = [0.0_f32, 1.0, 2.0, 3.0, 4.0, 5.0];
    let expected = [b"\x93NUMPY\x01\x00v\x00", text.as_bytes(), bytemuck::cast_slice(&values)];
    assert_eq!(fs::read(&path).unwrap(), expected.concat());
}
