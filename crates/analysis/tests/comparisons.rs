//! The statistics against simulated machines, where the true speed-up is known.

use fathomer_analysis::{Speedup, Verdict, comparisons, speedup, summarise};
use fathomer_results::{Lineup, Machine, Record, Round, Status, Task, Timing, Turn};
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::LogNormal;

/// Two contenders on a machine whose speed flips twofold about every twentieth turn. Each process
/// has a bias of its own of 1%, each step a jitter of 3%, and one step in thirty is a long stall.
fn simulate(true_speedup: f64, rng: &mut ChaCha8Rng) -> Speedup {
    let (bias, jitter) = (LogNormal::new(0.0, 0.01).unwrap(), LogNormal::new(0.0, 0.03).unwrap());
    let mut timings = [(); 2].map(|()| Timing { interleaved: true, ..Timing::default() });
    let mut is_slow = false;
    for _ in 0..5 {
        let step_ns = [1e6, 1e6 / true_speedup].map(|ns| ns * rng.sample(bias));
        let mut rounds = [Round::default(), Round::default()];
        for cycle in 0..16 {
            let mut order = [0, 1];
            order.shuffle(rng);
            for contender in order {
                is_slow ^= rng.random_bool(0.05);
                let ns = step_ns[contender] * if is_slow { 2.0 } else { 1.0 };
                let step = |_| {
                    let stall = if rng.random_ratio(1, 30) { 10.0 } else { 1.0 };
                    (ns * stall * rng.sample(jitter)) as u64
                };
                rounds[contender].turns.push(Turn { cycle, step_ns: (0..5).map(step).collect() });
            }
        }
        timings.iter_mut().zip(rounds).for_each(|(timing, round)| timing.rounds.push(round));
    }
    speedup(&timings[0], &timings[1]).unwrap()
}

fn share(true_speedup: f64, holds: impl Fn(&Speedup) -> bool) -> f64 {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    (0..600).filter(|_| holds(&simulate(true_speedup, &mut rng))).count() as f64 / 600.0
}

#[test]
fn the_interval_covers_the_truth_nineteen_times_in_twenty() {
    for truth in [1.0, 2.5] {
        let coverage = share(truth, |found| (found.low..found.high).contains(&truth));
        assert!((0.925..0.975).contains(&coverage), "{truth}: {coverage}");
    }
}

#[test]
fn equal_contenders_are_mostly_the_same() {
    assert!(share(1.0, |found| found.verdict == Verdict::Same) > 0.7);
}

#[test]
fn five_per_cent_slower_is_seen() {
    assert!(share(1.0 / 1.05, |found| found.verdict == Verdict::Slower) > 0.95);
}

#[test]
fn same_comes_before_faster_and_slower() {
    assert_eq!(Verdict::of(1.01, 1.02), Verdict::Same);
    assert_eq!(Verdict::of(1.01, 1.04), Verdict::Faster);
    assert_eq!(Verdict::of(0.96, 0.99), Verdict::Slower);
    assert_eq!(Verdict::of(0.96, 1.01), Verdict::Unclear);
}

fn round(turns: &[(usize, u64)]) -> Round {
    let turn = |&(cycle, ms): &(usize, u64)| Turn { cycle, step_ns: vec![ms * 1_000_000] };
    Round { turns: turns.iter().map(turn).collect(), ..Round::default() }
}

fn timing(rounds: Vec<Round>) -> Timing {
    Timing { interleaved: true, budget_s: 1.0, rounds, group: None }
}

#[test]
fn turns_pair_by_cycle_only_when_interleaved() {
    let baseline = timing(vec![round(&[(0, 2), (1, 2), (2, 8)]); 2]);
    let mut contender = timing(vec![round(&[(2, 4)]); 2]);
    assert!((speedup(&baseline, &contender).unwrap().ratio - 2.0).abs() < 1e-12);
    contender.interleaved = false;
    assert!((speedup(&baseline, &contender).unwrap().ratio - 0.5).abs() < 1e-12);
    contender.rounds.pop();
    assert_eq!(speedup(&baseline, &contender), None);
}

fn record(lineup: &str, position: usize, ms: u64) -> Record {
    let mut record = Record::new(Task::default(), "native", Machine::default());
    record.lineup = Some(Lineup { id: lineup.into(), position });
    record.timing = Some(timing(vec![round(&[(0, ms)]); 5]));
    record
}

#[test]
fn only_sound_records_of_one_lineup_are_compared() {
    let mut records = vec![record("a", 1, 2), record("no baseline", 1, 1), record("a", 0, 6)];
    records.extend([record("no baseline", 2, 1), record("a", 2, 1), record("a", 3, 1)]);
    records[4].status = Status::Mismatch;
    records[5].task.batch += 1;

    let found = comparisons(&records);
    assert_eq!(found.len(), 1);
    assert_eq!((found[0].baseline_record, found[0].record), (&*records[2].id, &*records[0].id));
    assert!((found[0].speedup.ratio - 3.0).abs() < 1e-12);

    records[2].status = Status::Diverged;
    assert_eq!(comparisons(&records), []);
}

#[test]
fn each_process_counts_once_in_the_headline() {
    let mut record = record("a", 0, 1);
    let mut rounds = vec![round(&[(0, 1); 100]), round(&[(0, 2)]), round(&[(0, 3)])];
    (rounds[0].peak_memory_bytes, rounds[1].peak_memory_bytes) = (Some(7), Some(9));
    record.timing = Some(timing(rounds));
    summarise(&mut record);
    assert_eq!((record.step_ms, record.peak_memory_bytes), (Some(2.0), Some(9)));

    record.status = Status::Diverged;
    summarise(&mut record);
    assert_eq!((record.step_ms, record.first_step_s, record.peak_memory_bytes), (None, None, None));
}
