//! Poisson arrivals at a backend whose every answer takes the same time make the queue M/D/1.

use fathomer_results::Record;

use crate::Sandbox;
use crate::mock::SERVICE_MS;

/// Erlang's chance that a query is answered within so many service times, at this load.
fn answered_within(services: f64, load: f64) -> f64 {
    let term = |k: i32| {
        let x = load * (f64::from(k) - (services - 1.0));
        x.powi(k) / (1..=k).map(f64::from).product::<f64>() * (-x).exp()
    };
    (1.0 - load) * (0..=(services - 1.0) as i32).map(term).sum::<f64>()
}

fn served(options: &str) -> Record {
    let (sandbox, words) = (
        Sandbox::new(),
        format!("infer fc --set width=4 --set input=4 --set classes=2 --limit 4 {options}"),
    );
    let output = sandbox
        .command_of_batch(&Vec::from_iter(words.split(' ')), &["steady"], "1")
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    sandbox.records().remove(0)
}

pub fn percentiles() {
    let load = 0.6;
    let rate = load * 1e3 / SERVICE_MS;
    let record = served(&format!("--scenario server --rate {rate} --duration 7s"));
    let measured = record.inference.unwrap().server.unwrap().loads[0].latency_ms;
    let theory = |share: f64| {
        (100..)
            .map(|at| f64::from(at) / 100.0)
            .find(|&it| answered_within(it, load) >= share)
            .unwrap()
    };
    for (name, found, services, tolerance) in [
        ("mean", measured.mean, 1.0 + load / (2.0 * (1.0 - load)), 0.04),
        ("p50", measured.p50.unwrap(), theory(0.5), 0.04),
        ("p90", measured.p90.unwrap(), theory(0.9), 0.06),
        ("p99", measured.p99.unwrap(), theory(0.99), 0.12),
    ] {
        println!("{name}: {found:.4} ms, and {:.4} ms in theory", services * SERVICE_MS);
        assert!((found / (services * SERVICE_MS) - 1.0).abs() < tolerance, "{name}");
    }
}

pub fn search() {
    let bound = format!("--latency-bound {}us", (4e3 * SERVICE_MS).round());
    let record = served(&format!("--scenario single-stream,offline,server {bound} --duration 1s"));
    assert_eq!(record.single_stream_p90_ms, Some(SERVICE_MS));
    assert!((record.offline_samples_per_s.unwrap() * SERVICE_MS / 1e3 - 1.0).abs() < 1e-6);
    let found = record.server_queries_per_s.unwrap() * SERVICE_MS / 1e3;
    let theory = (1..100)
        .map(|at| f64::from(at) / 100.0)
        .rfind(|&load| answered_within(4.0, load) >= 0.99)
        .unwrap();
    println!("a load of {found:.3}, and {theory} in theory");
    // It asks for confidence, so it errs low.
    assert!((theory - 0.12..theory + 0.03).contains(&found));
}
