//! Recognises the reshapes and permutations that frameworks have plainer words for.

use fathomer_model::Dim;

#[derive(Debug, PartialEq)]
pub enum Reshaping<'a> {
    Nothing,
    /// Merges the axes from `first` to `last`, both included.
    Flatten {
        first: usize,
        last: usize,
    },
    /// Splits an axis. At most one of the sizes is symbolic.
    Unflatten {
        axis: usize,
        sizes: &'a [Dim],
    },
    Unsqueeze(usize),
    Squeeze(usize),
    General,
}

impl<'a> Reshaping<'a> {
    pub fn between(from: &[Dim], to: &'a [Dim]) -> Self {
        let axis = from.iter().zip(to).take_while(|(a, b)| a == b).count();
        let (from, to) = (&from[axis..], &to[axis..]);
        let kept = from.iter().rev().zip(to.iter().rev()).take_while(|(a, b)| a == b).count();
        let (from, to) = (&from[..from.len() - kept], &to[..to.len() - kept]);
        match (from.len(), to.len()) {
            (0, 0) => Self::Nothing,
            (0, 1) => Self::Unsqueeze(axis),
            (1, 0) => Self::Squeeze(axis),
            (2.., 1) => Self::Flatten { first: axis, last: axis + from.len() - 1 },
            (1, 2..) if to.iter().filter(|dim| dim.fixed().is_none()).count() <= 1 => {
                Self::Unflatten { axis, sizes: to }
            }
            _ => Self::General,
        }
    }
}

/// The axis of a new shape whose size can be left for the framework to work out.
pub fn inferred_axis(shape: &[Dim]) -> Option<usize> {
    shape.iter().rposition(|dim| dim.fixed().is_none())
}

/// The two axes that an order exchanges, if that is all it does.
pub fn exchanged_axes(order: &[usize]) -> Option<[usize; 2]> {
    let moved: Vec<usize> = (0..order.len()).filter(|&axis| order[axis] != axis).collect();
    moved.try_into().ok()
}
