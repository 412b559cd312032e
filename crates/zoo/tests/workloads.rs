use fathomer_data::Dataset;
use fathomer_model::{INFER, Model, TRAIN};
use fathomer_zoo::{Choices, Recipe, WORKLOADS, select, specimens};

fn usual(name: &str) -> (Recipe, Model) {
    let recipe = select(&[name]).unwrap()[0].recipe(&Choices::default()).unwrap();
    let model = recipe.model(recipe.source().usual_facts()).unwrap();
    (recipe, model)
}

#[test]
fn parameter_counts_are_the_published_ones() {
    assert_eq!(usual("cifar-cnn").1.parameter_count(), 3_441_592);
    assert_eq!(usual("imdb-gru").1.parameter_count(), 3_818_302);
    let dense = |from: usize, to: usize| from * to + to;
    let encoder = dense(784, 500) + dense(500, 500) + 2 * dense(500, 20);
    let decoder = dense(20, 500) + dense(500, 500) + dense(500, 784);
    assert_eq!(usual("autoenc").1.parameter_count(), encoder + decoder);
    assert_eq!(usual("memnet").1.parameter_count(), 4 * (20 + 50) * 20);
}

#[test]
fn the_cnn_takes_an_eighth_of_a_gigaflop_an_image() {
    let (recipe, model) = usual("cifar-cnn");
    let cost = model.cost(model.entry(INFER).unwrap(), &recipe.dims(1)).unwrap();
    assert!((cost.flops / 0.125e9 - 1.0).abs() < 0.02, "{cost:?}");
}

#[test]
fn every_model_takes_what_its_data_gives() {
    for workload in WORKLOADS {
        let (recipe, model) = usual(workload.name);
        let dataset = Dataset::generated(&recipe.source(), 1);
        let batch = dataset.shuffled(4, 1).next().unwrap();
        for (name, ty) in model.inputs(model.entry(TRAIN).unwrap()) {
            assert_eq!(batch[name].shape(), ty.bind(&recipe.dims(4)).unwrap(), "{name}");
            assert_eq!(batch[name].dtype(), ty.dtype, "{name}");
        }
    }
}

#[test]
fn suites_expand_once_and_typos_get_a_suggestion() {
    let names: Vec<_> = select(&["memnet", "quick"]).unwrap().iter().map(|w| w.name).collect();
    assert_eq!(names, ["memnet", "autoenc"]);
    assert!(select(&["cifar_cnn"]).unwrap_err().to_string().contains("did you mean `cifar-cnn`?"));
}

#[test]
fn choices_are_checked() {
    let memnet = select(&["memnet"]).unwrap();
    let set = |key: &str, value: &str| Choices {
        settings: [(key.to_owned(), value.to_owned())].into(),
        ..Choices::default()
    };
    assert_eq!(memnet[0].recipe(&set("task", "7")).unwrap().settings()["task"], 7);
    assert!(memnet[0].recipe(&set("task", "21")).unwrap_err().to_string().contains("1 to 20"));
    assert!(set("tsak", "1").validate(&memnet).unwrap_err().to_string().contains("`task`"));
}

#[test]
fn every_specimen_trains_something() {
    for specimen in specimens::all().unwrap() {
        let model = &specimen.model;
        assert!(!model.trained(model.entry(TRAIN).unwrap()).is_empty(), "{}", model.name);
    }
}
