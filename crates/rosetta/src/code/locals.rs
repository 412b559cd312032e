//! Names variables, reusing a name once its value is dead: `x = f(x)`.

use std::collections::BTreeMap;

use super::tidy::Counts;
use super::{Expr, Form, Function, Kind, Statement, text};
use crate::names::{Namespace, numbered};

pub fn name(function: &mut Function, outer: &Namespace) {
    let reads = Counts::of(function).reads;
    let mut parameters: Vec<usize> = function.parameters.iter().flat_map(Expr::locals).collect();
    let mut lives = Lives::default();
    lives.touch(parameters.iter().copied());
    lives.scan(&function.body);
    let inner = function.body.iter().filter(|statement| statement.kind == Kind::Def);
    parameters.extend(inner.flat_map(|statement| &statement.target).flat_map(Expr::locals));

    let mut spans: Vec<_> = lives.spans.into_iter().collect();
    spans.sort_by_key(|&(local, (start, _))| (start, local));
    let mut busy_until: BTreeMap<String, usize> = BTreeMap::new();
    let mut names = vec!["_".to_owned(); function.locals.len()];
    for (local, (start, end)) in spans {
        if reads[local] > 0 || parameters.contains(&local) {
            let is_free = |name: &String| {
                outer.is_free(name) && busy_until.get(name).is_none_or(|&until| until < start)
            };
            names[local] =
                candidates(&function.locals[local].hints).find(is_free).unwrap_or_default();
            busy_until.insert(names[local].clone(), end);
        }
    }

    let mut rename = |expr: &mut Expr| {
        if let Some(local) = expr.as_local() {
            *expr = text(&names[local]);
        }
    };
    function.parameters.iter_mut().for_each(|parameter| parameter.walk(&mut rename));
    function.body.iter_mut().for_each(|statement| statement.walk(&mut rename));
    drop_copies_to_self(&mut function.body);
}

fn candidates(hints: &[String]) -> impl Iterator<Item = String> {
    let best = hints.first().map_or("x", String::as_str);
    let plain = ["x", "y", "z"].into_iter().filter(move |_| best == "x").map(str::to_owned);
    hints.iter().cloned().chain(plain).chain(numbered(best))
}

fn drop_copies_to_self(body: &mut Vec<Statement>) {
    body.retain(|line| line.kind != Kind::Assign || line.target.as_ref() != Some(&line.value));
    body.iter_mut().for_each(|statement| drop_copies_to_self(&mut statement.body));
}

/// The first and last moment at which each variable matters.
#[derive(Default)]
struct Lives {
    spans: BTreeMap<usize, (usize, usize)>,
    now: usize,
}

impl Lives {
    fn touch(&mut self, locals: impl IntoIterator<Item = usize>) {
        self.now += 1;
        for local in locals {
            self.spans.entry(local).or_insert((self.now, self.now)).1 = self.now;
        }
    }

    fn scan(&mut self, body: &[Statement]) {
        for Statement { kind, target, value, body } in body {
            self.touch(value.locals());
            let start = self.now;
            self.touch(target.iter().flat_map(Expr::locals));
            self.scan(body);
            // What a loop finds in place must last through every turn.
            if matches!(kind, Kind::For | Kind::Def) || value.form == Form::Comprehension {
                let spans = self.spans.values_mut();
                spans.filter(|span| span.0 <= start && span.1 >= start).for_each(|span| {
                    span.1 = span.1.max(self.now);
                });
            }
        }
    }
}
