//! Teams of engines, a thread each, against one engine on the whole batch.
#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::collections::HashMap;
use std::sync::{Arc, Barrier, Condvar, Mutex};
use std::time::Duration;

use fathomer_model::{BATCH, NodeId};

use super::*;
use crate::execute::Arena;
use crate::{Exchange, Fabric, Inbox};

const STEPS: usize = 3;

/// By rank, kind and number: what has been given to it, oldest first.
type Letters = HashMap<(usize, bool, usize), Vec<Vec<f32>>>;

struct Post {
    letters: Mutex<Letters>,
    arrived: Condvar,
    barrier: Barrier,
    replicas: usize,
}

/// It also holds the engine to leaving alone what it has lent.
struct Rank {
    post: Arc<Post>,
    rank: usize,
    inbox: UnsafeCell<Arena>,
    lent: Mutex<Vec<(usize, Vec<f32>)>>,
}

// SAFETY: an engine does one exchange at a time.
unsafe impl Sync for Rank {}

impl Rank {
    fn give(&self, key: (usize, bool, usize), floats: &[f32]) {
        self.post.letters.lock().unwrap().entry(key).or_default().push(floats.to_vec());
        self.post.arrived.notify_all();
    }

    fn take(&self, key: (usize, bool, usize)) -> Vec<f32> {
        let is_absent = |letters: &mut Letters| letters.get(&key).is_none_or(Vec::is_empty);
        let (letters, patience) = (self.post.letters.lock().unwrap(), Duration::from_secs(60));
        let waited = self.post.arrived.wait_timeout_while(letters, patience, is_absent);
        waited.unwrap().0.get_mut(&key).expect("the stages wait for each other").remove(0)
    }
}

// SAFETY: only this rank writes its inbox, as it receives.
unsafe impl Fabric for Rank {
    fn reserve(&self, inbox: Inbox) {
        // SAFETY: no call is running.
        let own = unsafe { &mut *self.inbox.get() };
        if own.len() < inbox.len {
            *own = Arena::new(inbox.len).unwrap();
        }
    }

    fn inbox(&self) -> *mut [f32] {
        // SAFETY: as above.
        unsafe { &mut **self.inbox.get() }
    }

    unsafe fn exchange(&self, exchange: Exchange, floats: *mut [f32]) {
        let (replicas, replica) = (self.post.replicas, self.rank % self.post.replicas);
        // SAFETY: they are the fabric's meanwhile.
        let given = unsafe { &*floats };
        let bits = |floats: &[f32]| Vec::from_iter(floats.iter().map(|float| float.to_bits()));
        match exchange {
            Exchange::BeginSum { bucket } => {
                let peers = self.rank - replica..self.rank - replica + replicas;
                peers.for_each(|peer| self.give((peer, true, bucket * replicas + replica), given));
                // SAFETY: as above. Whatever reads the bucket too soon is spoilt.
                unsafe { (*floats).fill(f32::NAN) };
            }
            Exchange::AwaitSum { bucket } => {
                // SAFETY: as above.
                let sums = unsafe { &mut *floats };
                assert!(sums.iter().all(|float| float.is_nan()), "a bucket was written meanwhile");
                sums.fill(0.0);
                for from in 0..replicas {
                    let terms = self.take((self.rank, true, bucket * replicas + from));
                    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
                }
            }
            Exchange::Send(edge) => {
                self.give((edge.to * replicas + replica, false, edge.number), given);
                self.lent.lock().unwrap().push((floats.cast::<f32>() as usize, given.to_vec()));
            }
            Exchange::Receive(edge) => {
                // SAFETY: as above.
                unsafe { (*floats).copy_from_slice(&self.take((self.rank, false, edge.number))) }
            }
            Exchange::AwaitSends => {
                for (address, sent) in self.lent.lock().unwrap().drain(..) {
                    // SAFETY: as above.
                    let now =
                        unsafe { std::slice::from_raw_parts(address as *const f32, sent.len()) };
                    assert_eq!(bits(now), bits(&sent), "a buffer changed while it was sent");
                }
            }
            Exchange::Barrier => drop(self.post.barrier.wait()),
        }
    }
}

fn share(model: &Model, batch: &Tensors, (index, of): (usize, usize)) -> Tensors {
    let entry = model.entry(TRAIN).unwrap();
    let inputs = model.inputs(entry).into_iter().map(|(name, ty)| (name.to_owned(), ty.clone()));
    let draws = model.random_layers(entry).into_iter().map(|layer| (layer.path, layer.draw));
    let own = |(name, ty): (String, fathomer_model::Type)| {
        let rows = |axis: usize| {
            let each = batch[&name].shape()[axis] / of;
            batch[&name].take(axis, &Vec::from_iter(index * each..(index + 1) * each))
        };
        (name.clone(), ty.batch_axis().map_or_else(|| batch[&name].clone(), rows))
    };
    inputs.chain(draws).map(own).collect()
}

/// The last step's loss, and the first replica's state after all the steps.
fn train(specimen: &Specimen, batches: &[Tensors], options: &Options) -> (f64, Tensors) {
    let (Specimen { model, dims }, Team { replicas, cuts, .. }) = (specimen, &options.team);
    let (replicas, ranks) = (*replicas, replicas * (cuts.len() + 1));
    let (letters, arrived) = Default::default();
    let post = Arc::new(Post { letters, arrived, barrier: Barrier::new(ranks), replicas });
    let mut dims = dims.clone();
    dims.entry(BATCH.to_owned()).and_modify(|batch| *batch /= replicas);
    let step = &Request { supplied_draws: true, ..request(TRAIN, &dims, Purpose::Step) };
    let work = |rank: usize| {
        let team = Team { stage: rank / replicas, ..options.team.clone() };
        let mut engine = engine(model, Options { team, ..options.clone() });
        let (inbox, lent) = Default::default();
        engine.join(Arc::new(Rank { post: post.clone(), rank, inbox, lent }));
        let compiled = engine.compile(step).unwrap();
        for batch in batches {
            engine.run(compiled, &[&share(model, batch, (rank % replicas, replicas))]).unwrap();
        }
        let loss = engine.outputs(compiled).get("loss").map_or(0.0, |loss| loss.to_f64()[0]);
        (loss, engine.weights().unwrap())
    };
    let all = std::thread::scope(|scope| {
        let running = Vec::from_iter((0..ranks).map(|rank| scope.spawn(move || work(rank))));
        Vec::from_iter(running.into_iter().map(|thread| thread.join().unwrap()))
    });
    let loss = all.iter().map(|(loss, _)| loss).sum::<f64>() / replicas as f64;
    (loss, all.into_iter().step_by(replicas).flat_map(|(_, weights)| weights).collect())
}

fn batches(specimen: &Specimen) -> Vec<Tensors> {
    let Specimen { model, dims } = specimen;
    let batch = |seed: u64| {
        let (mut batch, mut rng) = (specimen.batch(seed).unwrap(), ChaCha8Rng::seed_from_u64(seed));
        for layer in model.random_layers(model.entry(TRAIN).unwrap()) {
            let shape = layer.draw.bind(dims).unwrap();
            let elements = 0..shape.iter().product::<usize>();
            let draw = match layer.kind {
                RandomKind::Normal => Tensor::f32(shape, elements.map(|_| rng.random()).collect()),
                _ => Tensor::bool(shape, elements.map(|_| rng.random_bool(0.7)).collect()),
            };
            batch.insert(layer.path, draw);
        }
        batch
    };
    (0..STEPS as u64).map(batch).collect()
}

fn of_eight(mut specimen: Specimen) -> Specimen {
    specimen.dims.insert(BATCH.to_owned(), 8);
    specimen
}

#[track_caller]
fn assert_same(what: &str, found: &(f64, Tensors), expected: &(f64, Tensors)) {
    assert_close(&format!("{what} loss"), &[found.0], &[expected.0], 1e-3, 0.02);
    assert!(found.1.keys().eq(expected.1.keys()), "{what}");
    for (name, tensor) in &found.1 {
        let what = format!("{what} {name}");
        assert_close(&what, &tensor.to_f64(), &expected.1[name].to_f64(), 1e-3, 0.02);
    }
}

/// Any nodes outside regions, and not only those with names.
fn any_cuts(model: &Model, count: usize, rng: &mut ChaCha8Rng) -> Vec<NodeId> {
    let mut cuts =
        Vec::from_iter((0..count).map(|_| model.body[rng.random_range(0..model.body.len())]));
    cuts.sort();
    cuts
}

#[test]
fn any_team_trains_as_one_engine_does_in_as_many_parts() {
    let mut rng = ChaCha8Rng::seed_from_u64(SEED);
    for specimen in specimens::all().unwrap().into_iter().map(of_eight) {
        let (batches, plain) = (batches(&specimen), options(Isa::best(), 1, Passes::NONE));
        let is_stale = rng.random_bool(0.3);
        let alone = Options { team: Team { micro: 4, is_stale, ..Team::ALONE }, ..plain.clone() };
        let expected = train(&specimen, &batches, &alone);
        for (replicas, stages, micro) in [(4, 1, 1), (1, 3, 4), (2, 2, 2)] {
            let (cuts, bucket_len) =
                (any_cuts(&specimen.model, stages - 1, &mut rng), rng.random_range(1..300));
            let team = Team { replicas, cuts, stage: 0, micro, bucket_len, is_stale };
            let what = format!("{} {team:?}", specimen.model.name);
            let passes = if rng.random_bool(0.8) { Passes::ALL } else { Passes::NONE };
            let options = Options { team, ..options(Isa::best(), rng.random_range(1..=2), passes) };
            assert_same(&what, &train(&specimen, &batches, &options), &expected);
        }
    }
}

#[test]
fn shares_give_the_gradient_of_the_whole_batch() {
    let workload = |name: &str| {
        let recipe = fathomer_zoo::select(&[name]).unwrap()[0].recipe(&Default::default()).unwrap();
        recipe.model(recipe.source().usual_facts()).unwrap()
    };
    for (name, sums) in
        [("memnet", true), ("airbench", true), ("seq2seq-small", false), ("autoenc", false)]
    {
        let model = workload(name);
        assert_eq!(model.sums_over_batch(model.entry(TRAIN).unwrap()), sums, "{name}");
    }
    for name in ["linear", "conv", "tied-embedding", "gru-both-ways"] {
        let specimen = of_eight(specimen(name));
        let (batches, team) = (batches(&specimen), Team { replicas: 2, micro: 2, ..Team::ALONE });
        let shared = train(&specimen, &batches, &Options { team, ..usual() });
        assert_same(name, &shared, &train(&specimen, &batches, &usual()));
    }
}

#[test]
fn a_stale_update_is_that_of_the_step_before() {
    let mut specimen = of_eight(specimen("linear"));
    let plain = fathomer_model::Method::Sgd { momentum: 0.0, nesterov: false };
    let optimiser = specimen.model.optimiser.as_mut().unwrap();
    (optimiser.method, optimiser.groups[0].weight_decay) = (plain, 0.0);
    let team = Team { replicas: 2, is_stale: true, ..Team::ALONE };
    let (batches, stale) = (batches(&specimen), Options { team, ..usual() });
    assert_eq!(train(&specimen, &batches[..1], &stale).1, specimen.model.initial_weights(SEED));
    let (late, fresh) =
        (train(&specimen, &batches[..2], &stale), train(&specimen, &batches[..1], &usual()));
    assert_same("stale", &(0.0, late.1), &(0.0, fresh.1));
}

#[test]
fn a_sum_overlaps_the_rest_of_the_backward_pass() {
    let Specimen { model, dims } = specimen("linear");
    let options = Options { team: Team { replicas: 2, bucket_len: 1, ..Team::ALONE }, ..usual() };
    let all = crate::operations(&model, &request(TRAIN, &dims, Purpose::Step), &options).unwrap();
    let first = |name: &str| all.iter().position(|operation| operation.name == name).unwrap();
    let between = &all[first("all_reduce_start")..first("all_reduce_wait")];
    assert!(between.iter().any(|it| it.name == "matmul" && it.layer.as_deref() == Some("fc1")));
}
