//! The real workloads learn, and their steps allocate nothing. One test, as the count is global.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering};

use fathomer_data::{Dataset, Shapes};
use fathomer_engine::{Engine, Options, Purpose, Request};
use fathomer_model::TRAIN;
use fathomer_zoo::{Choices, select};

struct Counting(AtomicUsize);

// SAFETY: it passes every call on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        self.0.fetch_add(1, Ordering::Relaxed);
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises are the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting(AtomicUsize::new(0));

#[test]
fn workloads_learn_a_batch_without_allocating() {
    for workload in select(&["quick", "cifar-cnn", "imdb-gru"]).unwrap() {
        let recipe = workload.recipe(&Choices::default()).unwrap();
        let dataset = Dataset::generated(&recipe.source(), 0);
        let batch = dataset.batch(4, Shapes::Fixed, 0, 0).unwrap();
        let model = recipe.model(dataset.facts()).unwrap();
        let flops = model.cost(model.entry(TRAIN).unwrap(), &recipe.dims(4)).unwrap().flops;
        let steps = if flops < 1e6 { 1000 } else { 40 };
        let weights = model.initial_weights(0);
        let options = Options::untuned(2, 0);
        let mut engine = Engine::new(model, options).unwrap();
        engine.load(&weights).unwrap();
        let (entry, dims) = (TRAIN.to_owned(), recipe.dims(4));
        let step = engine
            .compile(&Request { entry, dims, purpose: Purpose::Step, supplied_draws: false })
            .unwrap();

        engine.run(step, &[&batch]).unwrap();
        let first = engine.outputs(step)["loss"].to_f64()[0];
        let allocations = ALLOCATOR.0.load(Ordering::Relaxed);
        (0..steps).for_each(|_| engine.run(step, &[&batch]).unwrap());
        assert_eq!(ALLOCATOR.0.load(Ordering::Relaxed), allocations, "{}", workload.name);
        let last = engine.outputs(step)["loss"].to_f64()[0];
        assert!(last < 0.7 * first, "{}: from {first} to {last}", workload.name);
    }
}
