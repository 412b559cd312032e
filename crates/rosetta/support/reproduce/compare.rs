//! How what was found differs from what is expected.

use std::collections::BTreeMap;
use std::error::Error;

use safetensors::SafeTensors;

pub fn compare(found: BTreeMap<String, Vec<f32>>) -> Result<(), Box<dyn Error + Send + Sync>> {
    let (bytes, mut differs) = (std::fs::read("expected.safetensors")?, false);
    for (name, view) in SafeTensors::deserialize(&bytes)?.iter() {
        let expected =
            Vec::from_iter(view.data().as_chunks().0.iter().map(|&it| f32::from_le_bytes(it)));
        let is_near = |(a, b): (&f32, &f32)| (a - b).abs() <= 1e-5 + 1e-4 * b.abs();
        let actual = found.get(name).cloned().unwrap_or_default();
        if actual.len() != expected.len() || !actual.iter().zip(&expected).all(is_near) {
            println!("{name} of {:?} should be\n{expected:?}\nbut is\n{actual:?}", view.shape());
            differs = true;
        }
    }
    if differs { Err("the results differ".into()) } else { Ok(()) }
}
