//! How a contender's options lay a step out over ranks.

use fathomer_model::{Model, NodeId, TRAIN};

use crate::options::{Options, unknown};

/// Ranks count through the replicas of the first stage, then those of the next.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    pub replicas: usize,
    /// The layers at which each stage but the first begins.
    pub cuts: Vec<String>,
    /// In how many parts a replica takes its share of a training batch.
    pub micro: usize,
}

impl Layout {
    /// One rank has no use for a pipeline's options, and so is a fair baseline for it.
    pub fn of(options: &Options, ranks: usize) -> Result<Self, String> {
        let cuts = Vec::from_iter(
            options.get("cut").into_iter().flat_map(|all| all.split('+')).map(str::to_owned),
        );
        let (micro, stages) = (options.get("micro").and_then(|it| it.parse().ok()), cuts.len() + 1);
        match ranks {
            1 if stages > 1 => Ok(Self { replicas: 1, cuts: Vec::new(), micro: 1 }),
            _ if ranks.is_multiple_of(stages) => {
                Ok(Self { replicas: ranks / stages, cuts, micro: micro.unwrap_or(1) })
            }
            _ => Err(format!(
                "`cut` makes {stages} stages, and {ranks} ranks are no multiple of that; change --ranks"
            )),
        }
    }

    pub fn ranks(&self) -> usize {
        self.replicas * (self.cuts.len() + 1)
    }

    /// Of a training batch. Each is normalised by its own statistics.
    pub fn shares(&self) -> usize {
        self.replicas * self.micro
    }

    pub fn divides(&self, batch: usize, trains: bool) -> Result<(), String> {
        let shares = if trains { self.shares() } else { self.replicas };
        let remedy = || format!("give a batch of {}", batch.next_multiple_of(shares));
        match batch.is_multiple_of(shares) {
            true => Ok(()),
            false => Err(format!(
                "a batch of {batch} does not divide into {shares} equal shares, one for each replica and `micro` part; {}",
                remedy()
            )),
        }
    }

    pub fn first_nodes(&self, model: &Model) -> Result<Vec<NodeId>, String> {
        let known = model.cuts(model.entry(TRAIN).unwrap_or(&model.entries[0]));
        let find = |name: &String| {
            let found = known.iter().find(|(own, _)| own == name).map(|&(_, node)| node);
            found.ok_or_else(|| {
                unknown("later layer to `cut` at called", name, known.iter().map(|it| &it.0))
            })
        };
        let nodes = self.cuts.iter().map(find).collect::<Result<Vec<_>, _>>()?;
        match nodes.is_sorted_by(|a, b| a < b) {
            true => Ok(nodes),
            false => {
                Err("give the layers of `cut` in the model's order, with work between them"
                    .to_owned())
            }
        }
    }
}
