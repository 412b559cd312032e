//! What quality is measured by, and what it should reach.

use fathomer_data::Metric;
use fathomer_results::Goal;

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

impl Subject {
    /// The workload's metric and target. Top-5 suits ImageNet's thousand classes, so other data is
    /// judged by top-1.
    pub(crate) fn usual_goal(&self) -> (Metric, Option<f64>) {
        let (goal, usual) = (&self.recipe.workload.goal, self.data.source().usual_facts());
        match goal.metric {
            Metric::Top5 if self.data.facts().classes != usual.classes => (Metric::Top1, None),
            metric => (metric, goal.target),
        }
    }
}

impl Target {
    /// Refuses a value that the metric cannot have.
    pub(crate) fn goal(self, subject: &Subject) -> Result<Goal, PlanError> {
        let (metric, usual) = subject.usual_goal();
        let (range, remedy) = match metric {
            Metric::Bleu => (0.0..=100.0, "a plain number from 0 to 100"),
            Metric::Elbo | Metric::Perplexity => (0.0..=f64::MAX, "a plain positive number"),
            Metric::Reward => (f64::MIN..=f64::MAX, "a number"),
            _ => (0.0..=1.0, "a fraction such as 0.94, or write 94%"),
        };
        let is_share = !matches!(metric, Metric::Bleu | Metric::Elbo | Metric::Perplexity);
        let target = match self {
            Self::Usual => usual,
            Self::None => None,
            Self::Value(value) if range.contains(&value) => Some(value),
            Self::Percent(value) if is_share && range.contains(&(value / 100.0)) => {
                Some(value / 100.0)
            }
            _ => {
                let (workload, metric) = (subject.recipe.workload.name, metric.name());
                return Err(PlanError::option(
                    "--target",
                    format!("{workload} is judged by {metric}; give {remedy}"),
                ));
            }
        };
        Ok(Goal {
            metric: metric.name().to_owned(),
            higher_is_better: metric.higher_is_better(),
            target,
        })
    }
}
