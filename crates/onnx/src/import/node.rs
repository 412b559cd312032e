//! One of the file's nodes, as an operator's code sees it.

use super::Outcome;
use super::graph::Graph;
use super::value::Value;
use crate::proto::{Attribute, kind};

/// Of a window, a margin or a count that a file gives.
const MAX_SIZE: i64 = i32::MAX as i64;

pub struct Node<'a, 'g> {
    pub graph: &'g Graph,
    pub operator: &'a str,
    pub opset: i64,
    pub inputs: Vec<Option<Value<'g>>>,
    pub attributes: Vec<(&'a str, &'a Attribute)>,
    /// Whether anything reads each output.
    pub wanted: Vec<bool>,
}

/// A place among `count`, from the end if it is negative.
pub fn index(given: i64, count: usize) -> Outcome<usize> {
    let from_start = if given < 0 { given + count as i64 } else { given };
    usize::try_from(from_start)
        .ok()
        .filter(|&at| at < count)
        .ok_or_else(|| format!("the axis or index {given} is outside {count}"))
}

pub fn size(given: i64, least: i64) -> Outcome<usize> {
    if (least..=MAX_SIZE).contains(&given) {
        Ok(given as usize)
    } else {
        Err(format!("a size cannot be {given}"))
    }
}

pub fn sizes(given: &[i64], least: i64) -> Outcome<Vec<usize>> {
    given.iter().map(|&given| size(given, least)).collect()
}

impl<'a, 'g> Node<'a, 'g> {
    pub fn optional(&self, at: usize) -> Option<Value<'g>> {
        *self.inputs.get(at)?
    }

    pub fn input(&self, at: usize) -> Outcome<Value<'g>> {
        self.optional(at).ok_or_else(|| format!("its input {} is missing", at + 1))
    }

    pub fn all_inputs(&self) -> Outcome<Vec<Value<'g>>> {
        (0..self.inputs.len().max(1)).map(|at| self.input(at)).collect()
    }

    pub fn wants(&self, output: usize) -> bool {
        self.wanted.get(output) == Some(&true)
    }

    pub fn attribute(&self, name: &str) -> Option<&'a Attribute> {
        self.attributes.iter().find(|(own, _)| *own == name).map(|(_, attribute)| *attribute)
    }

    fn of_kind(&self, name: &str, kind: i32) -> Outcome<Option<&'a Attribute>> {
        match self.attribute(name) {
            Some(attribute) if attribute.kind != kind => {
                Err(format!("`{name}` is of the wrong type"))
            }
            found => Ok(found),
        }
    }

    pub fn int(&self, name: &str, default: i64) -> Outcome<i64> {
        Ok(self.of_kind(name, kind::INT)?.map_or(default, |it| it.int.unwrap_or(0)))
    }

    pub fn required(&self, name: &str) -> Outcome<i64> {
        self.attribute(name)
            .ok_or_else(|| format!("`{name}` is missing"))
            .and_then(|_| self.int(name, 0))
    }

    pub fn flag(&self, name: &str) -> Outcome<bool> {
        Ok(self.int(name, 0)? != 0)
    }

    /// As the shortest decimal that gives those bits, so that code says `1e-5`.
    pub fn float(&self, name: &str, default: f64) -> Outcome<f64> {
        Ok(self
            .of_kind(name, kind::FLOAT)?
            .map_or(default, |it| shortest(it.float.unwrap_or(0.0).into())))
    }

    pub fn ints(&self, name: &str) -> Outcome<Option<&'a [i64]>> {
        Ok(self.of_kind(name, kind::INTS)?.map(|it| &it.ints[..]))
    }

    pub fn floats(&self, name: &str) -> Outcome<Option<Vec<f64>>> {
        Ok(self
            .of_kind(name, kind::FLOATS)?
            .map(|it| it.floats.iter().map(|&it| it.into()).collect()))
    }

    /// The table of operators has made sure that it is one of the words that are known.
    pub fn word(&self, name: &str, default: &'a str) -> Outcome<&'a str> {
        let text = self
            .of_kind(name, kind::TEXT)?
            .map(|it| str::from_utf8(it.text.as_deref().unwrap_or_default()));
        text.unwrap_or(Ok(default)).map_err(|_| format!("`{name}` is not text"))
    }

    /// What older opsets give as an attribute, and newer ones as an input.
    pub fn operand(&self, name: &str, input: usize) -> Outcome<Option<Vec<i64>>> {
        match self.ints(name)? {
            Some(ints) => Ok(Some(ints.to_vec())),
            None => self.optional(input).map(Value::integers).transpose(),
        }
    }
}

/// Of a number that an f32 holds.
pub fn shortest(number: f64) -> f64 {
    (number as f32).to_string().parse().unwrap_or(number)
}
