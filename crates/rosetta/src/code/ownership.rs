//! What Rust asks beyond Python: which variables change, and which values are cloned.

use std::collections::BTreeSet;

use super::tidy::Counts;
use super::{Expr, Form, Function, Kind, Local, Statement};

pub fn resolve(function: &mut Function) {
    let writes = Counts::of(function).writes;
    declare(&mut function.body, &writes, &mut BTreeSet::new());
    clone_where_live(&mut function.body, &function.locals, &mut BTreeSet::new());
}

fn declare(body: &mut [Statement], writes: &[usize], seen: &mut BTreeSet<usize>) {
    for statement in body {
        let targets = Vec::from_iter(statement.target.iter().flat_map(Expr::locals));
        if matches!(statement.kind, Kind::Assign | Kind::Layer)
            && targets.iter().any(|&local| writes[local] > 1)
        {
            statement.kind =
                if seen.contains(&targets[0]) { Kind::Reassign } else { Kind::Mutable };
        }
        seen.extend(targets);
        let values = if statement.value.form == Form::Tuple {
            &mut statement.value.parts[..]
        } else {
            std::slice::from_mut(&mut statement.value)
        };
        for value in values.iter_mut().filter(|value| is_place(value)) {
            *value = value.clone().owned();
        }
        declare(&mut statement.body, writes, seen);
    }
}

fn is_place(expr: &Expr) -> bool {
    matches!(expr.form, Form::Local(_) | Form::Attribute(_) | Form::Index)
}

/// Goes backwards. `live` holds the variables that are read later.
fn clone_where_live(body: &mut [Statement], locals: &[Local], live: &mut BTreeSet<usize>) {
    for Statement { kind, target, value, body } in body.iter_mut().rev() {
        let targets = BTreeSet::from_iter(target.iter().flat_map(Expr::locals));
        let live_before = |body: &mut [Statement], after: &BTreeSet<usize>| {
            let mut inner = after.clone();
            clone_where_live(body, locals, &mut inner);
            &(&inner | after) - &targets
        };
        *live = match kind {
            // What the next turn reads is live at the end of this one.
            Kind::For => {
                let at_end = live_before(&mut body.clone(), live);
                live_before(body, &at_end)
            }
            _ => live_before(body, live),
        };
        visit(value, locals, live);
    }
}

fn visit(expr: &mut Expr, locals: &[Local], live: &mut BTreeSet<usize>) {
    let is_borrowed = |expr: &Expr| expr.as_local().is_some_and(|local| locals[local].is_borrowed);
    let inner = expr.parts.first().filter(|_| matches!(expr.form, Form::Owned | Form::Prefix("&")));
    let is_needed = |inner: &Expr| {
        is_borrowed(inner)
            || inner.as_local().map_or(is_place(inner), |local| live.contains(&local))
    };
    match (&expr.form, inner.cloned()) {
        (Form::Owned, Some(inner)) if is_needed(&inner) => *expr = inner.method("clone", []),
        (Form::Owned, Some(inner)) => {
            *expr = inner;
            return visit(expr, locals, live);
        }
        (_, Some(inner)) if is_borrowed(&inner) => *expr = inner,
        _ => {}
    }
    live.extend(expr.as_local());
    expr.parts.iter_mut().rev().for_each(|part| visit(part, locals, live));
}
