//! Writes a long list of like items as comprehensions.

use super::{Expr, Form, call, comprehension, list, prefix, size, text};

/// The finest fractions that a series may count in.
const MAX_DENOMINATOR: i64 = 1000;

pub fn short_list(items: &[Expr]) -> Expr {
    let mut runs = Vec::new();
    let mut rest = items;
    while let Some(first) = rest.first() {
        let (count, run) = copies(rest).or_else(|| series(rest)).unwrap_or((1, first.clone()));
        if count == items.len() && count > 1 {
            return run;
        }
        runs.push(if count > 1 { prefix("*", run) } else { run });
        rest = &rest[count..];
    }
    list(runs)
}

/// How many of the first items are the same, and their comprehension.
fn copies(items: &[Expr]) -> Option<(usize, Expr)> {
    let count = items.iter().take_while(|item| **item == items[0]).count();
    let over = call("range", [size("depth", count)]);
    (count > 1).then(|| (count, comprehension(items[0].clone(), text("_"), over)))
}

/// How many of the first items differ only in one size, by equal steps, and their comprehension.
fn series(items: &[Expr]) -> Option<(usize, Expr)> {
    let [first, second] = [items.first()?, items.get(1)?].map(|item| item.clone().take_sizes());
    let place = first.iter().zip(&second).position(|(a, b)| a != b)?;
    let rest = with_size(&items[0], place, &text("n"));
    let number = |item: &Expr| {
        let is_like = with_size(item, place, &text("n")) == rest;
        item.clone().take_sizes().get(place).filter(|_| is_like)?.1.parse::<f64>().ok()
    };
    let numbers: Vec<f64> = items.iter().map_while(number).collect();
    let is_whole = first[place].1.parse::<i64>().is_ok();
    let numerator = |number: f64, denominator: i64| {
        let rounded = (number * denominator as f64).round();
        ((rounded / denominator as f64 - number).abs() <= 1e-14 * number.abs())
            .then_some(rounded as i64)
    };
    let mut denominators = if is_whole { 1..=1 } else { 2..=MAX_DENOMINATOR };
    let (denominator, start, step) = denominators.find_map(|denominator| {
        let start = numerator(numbers[0], denominator)?;
        Some((denominator, start, numerator(*numbers.get(1)?, denominator)?.checked_sub(start)?))
    })?;
    let due = |index: usize| start.checked_add(step.checked_mul(index as i64)?);
    let is_due = |&index: &usize| numerator(numbers[index], denominator) == due(index);
    let count = (0..numbers.len()).take_while(is_due).count();
    let value = if is_whole { text("n") } else { text("n").infix("/", size("parts", denominator)) };
    let bounds = [size("start", start), size("stop", due(count)?), size("step", step)];
    let made = comprehension(with_size(&items[0], place, &value), text("n"), call("range", bounds));
    (count > 2 && step != 0).then_some((count, made))
}

fn with_size(item: &Expr, place: usize, value: &Expr) -> Expr {
    let (mut item, mut seen) = (item.clone(), 0);
    item.walk(&mut |part| {
        if matches!(part.form, Form::Size { .. }) {
            if seen == place {
                part.clone_from(value);
            }
            seen += 1;
        }
    });
    item
}
