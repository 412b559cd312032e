//! Turns one assignment an operation into nested expressions, and drops what nothing reads.
//!
//! Moving an expression to its reader is safe because a variable is assigned again only before it is
//! read, or within the loop or branch that it is made for, and nothing moves into or out of one.

use std::collections::BTreeMap;

use super::python::{INDENT, WIDTH};
use super::{Expr, Form, Function, Kind, Local, Statement, text};

/// More than this many operations in a statement are hard to read, even if they fit.
const MAX_OPERATIONS: usize = 6;

pub fn tidy(function: &mut Function, depth: usize) {
    loop {
        let counts = Counts::of(function);
        if !drop_unread(&mut function.body, &counts) {
            let body = std::mem::take(&mut function.body);
            function.body = Nester { counts, locals: &function.locals }.nest(body, depth);
            return;
        }
    }
}

/// For each variable.
pub struct Counts {
    pub reads: Vec<usize>,
    pub writes: Vec<usize>,
}

impl Counts {
    pub fn of(function: &Function) -> Self {
        let zeros = vec![0; function.locals.len()];
        let mut counts = Self { reads: zeros.clone(), writes: zeros };
        counts.add(&function.body);
        counts
    }

    fn add(&mut self, body: &[Statement]) {
        for statement in body {
            statement.value.locals().into_iter().for_each(|local| self.reads[local] += 1);
            statement
                .target
                .iter()
                .flat_map(Expr::locals)
                .for_each(|local| self.writes[local] += 1);
            self.add(&statement.body);
        }
    }
}

fn assigned(statement: &Statement) -> Option<&Expr> {
    statement.target.as_ref().filter(|_| !matches!(statement.kind, Kind::For | Kind::Def))
}

/// Whether it dropped anything.
fn drop_unread(body: &mut Vec<Statement>, counts: &Counts) -> bool {
    let before = body.len();
    body.retain(|statement| {
        let written = assigned(statement).map(Expr::locals).unwrap_or_default();
        written.is_empty() || written.iter().any(|&local| counts.reads[local] > 0)
    });
    let dropped = body.len() < before;
    body.iter_mut()
        .fold(dropped, |dropped, statement| drop_unread(&mut statement.body, counts) | dropped)
}

struct Nester<'a> {
    counts: Counts,
    locals: &'a [Local],
}

/// A statement, and what has been nested in it.
struct Nested {
    statement: Statement,
    has_layer: bool,
    operations: usize,
}

impl Nester<'_> {
    fn nest(&self, body: Vec<Statement>, depth: usize) -> Vec<Statement> {
        let mut done: BTreeMap<usize, Nested> = BTreeMap::new();
        let mut sources = BTreeMap::new();
        for (line, mut statement) in body.into_iter().enumerate() {
            statement.body = self.nest(std::mem::take(&mut statement.body), depth + 1);
            let has_layer = statement.kind == Kind::Layer;
            let operations = usize::from(statement.kind != Kind::Return);
            let mut reader = Nested { statement, has_layer, operations };
            for local in reader.statement.value.locals() {
                let source = sources.get(&local).and_then(|line| Some((line, done.get(line)?)));
                if let Some((line, source)) = source
                    && let Some(nested) = self.substitute(&reader, local, source, depth)
                {
                    reader = nested;
                    done.remove(line);
                }
            }
            if let Some(local) = assigned(&reader.statement).and_then(Expr::as_local)
                && (self.counts.reads[local], self.counts.writes[local]) == (1, 1)
            {
                sources.insert(local, line);
            }
            done.insert(line, reader);
        }
        done.into_values().map(|nested| nested.statement).collect()
    }

    fn substitute(
        &self,
        reader: &Nested,
        local: usize,
        source: &Nested,
        depth: usize,
    ) -> Option<Nested> {
        let Statement { kind, value, .. } = &reader.statement;
        let is_returned = *kind == Kind::Return && value.as_local().is_some();
        let refused = self.locals[local].keep
            || value.form == Form::Comprehension
            || *kind == Kind::Layer && source.has_layer;
        if refused && !is_returned {
            return None;
        }
        let mut statement = reader.statement.clone();
        statement.value.walk(&mut |part| {
            if part.as_local() == Some(local) {
                part.clone_from(&source.statement.value);
            }
        });
        let operations = reader.operations + source.operations;
        let has_layer = reader.has_layer || source.has_layer;
        // Formatters break a chain of calls in ways that are not worth imitating.
        let is_chain =
            statement.value.form == Form::Call && statement.value.parts[0].flat().contains('(');
        let fits = self.fits(&statement, depth);
        (if is_returned { fits || !is_chain } else { fits && operations <= MAX_OPERATIONS })
            .then_some(Nested { statement, has_layer, operations })
    }

    /// Whether its first line fits, whatever its variables come to be called.
    fn fits(&self, statement: &Statement, depth: usize) -> bool {
        let width = |expr: &Expr| {
            let mut widest = expr.clone();
            widest.walk(&mut |part| {
                if let Some(local) = part.as_local() {
                    let longest = self.locals[local].hints.iter().map(String::len).max();
                    *part = text("x".repeat(longest.unwrap_or(1) + 1));
                }
            });
            widest.bare().len()
        };
        let punctuation = match statement.kind {
            Kind::Assign | Kind::Layer | Kind::Mutable | Kind::Reassign | Kind::Def => " = ",
            Kind::AddTo => " += ",
            Kind::Do => "",
            Kind::Return => "return ",
            Kind::For => "for  in ():",
            Kind::If => "if :",
        };
        let target = statement.target.as_ref().map_or(0, width);
        depth * INDENT.len() + punctuation.len() + target + width(&statement.value) <= WIDTH
    }
}
