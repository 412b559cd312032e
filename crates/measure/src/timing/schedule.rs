//! How a budget becomes rounds and turns.

use fathomer_backends::protocol::Time;

const MIN_ROUNDS: usize = 5;
const MAX_ROUNDS: usize = 40;
/// Further rounds are worth having only while each has enough cycles to outvote a change of speed…
const CYCLES_WORTH_A_ROUND: f64 = 8.0;
/// …and while starting all their workers takes no more than this share of the budget.
const STARTING_SHARE: f64 = 0.5;

const TURN_SECONDS: f64 = 0.02;
/// After a resume, caches are cold and threads asleep. Steps begun this soon are not counted…
const LEAD_IN_SECONDS: f64 = 0.004;
/// …unless every contender's step is so long that this hardly shows.
const LONG_STEP_SECONDS: f64 = 0.1;

// These bound a record's size, however long the budget and short the step.
pub const MAX_CYCLES: usize = 200;
pub const MAX_KEPT_STEPS: usize = 128;
const MAX_TURN_STEPS: usize = 100_000;

pub const FIRST_STEP: Time = Time { min_seconds: 0.0, min_steps: 1, max_steps: 1 };
/// Thirty steps outlast a profiling JIT; slow steps get fewer.
pub const WARM_UP: Time = Time { min_seconds: 0.25, min_steps: 2, max_steps: 30 };
const MIN_WARM_UP_SECONDS: f64 = 0.02;

/// Peaks grow a little after the warm-up.
const MEMORY_MARGIN: f64 = 1.1;

/// What a contender costs, in seconds and bytes.
#[derive(Clone, Copy, Debug)]
pub struct Profile {
    /// From starting its process to the end of its warm-up.
    pub start: f64,
    pub step: f64,
    pub memory: u64,
}

#[derive(Debug)]
pub struct Schedule {
    pub interleaved: bool,
    pub rounds: usize,
    pub round_seconds: f64,
    turn: Time,
    has_lead_in: bool,
    cycle_seconds: f64,
}

impl Schedule {
    pub fn new(profiles: &[Profile], budget: f64, available_memory: Option<u64>) -> Self {
        let total = |part: &dyn Fn(&Profile) -> f64| profiles.iter().map(part).sum::<f64>();
        let memory = total(&|profile| profile.memory as f64) * MEMORY_MARGIN;
        let alone = profiles.len() < 2;
        // One rule for all, so that none pays for a cold start that another is spared.
        let has_lead_in = profiles.iter().any(|profile| profile.step < LONG_STEP_SECONDS);
        let min_steps = 1 + usize::from(has_lead_in);
        let cycle_seconds = total(&|profile| TURN_SECONDS.max(profile.step * min_steps as f64));

        let affordable = f64::min(
            budget / (cycle_seconds * CYCLES_WORTH_A_ROUND),
            budget * STARTING_SHARE / total(&|profile| profile.start),
        );
        let rounds =
            if alone { MIN_ROUNDS } else { (affordable as usize).clamp(MIN_ROUNDS, MAX_ROUNDS) };
        let round_seconds = budget / rounds as f64;
        let stretched = round_seconds / (MAX_CYCLES * profiles.len().max(1)) as f64;
        Self {
            interleaved: alone || available_memory.is_none_or(|bytes| memory <= bytes as f64),
            turn: Time {
                min_seconds: TURN_SECONDS.max(stretched),
                min_steps,
                max_steps: MAX_TURN_STEPS,
            },
            rounds,
            round_seconds,
            has_lead_in,
            cycle_seconds,
        }
    }

    /// Turns of two steps would only ever count every other step, so half, at random, take three.
    pub fn turn(&self, longer: bool) -> Time {
        let extra = usize::from(self.has_lead_in && longer);
        Time { min_steps: self.turn.min_steps + extra, ..self.turn }
    }

    /// The steps of a turn that count: never none, and never the lead-in.
    pub fn kept<'a>(&self, steps: &'a [f64]) -> &'a [f64] {
        let mut elapsed = 0.0;
        let lead_in = steps.iter().take_while(|&&step| {
            let began = elapsed;
            elapsed += step;
            self.has_lead_in && began < LEAD_IN_SECONDS
        });
        let first = lead_in.count().min(steps.len().saturating_sub(1));
        &steps[first.max(steps.len().saturating_sub(MAX_KEPT_STEPS))..]
    }
}

/// Thirty very short steps are over before the processor's clock has risen.
pub fn further_warm_up(steps: &[f64]) -> Option<Time> {
    let min_seconds = MIN_WARM_UP_SECONDS - steps.iter().sum::<f64>();
    (min_seconds > 0.0).then_some(Time { min_seconds, min_steps: 1, max_steps: MAX_TURN_STEPS })
}

/// How long a contest should last, given a guess at a step and at each contender's loading.
pub fn expected_seconds(step: f64, loading: &[f64], budget: f64) -> f64 {
    let warm_up = (step * WARM_UP.max_steps as f64)
        .clamp(MIN_WARM_UP_SECONDS, WARM_UP.min_seconds)
        .max(step * WARM_UP.min_steps as f64);
    let profile = |load| Profile { start: load + step + warm_up, step, memory: 0 };
    let profiles: Vec<Profile> = loading.iter().map(profile).collect();
    let schedule = Schedule::new(&profiles, budget, None);
    let starting: f64 = profiles.iter().map(|profile| profile.start).sum();
    schedule.rounds as f64 * (starting + schedule.round_seconds.max(2.0 * schedule.cycle_seconds))
}
