use std::fs;

use serde_json::Value;

use crate::sandbox::Sandbox;

#[test]
fn quality_does_not_depend_on_the_batch() {
    let sandbox = Sandbox::new();
    for split in ["train", "test"] {
        sandbox.write(&format!("pairs/{split}.de"), "ein hund\nein mann läuft weg\nzwei\n");
        sandbox.write(&format!("pairs/{split}.en"), "a dog\na man runs away\ntwo\n");
    }
    let trained = "train seq2seq-small --data pairs --batch 2 --samples 60 --target none --checkpoint c.safetensors";
    sandbox.record(trained);
    assert!(
        sandbox
            .run("train seq2seq-small --data pairs --target 15%")
            .exiting(2)
            .stderr
            .contains("plain number")
    );
    let [one, two] = [1, 2].map(|batch| {
        sandbox.record(&format!(
            "infer seq2seq-small --data pairs --weights c.safetensors --batch {batch}"
        ))
    });
    assert!(
        one["quality"].as_f64().unwrap() > 0.0 && one["quality"] == two["quality"],
        "{}",
        one["quality"]
    );
    assert_eq!(
        [&one, &two].map(|record| record["inference"]["latency_ns"].as_array().unwrap().len()),
        [3, 2]
    );
    assert!(one["latency_ms"]["mean"].as_f64() > Some(0.0));
}

#[test]
fn features_have_a_row_for_each_image_whatever_the_last_layer() {
    let sandbox = Sandbox::new();
    sandbox.add_photos();
    sandbox.run("export residual-small --to torch --out ten-classes").exiting(0);
    let infer = "infer residual-small --data photos --weights ten-classes/weights.safetensors";
    assert!(
        sandbox
            .run(infer)
            .exiting(2)
            .stderr
            .contains("`fc.weight` is f32[10, 128], not f32[2, 128]")
    );

    let rows = |batch: usize| {
        assert_eq!(
            sandbox.record(&format!("{infer} --batch {batch} --features f.npy"))["quality"],
            Value::Null
        );
        let file = fs::read(sandbox.path("f.npy")).unwrap();
        assert!(String::from_utf8_lossy(&file[..128]).contains("'shape': (20, 128)"));
        file[128..].as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect::<Vec<_>>()
    };
    let (single, padded) = (rows(1), rows(3));
    let largest = single.iter().fold(0.0, |most: f32, value| most.max(value.abs()));
    assert!(padded.len() == 20 * 128 && largest > 0.0);
    assert!(single.iter().zip(padded).all(|(a, b)| (a - b).abs() <= 1e-4 * largest));
}
