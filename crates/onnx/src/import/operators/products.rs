//! Matrix products other than the plain one.

use fathomer_model::{Layer, Reduction};

use crate::import::node::Node;
use crate::import::value::Value;
use crate::import::{Outcome, recognise};

pub fn gemm<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let (a, b) = (node.input(0)?, node.input(1)?);
    a.sizes::<2>().and(b.sizes::<2>())?;
    let a = if node.flag("transA")? { a.transposed()? } else { a };
    let weight = if node.flag("transB")? { b } else { b.transposed()? };
    let (alpha, beta) = (node.float("alpha", 1.0)?, node.float("beta", 1.0)?);
    let product = a.then(Layer::Linear, &[weight])?.scaled(alpha)?;
    match node.optional(2).filter(|_| beta != 0.0) {
        Some(bias) => Ok(recognise::arithmetic(product.add(bias.scaled(beta)?)?)),
        None => Ok(product),
    }
}

/// A value, with a letter for each axis.
#[derive(Clone)]
struct Term<'g>(Value<'g>, Vec<char>);

impl<'g> Term<'g> {
    /// Takes diagonals where a letter comes twice.
    fn new(value: Value<'g>, letters: Vec<char>) -> Outcome<Self> {
        let twice = (0..letters.len()).find_map(|second| {
            Some((letters[..second].iter().position(|&it| it == letters[second])?, second))
        });
        let Some((first, second)) = twice else { return Ok(Self(value, letters)) };
        let size = value.shape()[first];
        let joined = value.moved(second, first + 1)?.respan(first..first + 2, &[size * size])?;
        Self::new(
            joined.strided(first, 0, size + 1, size)?,
            [&letters[..second], &letters[second + 1..]].concat(),
        )
    }

    /// Sums over the other letters, and puts these in order.
    fn arranged(&self, wanted: &[char]) -> Outcome<Value<'g>> {
        let Self(value, letters) = self;
        let place = |letter: &char| {
            letters
                .iter()
                .position(|own| own == letter)
                .ok_or("its output has a letter that no input has")
        };
        let kept = wanted.iter().map(place).collect::<Result<Vec<_>, _>>()?;
        let summed = Vec::from_iter((0..letters.len()).filter(|axis| !kept.contains(axis)));
        value
            .reduce(Reduction::Sum, &summed)?
            .permute(&[&kept[..], &summed].concat())?
            .respan(kept.len()..letters.len(), &[])
    }

    fn times(&self, other: &Self, needed: &[char]) -> Outcome<Self> {
        let of =
            |term: &Self, other: &Self, is_shared: bool, is_needed: bool| {
                Vec::from_iter(term.1.iter().copied().filter(|it| {
                    other.1.contains(it) == is_shared && needed.contains(it) == is_needed
                }))
            };
        let [stack, depth, rows, columns] = [
            of(self, other, true, true),
            of(self, other, true, false),
            of(self, other, false, true),
            of(other, self, false, true),
        ];
        let (left, right) = (
            self.arranged(&[&stack[..], &rows, &depth].concat())?,
            other.arranged(&[&stack[..], &depth, &columns].concat())?,
        );
        let matrices = |value: Value<'g>, first: usize| {
            let sizes = &value.shape()[stack.len()..];
            value.respan(
                stack.len()..value.rank(),
                &[sizes[..first].iter().product(), sizes[first..].iter().product()],
            )
        };
        let sizes = [
            &left.shape()[stack.len()..][..rows.len()],
            &right.shape()[stack.len() + depth.len()..],
        ]
        .concat();
        let product = matrices(left, rows.len())?.matmul(matrices(right, depth.len())?)?;
        Ok(Self(
            product.respan(stack.len()..stack.len() + 2, &sizes)?,
            [stack, rows, columns].concat(),
        ))
    }
}

pub fn einsum<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let (inputs, equation) = (node.all_inputs()?, node.word("equation", "")?.replace(' ', ""));
    let (given, result) = equation
        .split_once("->")
        .map_or((&equation[..], None), |(given, result)| (given, Some(result)));
    let misfit = || format!("`{equation:.60}` does not fit its inputs");
    if given.split(',').count() != inputs.len() || equation.len() > 200 || !equation.is_ascii() {
        return Err(misfit());
    }
    // The axes of an ellipsis get letters that no equation has, counted from the last.
    let spelt = |text: &str, count: usize| {
        Vec::from_iter(
            text.replace(
                "...",
                &String::from_iter(('α'..).take(count).collect::<Vec<_>>().iter().rev()),
            )
            .chars(),
        )
    };
    let (mut terms, mut open) = (Vec::new(), 0);
    for (text, input) in given.split(',').zip(inputs) {
        let count = input.rank().saturating_sub(spelt(text, 0).len());
        open = open.max(count);
        terms.push(Term::new(
            input,
            Some(spelt(text, count))
                .filter(|letters| letters.len() == input.rank())
                .ok_or_else(misfit)?,
        )?);
    }
    let once = ('A'..='z').filter(|&letter| given.matches(letter).count() == 1);
    let result = result.map_or_else(
        || spelt("...", open).into_iter().chain(once).collect(),
        |result| spelt(result, open),
    );
    let whole = (1..terms.len()).try_fold(terms[0].clone(), |so_far, at| {
        so_far.times(
            &terms[at],
            &Vec::from_iter(
                terms[at + 1..].iter().flat_map(|term| &term.1).chain(&result).copied(),
            ),
        )
    })?;
    whole.arranged(&result)
}
