//! What quality is measured by, and what it should reach.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use fathomer_data::Metric;
use fathomer_results::Goal;
use fathomer_zoo::Recipe;

use crate::data::Data;
use crate::{PlanError, Subject};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Target {
    /// The workload's own.
    #[default]
    Usual,
    None,
    Value(f64),
    Percent(f64),
}

impl FromStr for Target {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if let Some(number) = fathomer_typed::percent(text) {
            return Ok(Self::Percent(number));
        }
        match text.trim().parse() {
            Ok(number) => Ok(Self::Value(number)),
            Err(_) if text.eq_ignore_ascii_case("none") => Ok(Self::None),
            Err(_) => Err("give a number such as 0.94 or 94%, or `none`"),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Usual => Ok(()),
            Self::None => f.write_str("none"),
            Self::Value(value) => write!(f, "{value}"),
            Self::Percent(value) => write!(f, "{value}%"),
        }
    }
}

/// The workload's metric and target. Top-5 suits ImageNet's thousand classes, so other data is
/// judged by top-1.
pub(crate) fn usual_goal(recipe: &Recipe, data: &Data) -> (Metric, Option<f64>) {
    let (goal, usual) = (&recipe.workload.goal, data.source().usual_facts());
    match goal.metric {
        Metric::Top5 if data.facts().classes != usual.classes => (Metric::Top1, None),
        metric => (metric, goal.target),
    }
}

/// The values that a metric can have, and the same in words.
pub(crate) fn range(metric: Metric) -> (RangeInclusive<f64>, &'static str) {
    match metric {
        Metric::Bleu => (0.0..=100.0, "a plain number from 0 to 100"),
        Metric::Elbo | Metric::Perplexity => (0.0..=f64::MAX, "a plain positive number"),
        Metric::Reward => (f64::MIN..=f64::MAX, "a number"),
        Metric::WordError | Metric::CharacterError => (0.0..=1.0, "a fraction such as 0.2"),
        _ => (0.0..=1.0, "a fraction such as 0.94"),
    }
}

impl Target {
    pub(crate) fn goal(self, subject: &Subject) -> Result<Goal, PlanError> {
        self.goal_of(subject.recipe.workload.name, usual_goal(&subject.recipe, &subject.data))
    }

    /// Refuses a value that the metric cannot have.
    pub(crate) fn goal_of(
        self,
        task: &str,
        (metric, usual): (Metric, Option<f64>),
    ) -> Result<Goal, PlanError> {
        let (range, remedy) = range(metric);
        let is_share = !matches!(metric, Metric::Bleu | Metric::Elbo | Metric::Perplexity);
        let target = match self {
            Self::Usual => usual,
            Self::None => None,
            Self::Value(value) if range.contains(&value) => Some(value),
            // Parsed, as 75.9 / 100 is not quite 0.759, and equal targets share a leaderboard.
            Self::Percent(value) if is_share && range.contains(&(value / 100.0)) => {
                format!("{value}e-2").parse().ok()
            }
            _ => {
                let other_way = if is_share { ", or write 94%" } else { "" };
                let cause =
                    format!("{task} is judged by {}; give {remedy}{other_way}", metric.name());
                return Err(PlanError::option("--target", cause));
            }
        };
        Ok(Goal {
            metric: metric.name().to_owned(),
            higher_is_better: metric.higher_is_better(),
            target,
        })
    }

    pub(crate) fn flag(self) -> Option<(&'static str, String)> {
        (self != Self::Usual).then(|| ("--target", self.to_string()))
    }
}
