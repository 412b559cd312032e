//! Lets a loop assign its state where it computes it: `h = f(h)`, for `next = f(h); h = next`.

use super::{Expr, Form, Kind, Statement, several};

pub fn carry_in_place(body: &mut [Statement]) {
    for Statement { body, .. } in body.iter_mut().filter(|statement| statement.kind == Kind::For) {
        let Some(mut pairs) = body.last().and_then(handed_on) else { continue };
        body.pop();
        for index in (0..pairs.len()).rev() {
            let (state, next) = pairs[index].clone();
            if is_free_for(&state, &next, body, &pairs) {
                let mut rename = |expr: &mut Expr| {
                    if *expr == next {
                        expr.clone_from(&state);
                    }
                };
                pairs.remove(index);
                pairs.iter_mut().for_each(|(_, value)| value.walk(&mut rename));
                body.iter_mut().for_each(|statement| statement.walk(&mut rename));
            }
        }
        if !pairs.is_empty() {
            let (states, values): (Vec<_>, Vec<_>) = pairs.into_iter().unzip();
            body.push(Statement::assign(several(states), several(values)));
        }
    }
}

/// Each target of an assignment, with its value.
fn handed_on(statement: &Statement) -> Option<Vec<(Expr, Expr)>> {
    let items = |expr: &Expr| match expr.form {
        Form::Tuple => expr.parts.clone(),
        _ => vec![expr.clone()],
    };
    let (targets, values) = (items(statement.target.as_ref()?), items(&statement.value));
    let is_plain = statement.kind == Kind::Assign && targets.len() == values.len();
    is_plain.then(|| targets.into_iter().zip(values).collect())
}

/// Whether `next` is made in the loop, at a point from which nothing needs the old `state`.
fn is_free_for(state: &Expr, next: &Expr, body: &[Statement], pairs: &[(Expr, Expr)]) -> bool {
    let (Some(state), Some(next)) = (state.as_local(), next.as_local()) else { return false };
    let mentions = |expr: &Expr, local| expr.locals().contains(&local);
    let is_state = |local| pairs.iter().any(|(target, _)| mentions(target, local));
    let made = body.iter().position(|line| line.target.iter().any(|made| mentions(made, next)));
    made.is_some_and(|made| {
        let later = body[made + 1..].iter().map(|line| &line.value);
        !is_state(next)
            && body.iter().all(|line| line.body.is_empty())
            && later.chain(pairs.iter().map(|(_, value)| value)).all(|read| !mentions(read, state))
    })
}
