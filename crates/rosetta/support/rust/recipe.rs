//! How a model is trained. The formulas are PyTorch's.

#[derive(Clone, Copy)]
pub struct Recipe {
    pub method: Method,
    /// The most that the norm of all gradients together may be.
    pub clip_norm: Option<f64>,
    /// The first holds every weight that no other names.
    pub groups: &'static [Group],
}

#[derive(Clone, Copy)]
pub enum Method {
    Sgd { momentum: f64, nesterov: bool },
    Adam { beta1: f64, beta2: f64, epsilon: f64 },
    RmsProp { decay: f64, epsilon: f64, momentum: f64, centred: bool },
}

pub struct Group {
    pub rate: f64,
    /// This share of a weight is added to its gradient.
    pub weight_decay: f64,
    /// Blocks, layers and weights, by name.
    pub members: &'static [&'static str],
}

impl Recipe {
    pub fn group_of(&self, weight: &str) -> &Group {
        let named = self.groups.iter().find(|group| is_within(weight, group.members));
        named.unwrap_or(&self.groups[0])
    }
}

pub fn is_within(weight: &str, blocks: &[&str]) -> bool {
    let mut rests = blocks.iter().filter_map(|block| weight.strip_prefix(block));
    rests.any(|rest| rest.is_empty() || rest.starts_with('.'))
}

/// Whether it is a batch normalisation's, which keeps it up itself.
pub fn is_statistic(weight: &str) -> bool {
    weight.ends_with(".running_mean") || weight.ends_with(".running_var")
}
