//! Chooses a constructor's arguments, from the sizes in which its instances differ.

use std::collections::BTreeSet;

use super::Sizes;
use crate::names::Namespace;

/// Fewer different values than this may be in proportion by chance.
const EVIDENCE: usize = 3;

pub struct Argument<'a> {
    pub name: String,
    pub hint: &'static str,
    /// For each instance.
    pub values: Vec<&'a str>,
}

/// What stands in one place of the class's code.
pub enum Filling<'a> {
    Literal(&'a str),
    /// An argument, by its index, times a factor.
    Multiple(usize, u64),
}

/// The arguments, and a filling for each place. Sizes that always agree are the same argument.
pub fn choose<'a>(
    instances: &[&'a Sizes],
    names: &mut Namespace,
) -> (Vec<Argument<'a>>, Vec<Filling<'a>>) {
    let column = |place: usize| instances.iter().map(|sizes| sizes[place].1.as_str()).collect();
    let columns: Vec<Vec<&str>> = (0..instances[0].len()).map(column).collect();
    let mut arguments: Vec<Argument> = Vec::new();
    let mut fill = |values: &Vec<&'a str>| {
        if values.iter().all(|value| *value == values[0]) {
            return Filling::Literal(values[0]);
        }
        let divisors = columns.iter().filter_map(|base| Some((factor(values, base)?, base)));
        let (factor, base) = divisors.max().unwrap_or((1, values));
        let known = arguments.iter().position(|argument| argument.values == *base);
        let argument = known.unwrap_or_else(|| {
            let hint = hint(base, &columns, instances[0]);
            arguments.push(Argument { name: names.fresh(hint), hint, values: base.clone() });
            arguments.len() - 1
        });
        Filling::Multiple(argument, factor)
    };
    let fillings = columns.iter().map(&mut fill).collect();
    (arguments, fillings)
}

/// The whole number above one by which each value is a multiple of its base.
fn factor(values: &[&str], base: &[&str]) -> Option<u64> {
    let ratio = |(value, base): (&&str, &&str)| {
        let (value, base) = (value.parse::<u64>().ok()?, base.parse::<u64>().ok()?);
        value.checked_div(base).filter(|ratio| ratio * base == value)
    };
    let mut ratios = values.iter().zip(base).map(ratio);
    let first = ratios.next()??;
    let is_telling = || BTreeSet::from_iter(values).len() >= EVIDENCE;
    (first > 1 && ratios.all(|ratio| ratio == Some(first)) && is_telling()).then_some(first)
}

fn hint(values: &[&str], columns: &[Vec<&str>], places: &Sizes) -> &'static str {
    if columns.iter().any(|other| factor(other, values).is_some()) {
        return "width";
    }
    let own = columns.iter().zip(places).filter(|(column, _)| *column == values);
    let hints: Vec<&str> = own.map(|(_, (hint, _))| *hint).collect();
    // What goes in and also comes out is neither.
    let comes_out =
        |plain: &&str| hints.iter().any(|hint| hint.strip_prefix("out_") == Some(plain));
    hints[0].strip_prefix("in_").filter(comes_out).unwrap_or(hints[0])
}

impl Argument<'_> {
    pub fn rust_type(&self) -> &'static str {
        match self.values[0] {
            "true" | "false" => "bool",
            _ if self.values.iter().all(|value| value.parse::<usize>().is_ok()) => "usize",
            _ => "f64",
        }
    }

    pub fn annotation(&self) -> String {
        let ty = |literal: &&str| match *literal {
            "True" | "False" => "bool",
            "None" => "None",
            _ if literal.starts_with('(') => "tuple[int, int]",
            _ if literal.parse::<i128>().is_ok() => "int",
            _ => "float",
        };
        let mut types = Vec::from_iter(self.values.iter().map(ty).collect::<BTreeSet<_>>());
        types.sort_by_key(|ty| *ty == "None");
        types.join(" | ")
    }
}
