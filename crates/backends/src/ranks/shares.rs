//! Files of tensors, divided among replicas along the batch and joined again.

use std::collections::{BTreeMap, HashMap};
use std::error::Error;
use std::path::{Path, PathBuf};

use fathomer_model::{BATCH, Entry, Model, Role};
use fathomer_tensor::{Tensor, Tensors, load, save};

use super::Layout;

pub type Outcome<T> = Result<T, Box<dyn Error>>;

/// Of the largest element. Replicas compute the same from the same sums, but on other processors too.
const AGREEMENT: f32 = 1e-4;

pub fn answer_of(folder: &Path, rank: usize) -> PathBuf {
    folder.join(format!("answer-{rank}.safetensors"))
}

pub struct Shares {
    model: Model,
    /// The job's.
    entry: String,
    layout: Layout,
    folder: PathBuf,
    /// By entry point, and by a tensor's name in any file: the axis of its batch.
    axes: HashMap<String, HashMap<String, usize>>,
    /// The entry point whose file was divided last, unless each replica got it whole.
    divided: Option<String>,
}

fn batch_axes(model: &Model, entry: &Entry) -> HashMap<String, usize> {
    let inputs =
        model.inputs(entry).into_iter().map(|(name, ty)| (name.to_owned(), ty.batch_axis()));
    let outputs = entry.outputs.iter().map(|(name, value)| (format!("output/{name}"), *value));
    let layers =
        model.named_layers(entry).into_iter().map(|(path, value)| (format!("layer/{path}"), value));
    let results =
        outputs.chain(layers).map(|(name, value)| (name, model.type_of(value).batch_axis()));
    let draws = model.random_layers(entry).into_iter().flat_map(|layer| {
        [format!("draw/{}", layer.path), layer.path].map(|name| (name, layer.draw.batch_axis()))
    });
    inputs.chain(results).chain(draws).filter_map(|(name, axis)| Some((name, axis?))).collect()
}

impl Shares {
    pub fn new(model: Model, entry: &str, layout: &Layout, folder: &Path) -> Self {
        let axes =
            model.entries.iter().map(|it| (it.name.clone(), batch_axes(&model, it))).collect();
        let (entry, layout, folder) = (entry.to_owned(), layout.clone(), folder.to_owned());
        Self { divided: Some(entry.clone()), model, entry, layout, folder, axes }
    }

    pub fn trains(&self, entry: &str) -> bool {
        self.model.entry(entry).is_ok_and(Entry::trains)
    }

    pub fn has_buffers(&self) -> bool {
        self.layout.replicas > 1 && self.model.state.iter().any(|state| state.role == Role::Buffer)
    }

    /// Leaves nothing else in a file of state.
    pub fn keep_buffers(&self, file: &Path) -> Outcome<()> {
        let (mut all, states) = (load(file)?, self.model.state.iter());
        let buffers = states.filter(|state| state.role == Role::Buffer);
        Ok(save(file, &buffers.filter_map(|state| all.remove_entry(&state.name)).collect())?)
    }

    /// Gives a file for each replica. They all get the whole of a call's inputs that cannot be divided.
    pub fn divide(
        &mut self,
        file: &Path,
        called: Option<&str>,
        name: &str,
    ) -> Outcome<Vec<PathBuf>> {
        let (entry, replicas) =
            (self.model.entry(called.unwrap_or(&self.entry))?, self.layout.replicas);
        self.divided = None;
        if replicas == 1 {
            return Ok(vec![file.to_owned()]);
        }
        let whole = load(file)?;
        if called.is_some() && !entry.trains() {
            let batch = self.model.dims_of(entry, &whole)?.get(BATCH).copied();
            if !entry.assignments.is_empty() || batch.is_none_or(|batch| batch % replicas > 0) {
                return Ok(vec![file.to_owned(); replicas]);
            }
        }
        self.divided = Some(entry.name.clone());
        let write = |replica: usize| {
            let share = |(name, tensor): (&String, &Tensor)| {
                let rows = |&axis: &usize| {
                    let each = tensor.shape()[axis] / replicas;
                    tensor.take(axis, &Vec::from_iter(replica * each..(replica + 1) * each))
                };
                (
                    name.clone(),
                    self.axes[&entry.name].get(name).map_or_else(|| tensor.clone(), rows),
                )
            };
            let path = self.folder.join(format!("{name}-of-{replica}.safetensors"));
            save(&path, &whole.iter().map(share).collect())?;
            Ok(path)
        };
        (0..replicas).map(write).collect()
    }

    /// Writes the ranks' answers as one, and removes them.
    pub fn join(&mut self, out: &Path) -> Outcome<()> {
        let mut by_name: BTreeMap<String, Vec<Tensor>> = BTreeMap::new();
        for rank in 0..self.layout.ranks() {
            let file = answer_of(&self.folder, rank);
            load(&file)?
                .into_iter()
                .for_each(|(name, it)| by_name.entry(name).or_default().push(it));
            std::fs::remove_file(file)?;
        }
        let join = |(name, mut parts): (String, Vec<Tensor>)| {
            // What every stage has, it has for itself.
            parts.truncate(self.layout.replicas);
            let whole =
                self.joined(&name, parts).ok_or_else(|| format!("the ranks' `{name}` differ"))?;
            Ok((name, whole))
        };
        Ok(save(out, &by_name.into_iter().map(join).collect::<Outcome<Tensors>>()?)?)
    }

    fn joined(&self, name: &str, mut parts: Vec<Tensor>) -> Option<Tensor> {
        if let Some(&axis) = self.divided.as_ref().and_then(|entry| self.axes[entry].get(name)) {
            return Tensor::concat(&parts, axis);
        } else if name == "loss" {
            let sum: f64 = parts.iter().flat_map(Tensor::to_f64).sum();
            return Some(Tensor::scalar((sum / parts.len() as f64) as f32));
        }
        let is_parameter = |state: &fathomer_model::State| {
            state.name == name && matches!(state.role, Role::Parameter { .. })
        };
        let is_common = name.starts_with("gradient/")
            || name.starts_with("weight/")
            || self.model.state.iter().any(is_parameter);
        (!is_common || parts[1..].iter().all(|part| agree(&parts[0], part)))
            .then(|| parts.swap_remove(0))
    }
}

/// What is not finite is for others to report.
fn agree(first: &Tensor, other: &Tensor) -> bool {
    let [a, b] = [first, other].map(|tensor| tensor.as_f32().unwrap_or_default());
    let most = AGREEMENT * a.iter().fold(0.0, |most, x| x.abs().max(most));
    first.shape() == other.shape() && !a.iter().zip(b).any(|(a, b)| (a - b).abs() > most)
}
