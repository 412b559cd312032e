//! Mnih et al.'s "Human-level control through deep reinforcement learning" (2015).

use fathomer_data::{Facts, Game, Metric, Source};
use fathomer_model::{
    BATCH, Builder, Conv, DType, INFER, Method, Optimiser, SYNC_TARGET, Var, shape,
};

use crate::{Goal, Knob, Length, Play, Workload, schedule};

const DISCOUNT: f64 = 0.99;

pub(crate) const WORKLOAD: Workload = Workload {
    name: "deepq",
    summary: "Deep Q-network on an Atari game",
    suites: &["fathom"],
    batch: 32,
    knobs: &[Knob::text("game", "the name of the ROM", "breakout")],
    source: |recipe| Source::Game(Game::Atari(recipe.text("game").to_owned())),
    build: |b, _, data| {
        // The paper adds 0.01 under the root, for the summed loss: √0.01 ÷ 32 outside it.
        let layers = [[8, 4, 32], [4, 2, 64], [3, 1, 64]];
        build(b, data, Network { side: 84, layers, hidden: 512 }, rms_prop(2.5e-4, 3e-3));
    },
    goal: Goal {
        play: Some(Play {
            replay: 1_000_000,
            warm_up: 50_000,
            actions_a_step: 4,
            sync_every: 10_000,
            exploration: |progress| schedule::through(&[(0.0, 1.0), (0.02, 0.1)], progress),
            test_exploration: 0.05,
            test_episodes: 30,
        }),
        ..Goal::new(Metric::Reward, None, Length::Samples(400_000_000), 200)
    },
    pretrained: None,
    prepare: None,
};

pub(crate) const SMALL: Workload = Workload {
    name: "deepq-small",
    summary: "A narrow deep Q-network on a game of catch",
    suites: &["quick"],
    knobs: &[],
    source: |_| Source::Game(Game::Catch),
    build: |b, _, data| {
        let (side, layers) = (Game::Catch.side(), [[4, 2, 32], [3, 2, 64], [3, 1, 64]]);
        build(b, data, Network { side, layers, hidden: 256 }, rms_prop(5e-4, 1e-5));
    },
    goal: Goal {
        play: Some(Play {
            replay: 50_000,
            warm_up: 5_000,
            actions_a_step: 4,
            sync_every: 100,
            exploration: |progress| schedule::through(&[(0.0, 1.0), (0.03, 0.1)], progress),
            test_exploration: 0.0,
            test_episodes: 200,
        }),
        ..Goal::new(Metric::Reward, Some(0.95), Length::Samples(3_200_000), 100)
    },
    ..WORKLOAD
};

#[derive(Clone, Copy)]
struct Network {
    side: usize,
    /// Each convolution's size, stride and filters.
    layers: [[usize; 3]; 3],
    hidden: usize,
}

fn rms_prop(rate: f64, epsilon: f64) -> Optimiser {
    Optimiser::new(Method::RmsProp { decay: 0.95, epsilon, momentum: 0.0, centred: true }, rate)
}

fn build(b: &Builder, data: Facts, network: Network, optimiser: Optimiser) {
    let screens =
        |name| b.input(name, DType::F32, shape![BATCH, Game::FRAMES, network.side, network.side]);
    let (states, next_states) = (screens("states"), screens("next_states"));
    let values = network.values(b, "online", states, data.classes).label("values");
    b.entry(INFER, &[("values", values)]);

    let actions = b.input("actions", DType::I64, shape![BATCH]);
    let rewards = b.input("rewards", DType::F32, shape![BATCH]);
    let continues = b.input("continues", DType::F32, shape![BATCH]);
    let next = b.frozen(|| network.values(b, "target", next_states, data.classes));
    let expected = (rewards + DISCOUNT * continues * next.maximum(1)).detach().label("expected");
    let is_taken = actions.unsqueeze(1).equals(b.range(data.classes, DType::I64).label("choices"));
    let taken = is_taken.choose(values, 0.0).sum(&[1]).label("taken");
    b.train(&[("values", values)], taken.huber(expected), optimiser);

    let copies: Vec<_> =
        b.state_within("target").into_iter().zip(b.state_within("online")).collect();
    b.assign(SYNC_TARGET, &copies);
}

impl Network {
    fn values<'b>(self, b: &'b Builder, name: &str, mut x: Var<'b>, actions: usize) -> Var<'b> {
        b.block(name, "QNetwork", || {
            for (n, [size, stride, filters]) in (1..).zip(self.layers) {
                x = x
                    .conv(&format!("conv{n}"), Conv::same(size, filters).stride(stride).padding(0))
                    .relu();
            }
            x.flatten().linear("fc1", self.hidden).relu().linear("fc2", actions)
        })
    }
}
