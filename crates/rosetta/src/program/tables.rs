//! What a file says of its weights by name: which are frozen, which share a rate, and which are copied.

use fathomer_model::{Group, Role, StateId};

use super::{Dialect, Program};
use crate::ExportError;

impl<D: Dialect> Program<'_, D> {
    /// The weights that no optimiser may move.
    pub fn frozen(&self) -> Vec<&str> {
        self.cover(|id| {
            !self.trained.contains(&id) && !self.model.state[id.0].name.contains(".running_")
        })
    }

    /// The groups that have members, with those. The first holds all that no other names, so it lists none.
    pub fn groups(&self) -> Vec<(&Group, Vec<&str>)> {
        let groups =
            self.model.optimiser.iter().flat_map(|optimiser| &optimiser.groups).enumerate();
        let members = groups.map(|(group, own)| {
            (
                own,
                self.cover(|id| {
                    self.trained.contains(&id)
                        && self.model.state[id.0].role == Role::Parameter { group }
                }),
            )
        });
        let mut groups = Vec::from_iter(members.filter(|(_, members)| !members.is_empty()));
        groups.iter_mut().take(1).for_each(|(_, members)| members.clear());
        groups
    }

    /// The fewest names of blocks, layers and weights that hold just these weights, and perhaps running statistics.
    fn cover(&self, is_wanted: impl Fn(StateId) -> bool) -> Vec<&str> {
        let weights = self.model.state.iter().enumerate().filter(|(_, state)| state.is_weight());
        let (wanted, mut others): (Vec<_>, Vec<_>) =
            weights.partition(|&(id, _)| is_wanted(StateId(id)));
        others.retain(|(_, state)| state.role != Role::Buffer);
        let mut found = Vec::new();
        for (_, state) in wanted {
            let mut starts = state.name.match_indices('.').map(|(end, _)| &state.name[..=end]);
            let widest =
                starts.find(|start| others.iter().all(|(_, other)| !other.name.starts_with(start)));
            let name = widest.map_or(&*state.name, |start| &start[..start.len() - 1]);
            found.extend((!found.contains(&name)).then_some(name));
        }
        found
    }

    /// Each entry point that assigns, with the block that it copies and the block that it overwrites.
    pub fn copies(&self) -> Result<Vec<[&str; 3]>, ExportError> {
        let (model, mut all) = (self.model, Vec::new());
        for entry in model.entries.iter().filter(|entry| !entry.assignments.is_empty()) {
            let blocks = |&(target, source): &(StateId, _)| {
                let [(from, rest), (to, same)] = [
                    model.state[model.state_of(source)?.0].name.split_once('.')?,
                    model.state[target.0].name.split_once('.')?,
                ];
                let count = model
                    .state
                    .iter()
                    .filter(|state| state.name.starts_with(&format!("{from}.")))
                    .count();
                (rest == same && count == entry.assignments.len()).then_some([
                    &*entry.name,
                    from,
                    to,
                ])
            };
            let first = blocks(&entry.assignments[0])
                .filter(|first| entry.assignments.iter().all(|it| blocks(it) == Some(*first)));
            all.push(first.ok_or_else(|| ExportError::Unsupported {
                place: entry.name.clone(),
                cause: "it may only copy one block's weights to another".into(),
            })?);
        }
        Ok(all)
    }
}
