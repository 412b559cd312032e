//! The order in which layers are best compressed further, from what each treatment does to one layer alone.

/// What a treatment of one layer saves and harms. Both are taken to add up over the layers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Effect {
    pub gain: f64,
    pub harm: f64,
}

/// Pairs of a layer and the treatment that it moves on to, by their places in `effects`. Each move
/// is the one that gains most for its harm, so any start of the list is the best of its gain.
pub fn moves(effects: &[Vec<Effect>]) -> Vec<[usize; 2]> {
    let mut all = Vec::new();
    for (layer, own) in effects.iter().enumerate() {
        let mut now = Effect { gain: 0.0, harm: 0.0 };
        // Along the lower convex hull, so that a layer's prices rise and its moves stay in order.
        loop {
            let price = |to: &Effect| (to.harm - now.harm).max(0.0) / (to.gain - now.gain);
            let better =
                own.iter().enumerate().filter(|(_, to)| to.gain > now.gain && to.harm.is_finite());
            let cheapest = better.min_by(|(_, a), (_, b)| {
                price(a).total_cmp(&price(b)).then(b.gain.total_cmp(&a.gain))
            });
            let Some((treatment, &next)) = cheapest else { break };
            let least = all
                .last()
                .filter(|last: &&(f64, [usize; 2])| last.1[0] == layer)
                .map_or(0.0, |last| last.0);
            all.push((price(&next).max(least), [layer, treatment]));
            now = next;
        }
    }
    all.sort_by(|a, b| a.0.total_cmp(&b.0));
    all.into_iter().map(|it| it.1).collect()
}

/// Each layer's treatment after some moves, if it has any.
pub fn after(moves: &[[usize; 2]], layers: usize) -> Vec<Option<usize>> {
    let mut chosen = vec![None; layers];
    moves.iter().for_each(|&[layer, treatment]| chosen[layer] = Some(treatment));
    chosen
}

/// The most moves, of `count`, that pass, if more of them never do better.
pub fn furthest<E>(
    count: usize,
    mut passes: impl FnMut(usize) -> Result<bool, E>,
) -> Result<usize, E> {
    let (mut good, mut bad) = (0, count + 1);
    while bad - good > 1 {
        let tried = good.midpoint(bad);
        *if passes(tried)? { &mut good } else { &mut bad } = tried;
    }
    Ok(good)
}
