//! Each model: its diagram, its contenders' times and qualities, and their code side by side.

use std::collections::BTreeMap;

use fathomer_results::{Experiment, Mode, Record, Stage, Status};
use maud::{Markup, html};

use super::layout::Layout;
use super::sections;
use crate::contest::or_none;
use crate::section::Grid;
use crate::{printable, printable_lines, quality, units};

/// Of a stage's row, in pixels; the style sheet has the same.
const ROW: usize = 30;

fn model_of(record: &Record) -> (&str, Option<&str>) {
    (&record.task.workload, record.model.as_ref().map(|model| model.hash.as_str()))
}

pub fn all(layout: &Layout) -> Markup {
    let mut models = BTreeMap::<_, Vec<usize>>::new();
    layout
        .sources
        .iter()
        .enumerate()
        .for_each(|(index, (record, _))| models.entry(model_of(record)).or_default().push(index));
    html! {
        @if !models.is_empty() { h2 { "The code that ran" } }
        @for (model, files) in &models {
            @let first = layout.sources[files[0]].0;
            details.source {
                summary { b { (printable(model.0)) } " for " (printable(&Vec::from_iter(files.iter().map(|&at| layout.sources[at].0.backend.as_str())).join(", "))) }
                div.columns {
                    @if let Some(about) = first.model.as_ref().filter(|about| !about.stages.is_empty()) { (diagram(&about.stages)) }
                    div { (results(layout, *model)) }
                }
                div.listings { @for &index in files {
                    @let (record, file) = layout.sources[index];
                    // Following a link to something inside a `details` opens it.
                    section { h5 { (printable(&record.backend)) " · " (printable(&file.name)) } pre id={ "source-" (index) } { (printable_lines(&file.text)) } }
                } }
            }
        }
    }
}

/// Stages run downwards. A straight line is from the stage above, and a curve from an earlier one.
fn diagram(stages: &[Stage]) -> Markup {
    let middle = |at: usize| at * ROW + ROW / 2;
    let edges = stages.iter().enumerate().flat_map(|(to, stage)| {
        stage.inputs.iter().filter(move |&&from| from < to).map(move |&from| (from, to))
    });
    let path = String::from_iter(edges.map(|(from, to)| {
        let bulge = if to == from + 1 { 44 } else { 44 - (10 + 5 * (to - from)).min(54) as i32 };
        format!("M44 {0}C{bulge} {0} {bulge} {1} 44 {1}", middle(from), middle(to))
    }));
    html! {
        figure.diagram {
            figcaption { "The model " small { "what each part gives, and its parameters" } }
            div {
                svg height=(stages.len() * ROW) role="img" aria-label="Which part reads which" {
                    path d=(path) {}
                    @for at in 0..stages.len() { circle cx="44" cy=(middle(at)) r="4" {} }
                }
                div { @for stage in stages {
                    p {
                        span { b { (printable(&stage.kind)) } " " (printable(&stage.name)) }
                        small { (Vec::from_iter(stage.shape.iter().map(usize::to_string)).join("×")) @if stage.parameters > 0 { " · " (units::count(stage.parameters)) } }
                    }
                } }
            }
        }
    }
}

/// For each set of conditions, so that no column holds times that were not taken in turns.
fn results(layout: &Layout, model: (&str, Option<&str>)) -> Markup {
    let latest = layout
        .machines
        .iter()
        .flat_map(|group| &group.series)
        .filter(|series| model_of(series.latest().first().record) == model);
    let shown = latest.filter(|series| {
        !matches!(series.latest().experiment(), Experiment::Profile | Experiment::Kernels)
    });
    html! { @for series in shown {
        @let contest = series.latest();
        @let is_timed = contest.experiment() == Experiment::Run;
        @let row = |entry: &crate::contest::Entry| {
            let record = entry.record;
            let score = record.goal.as_ref().zip(record.quality).map(|(goal, value)| quality::scores(goal, &[(goal.metric.clone(), value)].into()));
            let time = if record.task.mode == Mode::Train { record.seconds_to_target.map(units::duration) } else { record.latency_ms.as_ref().map(|it| units::milliseconds(it.mean)) };
            let figures = if is_timed { [entry.step(), entry.ratio()] } else { [or_none(time), or_none(score)] };
            let state = if record.status == Status::Ok { entry.check().to_owned() } else { record.status.to_string() };
            [entry.label.clone()].into_iter().chain(figures).chain([state]).collect()
        };
        @let headings = match contest.experiment() { Experiment::Train => ["to target", "quality", "check"], Experiment::Infer => ["latency", "quality", "check"], _ => ["step", "speed-up", "check"] };
        h5 { a href={ "#" (series.anchor) } { (series.name) } }
        (sections::table(&Grid { closing_words: 1, ..Grid::new(&["contender"], headings).with(contest.entries.iter().map(row)) }))
    } }
}
