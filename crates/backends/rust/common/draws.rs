//! Lets the check supply a pass's random draws, or see them. Layers are told apart by their order.

use std::cell::RefCell;
use std::collections::VecDeque;

use crate::arrays::{Array, Elements};

/// Enough draws that a dropout keeps one.
pub const SAMPLE: usize = 4096;

enum Mode {
    Own,
    Supplied(VecDeque<Array>),
    Watched(Vec<Array>),
}

thread_local! {
    static MODE: RefCell<Mode> = const { RefCell::new(Mode::Own) };
}

pub fn supplying<T>(draws: VecDeque<Array>, pass: impl FnOnce() -> T) -> T {
    MODE.set(Mode::Supplied(draws));
    let result = pass();
    MODE.set(Mode::Own);
    result
}

pub fn watching<T>(pass: impl FnOnce() -> T) -> (T, Vec<Array>) {
    MODE.set(Mode::Watched(Vec::new()));
    let result = pass();
    (result, if let Mode::Watched(seen) = MODE.replace(Mode::Own) { seen } else { Vec::new() })
}

/// The next layer's draw, with a mask as ones and zeros.
pub fn supplied() -> Option<Vec<f32>> {
    let next = MODE.with_borrow_mut(|mode| {
        if let Mode::Supplied(draws) = mode { draws.pop_front() } else { None }
    })?;
    Some(match next.elements {
        Elements::Bools(kept) => kept.into_iter().map(f32::from).collect(),
        _ => next.floats().to_vec(),
    })
}

pub fn is_watched() -> bool {
    MODE.with_borrow(|mode| matches!(mode, Mode::Watched(_)))
}

pub fn show(draw: impl FnOnce() -> Array) {
    MODE.with_borrow_mut(|mode| {
        if let Mode::Watched(seen) = mode {
            seen.push(draw());
        }
    });
}

/// From what a dropout made of ones.
pub fn show_mask(shape: &[usize], scaled: impl IntoIterator<Item = f32>) {
    show(|| Array::of_floats(shape, scaled.into_iter().map(|it| f32::from(it != 0.0)).collect()));
}

pub fn survival(own: bool) -> bool {
    show(|| Array { shape: Vec::new(), elements: Elements::Bools(vec![own]) });
    supplied().map_or(own, |draw| draw == [1.0])
}
