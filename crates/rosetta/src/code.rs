//! Source code, whatever the framework: a syntax tree, passes that make it read well, and a printer for each language.

mod arguments;
mod classes;
mod expr;
mod lists;
mod locals;
mod loops;
mod ownership;
mod python;
mod rust;
mod tidy;

pub use classes::{Class, Classes, Instance, Language};
pub use expr::*;
pub use lists::short_list;

/// Python's.
pub const KEYWORDS: [&str; 35] = [
    "False", "None", "True", "and", "as", "assert", "async", "await", "break", "class", "continue",
    "def", "del", "elif", "else", "except", "finally", "for", "from", "global", "if", "import",
    "in", "is", "lambda", "nonlocal", "not", "or", "pass", "raise", "return", "try", "while",
    "with", "yield",
];

#[derive(Clone, Debug, PartialEq)]
pub struct Statement {
    pub kind: Kind,
    /// What is assigned to, or what a loop binds.
    pub target: Option<Expr>,
    pub value: Expr,
    pub body: Vec<Statement>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Assign,
    /// An assignment of a layer's result. One layer is never nested in another's call.
    Layer,
    /// `+=`, on a variable that nothing has read yet.
    AddTo,
    Do,
    Return,
    For,
    If,
    /// A function within a function. Its target is its parameters, and its value its name.
    Def,
    /// In Rust, the first assignment of a variable that changes, and a later one.
    Mutable,
    Reassign,
}

impl Statement {
    pub fn assign(target: Expr, value: Expr) -> Self {
        Self { target: Some(target), ..Self::new(Kind::Assign, value) }
    }

    pub fn layer(target: Expr, value: Expr) -> Self {
        Self { kind: Kind::Layer, ..Self::assign(target, value) }
    }

    pub fn add_to(target: Expr, value: Expr) -> Self {
        Self { kind: Kind::AddTo, ..Self::assign(target, value) }
    }

    pub fn each(target: Expr, over: Expr, body: Vec<Self>) -> Self {
        Self { kind: Kind::For, target: Some(target), value: over, body }
    }

    pub fn define(name: &str, parameters: Vec<Expr>, returns: &str, body: Vec<Self>) -> Self {
        Self {
            kind: Kind::Def,
            target: Some(tuple(parameters)),
            value: text(name).annotated(returns),
            body,
        }
    }

    pub fn mutable(target: Expr, value: Expr) -> Self {
        Self { kind: Kind::Mutable, ..Self::assign(target, value) }
    }

    pub fn when(condition: Expr, body: Vec<Self>) -> Self {
        Self { body, ..Self::new(Kind::If, condition) }
    }

    pub fn run(call: Expr) -> Self {
        Self::new(Kind::Do, call)
    }

    pub fn give(value: Expr) -> Self {
        Self::new(Kind::Return, value)
    }

    fn new(kind: Kind, value: Expr) -> Self {
        Self { kind, target: None, value, body: Vec::new() }
    }

    /// Visits every expression in it, innermost first.
    fn walk(&mut self, visit: &mut impl FnMut(&mut Expr)) {
        self.target.iter_mut().for_each(|target| target.walk(visit));
        self.value.walk(visit);
        self.body.iter_mut().for_each(|statement| statement.walk(visit));
    }
}

/// A variable. It is named last of all, when it is known which ones are live together.
#[derive(Clone, Debug, Default)]
pub struct Local {
    /// Identifiers, best first. With none it is called `x` or the like.
    pub hints: Vec<String>,
    /// Whether it stays a variable even if it is read only once.
    pub keep: bool,
    /// In Rust, whether it is a reference.
    pub is_borrowed: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Function {
    pub name: String,
    pub decorator: Option<&'static str>,
    pub doc: Option<String>,
    pub parameters: Vec<Expr>,
    pub returns: String,
    pub body: Vec<Statement>,
    pub locals: Vec<Local>,
}

impl Function {
    pub fn new(name: &str, returns: &str) -> Self {
        Self { name: name.to_owned(), returns: returns.to_owned(), ..Self::default() }
    }

    pub fn local(&mut self, hints: impl IntoIterator<Item = impl Into<String>>) -> Expr {
        self.locals
            .push(Local { hints: hints.into_iter().map(Into::into).collect(), ..Local::default() });
        Expr::leaf(Form::Local(self.locals.len() - 1))
    }

    /// A variable that is never replaced by its value.
    pub fn kept(&mut self, hint: impl Into<String>) -> Expr {
        self.locals.push(Local { hints: vec![hint.into()], keep: true, is_borrowed: false });
        Expr::leaf(Form::Local(self.locals.len() - 1))
    }

    /// Keeps the assignment of these variables where it stands.
    pub fn keep(&mut self, target: &Expr) {
        target.locals().into_iter().for_each(|local| self.locals[local].keep = true);
    }

    pub fn borrow(&mut self, variable: &Expr) {
        variable.locals().into_iter().for_each(|local| self.locals[local].is_borrowed = true);
    }

    /// Tidies and prints it as Python. Its variables take no name that `outer` has.
    pub fn source(mut self, depth: usize, outer: &crate::names::Namespace) -> String {
        tidy::tidy(&mut self, depth + 1);
        loops::carry_in_place(&mut self.body);
        locals::name(&mut self, outer);
        python::function(&self, depth)
    }
}
