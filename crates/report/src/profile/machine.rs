//! A profile's use of the machine that it ran on, and its time on one that is only stated.

use fathomer_analysis::median;
use fathomer_results::{Method, Profile, Projection, Usage};

use crate::section::{Figure, Grid, Quantity, Section};
use crate::units::{self, milliseconds, three_digits};

pub(super) fn usage(profile: &Profile) -> Option<Section> {
    let counter = |name: &str| profile.counters.get(name).copied();
    let per_cycle =
        counter("instructions").zip(counter("cycles")).map(|(done, cycles)| done / cycles);
    let readings = [
        (
            "cores busy, the median",
            median(profile.usage.iter().map(|at| at.cores)).map(|cores| format!("{cores:.1}")),
        ),
        ("most memory", profile.usage.iter().map(|at| at.memory_bytes).max().map(units::bytes)),
        ("instructions a cycle", per_cycle.filter(|ratio| ratio.is_finite()).map(three_digits)),
        ("cache misses a step", counter("cache_misses").map(three_digits)),
        ("branch misses a step", counter("branch_misses").map(three_digits)),
        ("highest temperature", profile.celsius.map(|celsius| format!("{celsius:.0} °C"))),
    ];
    let rows = readings
        .map(|(name, value)| vec![name.to_owned(), value.unwrap_or_else(|| "not measured".into())]);
    let over_time = |title, y, value: fn(&Usage) -> f64| {
        let series =
            vec![(String::new(), profile.usage.iter().map(|at| [at.seconds, value(at)]).collect())];
        Figure::Lines { title, x: Quantity::Seconds, y, series }
    };
    let figures = vec![
        over_time("Cores busy, from the first step", Quantity::Cores, |at| at.cores),
        over_time("Memory, from the first step", Quantity::Mebibytes, |at| {
            at.memory_bytes as f64 / (1 << 20) as f64
        }),
    ];
    let grid = Grid::new(&["reading"], ["value"]).with(rows);
    (profile.method != Method::Trace).then(|| Section {
        title: "Use of the machine".into(),
        figures,
        grid,
        ..Section::default()
    })
}

pub(super) fn projection(it: Projection) -> Section {
    let sentence = format!(
        "At {}, {} and {} a launch, the built-in engine's operations would take {} a step: {} limited by arithmetic, {} by memory, and {} in launches. This is a model, not a measurement.",
        units::rate(it.ceilings.flops_per_s),
        units::bandwidth(it.ceilings.bytes_per_s),
        units::seconds(it.launch_s),
        milliseconds(it.compute_ms + it.memory_ms + it.launch_ms),
        milliseconds(it.compute_ms),
        milliseconds(it.memory_ms),
        milliseconds(it.launch_ms),
    );
    Section {
        title: "The built-in engine on the stated machine".into(),
        sentences: vec![sentence],
        ..Section::default()
    }
}
