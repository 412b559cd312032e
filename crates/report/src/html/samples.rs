//! Step times through each round, where drift and disturbance can be seen.

use fathomer_analysis::quantile;
use fathomer_results::Round;
use maud::{Markup, html};

use super::charts::{LogScale, percent};
use crate::contest::Contest;
use crate::{findings, units};

/// Dots for each contender. Neighbouring turns are pooled to stay within it.
const MOST_DOTS: usize = 150;
/// The side of the square in which dots are placed, before it is stretched.
const SIDE: f64 = 1000.0;

struct Dot {
    /// From 0 to 1 across the chart.
    x: f64,
    /// The 10th, 50th and 90th percentiles of the steps, in milliseconds.
    times: [f64; 3],
}

pub fn chart(contest: &Contest, colours: &[String]) -> Markup {
    let timings: Vec<_> =
        contest.entries.iter().map(|entry| entry.record.ranked_timing()).collect();
    let rounds = timings.iter().flatten().map(|timing| timing.rounds.len()).max().unwrap_or(0);
    let dots_by_entry: Vec<Vec<Dot>> = (timings.iter())
        .map(|timing| timing.iter().flat_map(|timing| timing.rounds.iter().enumerate()))
        .map(|numbered| numbered.flat_map(|(index, round)| dots(round, index, rounds)).collect())
        .collect();
    let Some(scale) = LogScale::spanning(dots_by_entry.iter().flatten().flat_map(|dot| dot.times))
    else {
        return html! {};
    };
    let height = |ms: f64| 1.0 - scale.place(ms);
    let across = |round: f64| percent(round / rounds as f64);
    let path = |dots: &[Dot], from: usize, to: usize| -> String {
        let stroke = |dot: &Dot| {
            let (from, to) = (height(dot.times[from]) * SIDE, height(dot.times[to]) * SIDE);
            format!("M{:.0} {from:.0}V{to:.0}", dot.x * SIDE)
        };
        dots.iter().map(stroke).collect()
    };
    html! {
        figure.samples {
            figcaption {
                "Step time by round "
                small { "median and middle 80% of the steps, in time order; logarithmic" }
            }
            svg role="img" aria-label="Step times in each round" {
                @for round in 0..rounds {
                    @let disturbed = findings::is_disturbed(contest, round);
                    rect.round.disturbed[disturbed] x=(across(round as f64 + 0.02))
                        width=(across(0.96)) height="100%" rx="4" {}
                    @if rounds <= 20 {
                        text.number x=(across(round as f64 + 0.5)) y="100%" dy="15" {
                            (round + 1) @if disturbed { "*" }
                        }
                    }
                }
                @for tick in scale.ticks() {
                    @let y = percent(height(tick));
                    line.grid x2="100%" y1=(y) y2=(y) {}
                    text.time x="-6" y=(y) dy="4" { (units::milliseconds(tick)) }
                }
                svg viewBox={ "0 0 " (SIDE) " " (SIDE) } preserveAspectRatio="none" {
                    @for (dots, colour) in dots_by_entry.iter().zip(colours) {
                        path.spread.(colour) d=(path(dots, 0, 2)) {}
                        path.dots.(colour) d=(path(dots, 1, 1)) {}
                    }
                }
            }
            @if (0..rounds).any(|round| findings::is_disturbed(contest, round)) {
                small { "* A disturbed round. It counts like the others." }
            }
        }
    }
}

fn dots(round: &Round, index: usize, rounds: usize) -> Vec<Dot> {
    let turns_per_dot = round.turns.len().div_ceil((MOST_DOTS / rounds).max(1)).max(1);
    let pools = round.turns.chunks(turns_per_dot);
    let count = pools.len() as f64;
    let dot = |(place, turns): (usize, &[fathomer_results::Turn])| {
        let steps = || turns.iter().flat_map(|turn| &turn.step_ns).map(|&ns| ns as f64 / 1e6);
        let within_round = 0.06 + 0.88 * (place as f64 + 0.5) / count;
        Some(Dot {
            x: (index as f64 + within_round) / rounds as f64,
            times: [quantile(steps(), 0.1)?, quantile(steps(), 0.5)?, quantile(steps(), 0.9)?],
        })
    };
    pools.enumerate().filter_map(dot).collect()
}
