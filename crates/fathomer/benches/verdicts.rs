//! Are the verdicts right on this machine? Compares `native` with itself, and with itself made 5% slower.
//!
//! `cargo bench -p fathomer --bench verdicts -- [--equal RUNS] [--slower RUNS] [--mode MODE]`

use std::error::Error;
use std::process::{Command, ExitCode};

use serde_json::Value;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<ExitCode> {
    let (mut equal_runs, mut slower_runs, mut mode) = (40, 10, "train".to_owned());
    let mut arguments = std::env::args().skip(1);
    // `cargo test --all-targets` runs this too, but without `--bench`.
    if !std::env::args().any(|argument| argument == "--bench") {
        return Ok(ExitCode::SUCCESS);
    }
    while let Some(argument) = arguments.next() {
        let mut value = || arguments.next().ok_or(format!("{argument} needs a value"));
        match argument.as_str() {
            "--equal" => equal_runs = value()?.parse()?,
            "--slower" => slower_runs = value()?.parse()?,
            "--mode" => mode = value()?,
            "--bench" => {}
            _ => return Err(format!("{argument} is not --equal, --slower or --mode").into()),
        }
    }

    let equal = verdicts(equal_runs, &["--mode", &mode, "--on", "native,native"])?;
    let handicapped = ["--mode", &mode, "--on", "native,native:handicap=5", "--budget", "30s"];
    let slower = verdicts(slower_runs, &handicapped)?;

    let count = |all: &[String], verdict| all.iter().filter(|&said| said == verdict).count();
    let wrong = count(&equal, "faster") + count(&equal, "slower");
    let (same, caught) = (count(&equal, "same"), count(&slower, "slower"));
    println!("Equal:     {wrong} of {equal_runs} faster or slower (at most a tenth may be)");
    println!("           {same} of {equal_runs} same (most must be)");
    println!("5% slower: {caught} of {slower_runs} slower (nine tenths must be)");
    let passed = wrong * 10 <= equal_runs
        && (equal_runs == 0 || same * 2 > equal_runs)
        && caught * 10 >= slower_runs * 9;
    Ok(if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn verdicts(runs: usize, options: &[&str]) -> Result<Vec<String>> {
    println!("fathomer run memnet {}", options.join(" "));
    let run = |number| {
        let results = tempfile::tempdir()?;
        let output = Command::new(env!("CARGO_BIN_EXE_fathomer"))
            .args(["run", "memnet", "--json", "--results"])
            .arg(results.path())
            .args(options)
            .output()?;
        if !output.status.success() {
            let said = [output.stderr, output.stdout].concat();
            return Err(String::from_utf8_lossy(&said).into());
        }
        let comparison = &serde_json::from_slice::<Value>(&output.stdout)?["comparisons"][0];
        let verdict = comparison["verdict"].as_str().ok_or("the run compared nothing")?;
        let [speedup, low, high] =
            ["speedup", "low", "high"].map(|field| comparison[field].as_f64().unwrap_or(f64::NAN));
        let rounds = &comparison["rounds"];
        println!("{number:4}  {speedup:.3}  [{low:.3}, {high:.3}]  {rounds} rounds  {verdict}");
        Ok(verdict.to_owned())
    };
    (1..=runs).map(run).collect()
}
