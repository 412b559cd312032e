//! `train`: schedules, lengths that change, other entry points and checkpoints.

use serde_json::Value;

use crate::{Folder, on, rows};

fn losses(json: &Value) -> Vec<f64> {
    rows(json)[0]["training"]["losses"]
        .as_array()
        .unwrap()
        .iter()
        .map(|point| point["loss"].as_f64().unwrap())
        .collect()
}

#[track_caller]
fn assert_same_course(a: &Value, b: &Value, steps: usize) {
    let (a, b) = (losses(a), losses(b));
    assert_eq!([a.len(), b.len()], [steps; 2]);
    assert!(a.iter().zip(&b).all(|(x, y)| (x - y).abs() < 2e-3 * a[0]), "{a:?}\n{b:?}");
}

/// The engine takes the first step, so the backend must take over its optimiser's state; and the other way round.
fn changes_over(folder: &Folder, run: &str, backend: &str, steps: usize) {
    let alone = folder.passes(&format!("{run} --on native"));
    for (first, second) in [("native", backend), (backend, "native")] {
        let run = format!("{run} --checkpoint {first}.safetensors");
        folder.passes(&format!("{run} --on {first} --max-time 1ns"));
        assert_same_course(&folder.passes(&format!("{run} --on {second} --resume")), &alone, steps);
    }
}

fn translation_takes_the_engines_course(backend: &str) {
    let folder = Folder::new();
    std::fs::create_dir(folder.path("pairs")).unwrap();
    for (language, text) in [
        ("de", "ein hund\nein mann läuft sehr weit weg\nzwei\nein mann\n"),
        ("en", "a dog\na man runs very far away\ntwo\na man\n"),
    ] {
        ["train", "test"].iter().for_each(|split| {
            std::fs::write(folder.path(&format!("pairs/{split}.{language}")), text).unwrap()
        });
    }
    changes_over(
        &folder,
        "train seq2seq-small --data pairs --batch 2 --samples 24 --target none",
        backend,
        12,
    );
}

fn sentiment_takes_the_engines_course(backend: &str) {
    let folder = Folder::new();
    for (split, class, n) in ["train", "test"]
        .into_iter()
        .flat_map(|split| (0..12).map(move |n| (split, ["neg", "pos"][n % 2], n)))
    {
        std::fs::create_dir_all(folder.path(&format!("reviews/{split}/{class}"))).unwrap();
        std::fs::write(
            folder.path(&format!("reviews/{split}/{class}/{n}_5.txt")),
            format!("a {class} film, number {n}"),
        )
        .unwrap();
    }
    changes_over(
        &folder,
        "train imdb-gru --data reviews --dim length=6 --batch 2 --samples 16 --target none",
        backend,
        8,
    );
}

fn a_game_takes_the_engines_course(backend: &str) {
    let [ours, theirs] = ["native", backend].map(|name| {
        Folder::new().passes(&format!("train deepq-small --batch 4 --samples 24 --on {name}"))
    });
    assert_same_course(&ours, &theirs, 6);
}

on!(quick_jax "jax": sentiment_takes_the_engines_course);
on!(#[ignore] jax "jax": translation_takes_the_engines_course, a_game_takes_the_engines_course);
on!(#[ignore] keras "keras": translation_takes_the_engines_course, a_game_takes_the_engines_course);
on!(#[ignore] burn "burn": translation_takes_the_engines_course, a_game_takes_the_engines_course);
on!(#[ignore] candle "candle": translation_takes_the_engines_course, a_game_takes_the_engines_course);
on!(#[ignore] r "r": sentiment_takes_the_engines_course);
