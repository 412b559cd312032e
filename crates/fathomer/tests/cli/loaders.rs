use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::PathBuf;

use serde_json::Value;

use crate::sandbox::Sandbox;

const QUICK: &str = "--on native --batch 8 --threads 1 --budget 50ms";

/// Three classes of 30, of which a tenth is held out, and one file that is cut short.
fn photos() -> Sandbox {
    let sandbox = Sandbox::new();
    for (class, n) in
        ["a", "b", "<c>"].into_iter().flat_map(|class| (0..30).map(move |n| (class, n)))
    {
        let pixels = (0..20 * 12 * 3).map(|at| (at * (n + 3) % 251) as u8);
        let file = Vec::from_iter(b"P6 20 12 255\n".iter().copied().chain(pixels));
        sandbox.write(&format!("photos/{class}/{n}.ppm"), file);
    }
    sandbox.write("photos/a/cut.jpg", [0xff, 0xd8, 0xff, 0xe0, 0]);
    sandbox
}

/// Serves a folder with ranges, and gives its address.
fn serve(folder: PathBuf) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let lines = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
            let read =
                |line: &String| std::fs::read(folder.join(&line.split(' ').nth(1)?[1..])).ok();
            let Some(file) = lines.first().and_then(read) else { continue };
            let range =
                lines.iter().find_map(|line| line.strip_prefix("range: bytes=")?.split_once('-'));
            let (status, body) = range.map_or(("200 OK".to_owned(), &file[..]), |(first, last)| {
                let status =
                    format!("206 Partial\r\ncontent-range: bytes {first}-{last}/{}", file.len());
                (status, &file[first.parse().unwrap()..=last.parse().unwrap()])
            });
            let head = format!(
                "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n",
                body.len()
            );
            _ = stream.write_all(&[head.as_bytes(), body].concat());
        }
    });
    address
}

fn records(json: &Value) -> &[Value] {
    json["records"].as_array().unwrap()
}

#[test]
fn every_scenario_is_checked_and_timed_and_a_broken_image_is_named() {
    let sandbox = photos();
    let store = serve(sandbox.path("served"));
    let scenarios =
        format!("--scenario plain,filter,shard,remote --copies served --store {store} --delay 1ms");
    let json = sandbox
        .run(&format!("loaders photos {scenarios} --side 8 {QUICK} --json"))
        .exiting(0)
        .json();
    let names = Vec::from_iter(records(&json).iter().map(|record| &record["set"]["scenario"]));
    assert_eq!(names, ["plain", "filter", "shard", "remote"]);
    for record in records(&json) {
        assert!(record["samples_per_s"].as_f64().unwrap() > 0.0);
        assert_eq!(record["check"]["tensors"].as_array().unwrap().len(), 13);
        assert_eq!(record["loading"]["rounds"].as_array().unwrap().len(), 5);
        let notes = record["data"]["notes"].to_string();
        assert!(
            notes.contains("cannot be read: 1.")
                && notes.contains("cut.jpg: the image is cut short"),
            "{notes}"
        );
    }
    assert_eq!(json["records"][1]["set"]["classes"], "<c>,a");
    assert_eq!(json["records"][0]["figures"]["page_cache_share"], 1.0);
    assert!(json["records"][3]["loading"]["rounds"][0]["read_bytes"].is_u64());
    assert_eq!(sandbox.path("served").read_dir().unwrap().count(), 0);
    let page = std::fs::read_to_string(sandbox.path("fathomer-results/report.html")).unwrap();
    assert!(page.contains("classes &lt;c&gt;,a") && !page.contains("<c>"));
}

#[test]
fn a_step_gives_a_share_of_waiting_and_its_cause() {
    let sandbox = photos();
    for step in ["2ms", "memnet"] {
        let outcome = sandbox
            .run(&format!("loaders photos --with {step} --workers 0 --side 8 {QUICK} --json"));
        let record = &outcome.exiting(0).json()["records"][0];
        assert!((f64::MIN_POSITIVE..1.0).contains(&record["waiting_share"].as_f64().unwrap()));
        assert!(step == "memnet" || record["step_ms"].as_f64().unwrap() >= 2.0);
    }
    let page = std::fs::read_to_string(sandbox.path("fathomer-results/report.html")).unwrap();
    let (findings, evidence) = page.split_once(r#"id="loaders""#).unwrap();
    assert_eq!([findings, evidence].map(|it| it.matches("Its slowest stage is").count()), [2, 2]);
}

#[test]
fn shards_train_alike_from_a_disk_and_from_a_store() {
    let sandbox = photos();
    let json = sandbox.run("data shard photos --out shards --json").exiting(1).json();
    assert_eq!(
        json["splits"]["train"].as_u64().unwrap() + json["splits"]["test"].as_u64().unwrap(),
        90
    );
    assert!(json["problems"][0].as_str().unwrap().contains("cut.jpg"));
    assert!(
        sandbox.run("data shard photos --out shards").exiting(2).stderr.contains("is not empty")
    );

    let [local, remote] = ["shards".to_owned(), serve(sandbox.path("shards"))].map(|data| {
        sandbox.record(&format!(
            "train autoenc --on native --batch 8 --samples 32 --target none --data {data}"
        ))
    });
    assert!(local["quality"].is_f64());
    assert_eq!((&local["quality"], &local["data"]), (&remote["quality"], &remote["data"]));
}

#[test]
fn wrong_usage_is_refused_with_its_remedy() {
    let sandbox = photos();
    for (arguments, phrase) in [
        ("--on webdatset", "did you mean `webdataset`?"),
        ("--on torch", "fathomer backends install loaders"),
        ("--on mine.py", "no such file"),
        ("--classes d", "no class `d`"),
        ("--classes a", "the check needs 32"),
        ("--scenario remote", "--store"),
        ("--scenario plain --ranks 2", "add `shard`"),
        ("--ranks 2 --with memnet", "a stated time"),
        ("--workers 999", "from 0 to 256"),
        ("--store s3://bucket --endpoint http://127.0.0.1:9", "AWS_ACCESS_KEY_ID"),
        ("--store http://127.0.0.1:9", "--copies"),
    ] {
        let outcome = sandbox.run(&format!("loaders photos {arguments}")).exiting(2);
        assert!(outcome.stderr.contains(phrase), "{arguments}: {}", outcome.stderr);
    }
    assert!(!sandbox.path("fathomer-results").exists());
}
