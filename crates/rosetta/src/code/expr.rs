//! Expressions.

use std::fmt::{Debug, Display, LowerExp, Write};

use fathomer_model::Binary;

#[derive(Clone, Debug, PartialEq)]
pub struct Expr {
    pub(super) form: Form,
    pub(super) parts: Vec<Expr>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Form {
    /// A name or a literal.
    Text(String),
    Local(usize),
    /// A literal that may differ between the instances of a class, and then is an argument of its
    /// constructor.
    Size {
        hint: &'static str,
        text: String,
    },
    Attribute(String),
    /// The callee, then the arguments.
    Call,
    /// It is left out if its value is written as `default`.
    Keyword {
        name: String,
        default: Option<&'static str>,
    },
    Annotated(String),
    /// The subject, then the indices.
    Index,
    Infix(&'static str),
    Prefix(&'static str),
    /// The value if true, the condition, the value if false.
    Choice,
    List,
    Tuple,
    /// Keys and values in turn.
    Dict,
    /// The item, what is bound, and what it runs over.
    Comprehension,
    /// Rust's `?`.
    /// Rust's `?`, on an error of another type or of the same.
    Try {
        converts: bool,
    },
    /// A value that is moved, and so cloned if it is needed again.
    Owned,
    /// A builder's method with one argument. It is left out if that is written as `default`.
    Setting {
        name: &'static str,
        default: &'static str,
    },
}

pub(super) type Sizes = Vec<(&'static str, String)>;

/// Code as it stands. Never a model's own text: see [`string`].
pub fn text(code: impl Display) -> Expr {
    Expr::leaf(Form::Text(code.to_string()))
}

pub fn size(hint: &'static str, literal: impl Display) -> Expr {
    Expr::leaf(Form::Size { hint, text: literal.to_string() })
}

/// A string literal of printable ASCII, whatever it holds.
pub fn string(content: &str) -> Expr {
    let mut literal = String::from('"');
    for c in content.chars() {
        let _ = match c {
            ' '..='~' if c != '"' && c != '\\' => write!(literal, "{c}"),
            '\0'..='\u{ff}' => write!(literal, "\\x{:02x}", c as u32),
            _ => write!(literal, "\\U{:08x}", c as u32),
        };
    }
    text(literal + "\"")
}

pub fn float(value: impl Debug + LowerExp) -> String {
    match format!("{value:?}").to_lowercase() {
        word if word.ends_with("inf") || word == "nan" => format!("float(\"{word}\")"),
        round if round.ends_with("000000.0") => format!("{value:e}"),
        number => number,
    }
}

pub fn boolean(value: bool) -> &'static str {
    if value { "True" } else { "False" }
}

pub fn call(function: &str, arguments: impl IntoIterator<Item = Expr>) -> Expr {
    text(function).call(arguments)
}

pub fn keyword(name: &str, value: Expr) -> Expr {
    Expr { form: Form::Keyword { name: name.to_owned(), default: None }, parts: vec![value] }
}

pub fn optional(name: &str, value: Expr, default: &'static str) -> Expr {
    let form = Form::Keyword { name: name.to_owned(), default: Some(default) };
    Expr { form, parts: vec![value] }
}

pub fn prefix(operator: &'static str, operand: Expr) -> Expr {
    Expr { form: Form::Prefix(operator), parts: vec![operand] }
}

/// The slice that ends at something more than a name or a number, which formatters set apart.
pub fn up_to(end: Expr) -> Expr {
    prefix(": ", end)
}

pub fn choice(if_true: Expr, condition: Expr, if_false: Expr) -> Expr {
    Expr { form: Form::Choice, parts: vec![if_true, condition, if_false] }
}

pub fn list(items: impl IntoIterator<Item = Expr>) -> Expr {
    Expr { form: Form::List, parts: items.into_iter().collect() }
}

pub fn tuple(items: impl IntoIterator<Item = Expr>) -> Expr {
    Expr { form: Form::Tuple, parts: items.into_iter().collect() }
}

/// One item as itself, and any other number as a tuple.
pub fn several(items: impl IntoIterator<Item = Expr>) -> Expr {
    let mut tuple = tuple(items);
    if tuple.parts.len() == 1 { tuple.parts.remove(0) } else { tuple }
}

pub fn dict(pairs: impl IntoIterator<Item = [Expr; 2]>) -> Expr {
    Expr { form: Form::Dict, parts: pairs.into_iter().flatten().collect() }
}

pub fn comprehension(item: Expr, target: Expr, over: Expr) -> Expr {
    Expr { form: Form::Comprehension, parts: vec![item, target, over] }
}

impl Expr {
    fn is_number(&self) -> bool {
        matches!(&self.form, Form::Text(text) | Form::Size { text, .. } if text.parse::<f64>().is_ok())
    }

    pub fn tried(self) -> Self {
        self.with(Form::Try { converts: true }, [])
    }

    pub fn passed_on(self) -> Self {
        self.with(Form::Try { converts: false }, [])
    }

    pub fn owned(self) -> Self {
        self.with(Form::Owned, [])
    }

    pub fn setting(self, name: &'static str, value: Self, default: &'static str) -> Self {
        self.with(Form::Setting { name, default }, [value])
    }

    /// With Python's operator. A number that is compared goes on the right.
    pub fn operation(self, function: Binary, other: Self) -> Self {
        match function {
            Binary::Add => self.infix("+", other),
            Binary::Subtract => self.infix("-", other),
            Binary::Multiply => self.infix("*", other),
            Binary::Divide => self.infix("/", other),
            Binary::Power => call("pow", [self, other]),
            Binary::Equal if self.is_number() => other.infix("==", self),
            Binary::Greater if self.is_number() => other.infix("<", self),
            Binary::Equal => self.infix("==", other),
            Binary::Greater => self.infix(">", other),
        }
    }

    /// Python's, along one axis.
    pub fn slice(self, axis: usize, start: usize, end: Option<usize>, step: usize) -> Self {
        let shown = |bound: Option<usize>| bound.map(|bound| bound.to_string()).unwrap_or_default();
        let step = if step == 1 { String::new() } else { format!(":{step}") };
        let range =
            format!("{}:{}{step}", shown(Some(start).filter(|&start| start > 0)), shown(end));
        self.index(vec![text(":"); axis].into_iter().chain([text(range)]))
    }

    pub fn dot(self, name: &str) -> Self {
        self.with(Form::Attribute(name.to_owned()), [])
    }

    pub fn call(self, arguments: impl IntoIterator<Item = Self>) -> Self {
        self.with(Form::Call, arguments)
    }

    pub fn method(self, name: &str, arguments: impl IntoIterator<Item = Self>) -> Self {
        self.dot(name).call(arguments)
    }

    pub fn index(self, indices: impl IntoIterator<Item = Self>) -> Self {
        self.with(Form::Index, indices)
    }

    pub fn item(self, index: usize) -> Self {
        self.index([text(index)])
    }

    pub fn infix(self, operator: &'static str, right: Self) -> Self {
        self.with(Form::Infix(operator), [right])
    }

    pub fn annotated(self, ty: &str) -> Self {
        self.with(Form::Annotated(ty.to_owned()), [])
    }

    pub(super) fn leaf(form: Form) -> Self {
        Self { form, parts: Vec::new() }
    }

    /// Visits it and all its parts, innermost first.
    pub(super) fn walk(&mut self, visit: &mut impl FnMut(&mut Self)) {
        self.parts.iter_mut().for_each(|part| part.walk(visit));
        visit(self);
    }

    /// Leaves a blank for each size, and gives each one's hint and literal.
    pub(super) fn take_sizes(&mut self) -> Sizes {
        let mut sizes = Vec::new();
        self.walk(&mut |expr| {
            if let Form::Size { hint, text } = &mut expr.form {
                sizes.push((*hint, std::mem::take(text)));
            }
        });
        sizes
    }

    pub(super) fn as_local(&self) -> Option<usize> {
        match self.form {
            Form::Local(local) => Some(local),
            _ => None,
        }
    }

    /// The variables that it mentions, each as often as it does.
    pub(super) fn locals(&self) -> Vec<usize> {
        self.as_local().into_iter().chain(self.parts.iter().flat_map(Self::locals)).collect()
    }

    fn with(self, form: Form, others: impl IntoIterator<Item = Self>) -> Self {
        Self { form, parts: std::iter::once(self).chain(others).collect() }
    }
}

/// One number if both are the same.
pub fn pair(hint: &'static str, [rows, columns]: [usize; 2]) -> Expr {
    if rows == columns { size(hint, rows) } else { size(hint, format!("({rows}, {columns})")) }
}
