use fathomer_model::*;

fn error(build: impl FnOnce(&Builder, Var<'_>)) -> String {
    let b = Builder::new("net");
    build(&b, b.input("x", DType::F32, shape![BATCH, LENGTH, 6]));
    b.finish().unwrap_err().to_string()
}

#[test]
fn the_first_mistake_is_reported_with_its_place() {
    let message = error(|b, x| {
        let pooled = b.block("stages.0", "Stage", || x.dropout("drop", 1.5));
        pooled.max_pool(2).flatten().gru("gru", 3).1.squeeze(7).linear("fc", 2);
    });
    assert_eq!(message, "in `stages.0.drop`: the rate must lie between 0 and 1, not 1.5");
}

#[test]
fn symbolic_sizes_are_checked() {
    assert!(error(|_, x| _ = x.reshape(shape![BATCH, 6])).contains("cannot be f32[batch, 6]"));
    assert!(error(|_, x| _ = x + x.permute(&[1, 0, 2])).contains("does not broadcast"));
    assert!(error(|_, x| _ = x.flatten().linear("fc", 2)).contains("no fixed size"));
}

#[test]
fn names_are_unique() {
    assert!(error(|_, x| _ = x.linear("fc", 6).linear("fc", 6)).contains("used twice"));
}

#[test]
fn regions_keep_their_values_and_refuse_draws() {
    let leaked = error(|_, x| {
        let mut inner = x;
        x.stochastic_depth("skip", 0.5, || {
            inner = x.relu();
            inner
        });
        inner.tanh();
    });
    assert!(leaked.contains("used outside"), "{leaked}");
    let random = error(|_, x| _ = x.stochastic_depth("skip", 0.5, || x.dropout("drop", 0.5)));
    assert!(random.contains("cannot hold random layers"), "{random}");
}

fn mixed() -> Model {
    let b = Builder::new("mixed");
    let x = b.input("x", DType::F32, shape![BATCH, 400]);
    let labels = b.input("labels", DType::I64, shape![BATCH]);
    b.initialise(Weights::Glorot);
    let x = b.frozen(|| x.linear("fixed", 200)) + x.linear("cut", 200).detach();
    let logits = x.dropout("drop", 0.25).linear("head", 3);
    b.entry(INFER, &[("logits", logits)]);
    b.train(&[], logits.cross_entropy(labels, Reduction::Mean), Optimiser::adam(1e-3));
    b.finish().unwrap()
}

#[test]
fn entry_points_take_only_what_they_need() {
    let model = mixed();
    let (train, infer) = (model.entry(TRAIN).unwrap(), model.entry(INFER).unwrap());
    assert_eq!((model.inputs(train).len(), model.inputs(infer).len()), (2, 1));
    assert_eq!((model.random_layers(train).len(), model.random_layers(infer).len()), (1, 0));
    let trained: Vec<_> = model.trained(train).iter().map(|id| &model.state[id.0].name).collect();
    assert_eq!(trained, ["head.weight", "head.bias"]);
    assert_eq!(model.state.iter().filter(|state| !state.is_weight()).count(), 5);
}

#[test]
fn weights_follow_the_seed_and_the_distribution() {
    let model = mixed();
    let weights = model.initial_weights(1);
    assert_eq!(weights, model.initial_weights(1));
    assert_ne!(weights, model.initial_weights(2));
    assert_ne!(weights["fixed.weight"], weights["cut.weight"]);
    let values = weights["fixed.weight"].to_f64();
    let variance = values.iter().map(|v| v * v).sum::<f64>() / values.len() as f64;
    assert!((variance / (2.0 / 600.0) - 1.0).abs() < 0.02, "Glorot's variance is 2 / fans");
}

#[test]
fn a_model_survives_json() {
    let model = mixed();
    let text = serde_json::to_string(&model).unwrap();
    assert_eq!(serde_json::from_str::<Model>(&text).unwrap(), model);
}
