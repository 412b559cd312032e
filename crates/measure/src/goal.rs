//! What quality is measured by, and what it should reach.

use fathomer_data::Metric;
use fathomer_results::Goal;
use fathomer_zoo::Workload;

use crate::PlanError;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Target {
    /// The workload's own.
    #[default]
    Usual,
    None,
    Value(f64),
}

impl Target {
    /// Refuses a value that the workload's metric cannot have.
    pub(crate) fn goal(self, workload: &Workload) -> Result<Goal, PlanError> {
        let metric = workload.goal.metric;
        let target = match self {
            Self::Usual => workload.goal.target,
            Self::None => None,
            Self::Value(value) => Some(value),
        };
        let (range, remedy) = match metric {
            Metric::Bleu => (0.0..=100.0, "a number from 0 to 100"),
            Metric::Elbo | Metric::Perplexity => (0.0..=f64::MAX, "a positive number"),
            Metric::Reward => (f64::MIN..=f64::MAX, "a number"),
            _ => (0.0..=1.0, "a fraction such as 0.94, or write 94%"),
        };
        if let Some(value) = target.filter(|value| !range.contains(value)) {
            let cause =
                format!("{}'s {} cannot be {value}; give {remedy}", workload.name, metric.name());
            return Err(PlanError::option("--target", cause));
        }
        Ok(Goal {
            metric: metric.name().to_owned(),
            higher_is_better: metric.higher_is_better(),
            target,
        })
    }
}
