//! Leaderboards on the page. They sort without a script: each row holds its place by every column,
//! and a radio button chooses the one that orders the grid.

use fathomer_analysis::leaderboard::{Board, Measure, Standing};
use maud::{Markup, html};

use super::curves::{Axis, Chart, Curve, Dot};
use super::figures::{colour, legend};
use super::layout::Layout;
use crate::leaderboard::{Column, Row, columns, rows_of, sentence, title};
use crate::{printable, quality, units};

const MOST_ROWS: usize = 200;
const CURVES: usize = 8;

pub fn anchor(number: usize) -> String {
    format!("board-{number}")
}

pub fn card(board: &Board, number: usize, layout: &Layout) -> Markup {
    let all = rows_of(board);
    let (rows, standings) =
        (&all[..all.len().min(MOST_ROWS)], &board.standings[..all.len().min(MOST_ROWS)]);
    html! {
        article.card.analysis id=(anchor(number)) {
            h4 { (title(board)) }
            p {
                (sentence(board, &all))
                @if all.len() > rows.len() { " These are the first " (rows.len()) "; the CSV export has all." }
                @if all.len() > 1 { " Choose a heading to sort. ◆ marks the frontier: no other entry is as good in time, cost and quality at once." }
            }
            @if all.len() > 1 { div.columns { (learning(board, rows)) (frontier(board, rows)) } }
            (table(&columns(board, rows), standings, number, layout))
            (credit(rows, standings))
        }
    }
}

fn table(columns: &[Column], standings: &[Standing], number: usize, layout: &Layout) -> Markup {
    let sorting: Vec<_> = columns.iter().filter(|column| !column.is_words).collect();
    let places = |row: usize| -> String {
        let key = |column: &Column, row: usize| column.cells[row].1.unwrap_or(f64::INFINITY);
        let place = |column| {
            (0..standings.len()).filter(|&other| key(column, other) < key(column, row)).count()
        };
        sorting
            .iter()
            .enumerate()
            .map(|(at, column)| format!("--by{at}:{};", place(column)))
            .collect()
    };
    html! {
        div.scroll { table.board style={ "grid-template-columns: repeat(" (columns.len()) ", auto)" } {
            tr.headings { @for column in columns {
                th.words[column.is_words] {
                    @match sorting.iter().position(|it| it.heading == column.heading) {
                        Some(at) => label { input type="radio" name=(anchor(number)) value=(at) checked[at == 0]; (column.heading) },
                        None => (column.heading),
                    }
                }
            } }
            @for (row, standing) in standings.iter().enumerate() {
                tr style=(places(row)) { @for column in columns {
                    @let (text, evidence) = (&column.cells[row].0, layout.anchor_of(standing.runs.first()));
                    td.words[column.is_words] {
                        @match (column.heading, evidence) {
                            ("entry", Some(anchor)) => a href={ "#" (anchor) } { (text) },
                            ("rank", _) if standing.is_on_frontier && standings.len() > 1 => { (text) "\u{a0}◆" },
                            _ => (text),
                        }
                    }
                } }
            }
        } }
    }
}

/// Of the best few, each by its first run.
fn learning(board: &Board, rows: &[Row]) -> Markup {
    let goal = board.goal;
    let curve = |(at, standing): (usize, &Standing)| {
        let evaluations = standing.runs.first().training.iter().flat_map(|it| &it.evaluations);
        let points = evaluations
            .filter(|it| it.seconds > 0.0)
            .filter_map(|it| Some([it.seconds, goal.quality(&it.scores)?]));
        Curve { colour: colour(at), points: points.collect() }
    };
    let chart = Chart {
        title: &format!("Test {}", quality::name(&goal.metric)),
        explanation: "by time, which is logarithmic",
        curves: board.standings.iter().take(CURVES).enumerate().map(curve).collect(),
        x: Axis::Logarithmic(&|seconds| format!("{seconds} s")),
        y: Axis::Linear(&|score| quality::round_value(&goal.metric, score)),
        level: goal.target.map(|target| (target, "target")),
        has_dots: false,
    };
    let names = rows.iter().take(CURVES).map(|row| row.name.as_str()).enumerate();
    html! { @if board.measure.is_of_training() { div { (chart.draw()) (legend(names)) } } }
}

/// Cost against time where two have a price, and else quality against time.
fn frontier(board: &Board, rows: &[Row]) -> Markup {
    let (measure, goal) = (board.measure, board.goal);
    let has_costs =
        board.standings.iter().filter(|it| it.usd.is_some_and(|usd| usd > 0.0)).count() > 1;
    let unit = if measure.is_of_training() { (1.0, "s") } else { (1e3, "ms") };
    let dot = |(standing, row): (&Standing, &Row)| {
        let seconds = measure.seconds(standing.score?);
        let point = [
            seconds * unit.0,
            if has_costs { standing.usd.filter(|&usd| usd > 0.0)? } else { standing.quality? },
        ];
        let figures = [
            Some(units::duration(seconds)),
            standing.usd.map(units::dollars),
            standing.quality.map(|it| quality::value(&goal.metric, it)),
        ];
        let title = printable(&format!(
            "{}: {}",
            row.name,
            Vec::from_iter(figures.into_iter().flatten()).join(", ")
        ));
        Some(Dot {
            colour: colour(usize::from(!standing.is_on_frontier)),
            point,
            title,
            is_flagged: false,
        })
    };
    let dots: Vec<_> = board.standings.iter().zip(rows).filter_map(dot).collect();
    // They are in the order of time, so the line takes each that betters all before it.
    let (merit, mut line) =
        (|up: f64| if has_costs { -up } else { goal.merit(up) }, Vec::<[f64; 2]>::new());
    for dot in &dots {
        match line.last() {
            Some(last) if merit(dot.point[1]) <= merit(last[1]) => {}
            last => {
                line.extend(last.map(|last| [dot.point[0], last[1]]).into_iter().chain([dot.point]))
            }
        }
    }
    let (dollars, scores) =
        (|usd| format!("${usd}"), |score| quality::round_value(&goal.metric, score));
    let chart = Chart {
        title: match measure {
            _ if !has_costs => "Quality",
            Measure::TrainingTime | Measure::MlperfTime => "Cost",
            _ => "Cost of 10,000",
        },
        explanation: if measure.is_of_training() {
            "by time to the target, which is logarithmic"
        } else {
            "by time an item, which is logarithmic"
        },
        curves: vec![Curve { colour: "unclear", points: line }],
        x: Axis::Logarithmic(&|time| format!("{time} {}", unit.1)),
        y: if has_costs { Axis::Logarithmic(&dollars) } else { Axis::Linear(&scores) },
        level: None,
        has_dots: false,
    };
    html! { @if dots.len() > 1 { div.scatter { (chart.draw_with(&dots)) (legend(["on the frontier", "behind it"].into_iter().enumerate())) } } }
}

fn credit(rows: &[Row], standings: &[Standing]) -> Markup {
    let imported: Vec<_> =
        rows.iter().zip(standings).filter(|it| it.1.runs.first().is_imported()).collect();
    html! {
        @if !imported.is_empty() {
            details {
                summary { "Whose these are" }
                @for (row, standing) in imported {
                    @let record = standing.runs.first();
                    h5 { (printable(&row.name)) }
                    dl.facts {
                        @for (key, value) in record.outside.iter().flat_map(|it| &it.credit).filter(|it| it.0 != "email") {
                            dt { (printable(key)) } dd { (printable(&format!("{value:.2000}"))) }
                        }
                        @for clocks in record.clocks.iter() { dt { "clock" } dd { (printable(&clocks.seconds_to_target)) } }
                        @for warning in standing.runs.records.iter().flat_map(|it| &it.warnings) { dt { "warning" } dd { (printable(warning)) } }
                    }
                }
            }
        }
    }
}
