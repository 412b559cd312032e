//! The tensors of `--inputs`, as samples that batches are cut from.

use std::collections::BTreeMap;
use std::path::PathBuf;

use fathomer_onnx::LABELS;
use fathomer_results::DataInfo;
use fathomer_tensor::{DType, Tensor, Tensors};

use crate::PlanError;
use crate::session::is_finite;

#[derive(Clone, Default)]
pub(crate) struct Inputs {
    pub tensors: Tensors,
    /// A class for each sample, which is no input of the model.
    pub labels: Option<Tensor>,
    /// The axis of each tensor that counts samples, where it has one.
    axes: BTreeMap<String, usize>,
    /// How many samples there are, if any tensor has them.
    pub rows: Option<usize>,
    /// The model's inputs that it lacks.
    missing: Vec<String>,
    files: Vec<PathBuf>,
}

impl Inputs {
    pub fn read(files: &[PathBuf]) -> Result<Self, PlanError> {
        let mut inputs = Self { files: files.to_vec(), ..Self::default() };
        for file in files {
            let held = fathomer_tensor::load_any(file)?;
            if let Some(name) = held.keys().find(|name| inputs.tensors.contains_key(*name)) {
                return Err(inputs.refusal(format!("`{name:.100}` is given twice; remove one")));
            }
            inputs.tensors.extend(held);
        }
        if inputs.tensors.is_empty() && !files.is_empty() {
            Err(inputs.refusal("there is no array; save the inputs again".into()))
        } else {
            Ok(inputs)
        }
    }

    fn names(&self) -> String {
        Vec::from_iter(
            self.files.iter().map(|file| file.file_name().unwrap_or_default().to_string_lossy()),
        )
        .join(", ")
    }

    fn refusal(&self, cause: String) -> PlanError {
        PlanError::option("--inputs", format!("in {}, {cause}", self.names()))
    }

    /// Under the names and in the types of a model's inputs. NumPy's `arr_0`, `arr_1`… go by their order,
    /// and a lone array is a lone input's.
    pub fn matched(&self, declared: &[(String, DType)]) -> Result<Self, PlanError> {
        let (mut given, mut tensors) = (self.tensors.clone(), Tensors::new());
        let labels =
            declared.iter().all(|(name, _)| name != LABELS).then(|| given.remove(LABELS)).flatten();
        let is_lone = given.len() == 1 && declared.len() == 1;
        for (name, tensor) in given {
            let place = name
                .strip_prefix("arr_")
                .and_then(|place| place.parse().ok())
                .or(is_lone.then_some(0));
            let Some((own, dtype)) =
                declared.iter().find(|(own, _)| *own == name).or_else(|| declared.get(place?))
            else {
                let known =
                    Vec::from_iter(declared.iter().map(|(name, _)| name.as_str())).join(", ");
                return Err(self.refusal(format!(
                    "`{name:.100}` is no input of the model; name the arrays {known:.300}"
                )));
            };
            tensors.insert(own.clone(), self.converted(own, &tensor, *dtype)?);
        }
        let missing = declared
            .iter()
            .map(|(name, _)| name.clone())
            .filter(|name| !tensors.contains_key(name))
            .collect();
        if let Some(shape) = labels
            .as_ref()
            .map(Tensor::shape)
            .filter(|shape| shape.iter().filter(|&&size| size > 1).count() > 1)
        {
            return Err(self.refusal(format!(
                "`{LABELS}` is {shape:?}; give each sample the number of its class, as argmax does"
            )));
        }
        let labels =
            labels.map(|labels| self.converted(LABELS, &labels, DType::I64)).transpose()?;
        Ok(Self { tensors, labels, missing, files: self.files.clone(), ..Self::default() })
    }

    fn converted(&self, name: &str, tensor: &Tensor, dtype: DType) -> Result<Tensor, PlanError> {
        let converted = tensor.cast(dtype);
        let has_nan =
            !is_finite(tensor) && tensor.as_f32().into_iter().flatten().any(|value| value.is_nan());
        match dtype {
            _ if has_nan => Err(self.refusal(format!("`{name:.100}` holds NaN; save numbers"))),
            DType::I64 | DType::Bool if converted.cast(tensor.dtype()) != *tensor => {
                Err(self.refusal(format!("`{name:.100}` does not fit {dtype}; save it as that")))
            }
            _ => Ok(converted),
        }
    }

    /// Holds them to the shapes of a module's example, whose first axes may count samples. Gives those axes.
    pub fn fit(
        &self,
        example: &Tensors,
        batch: usize,
    ) -> Result<BTreeMap<String, usize>, PlanError> {
        let mut axes = BTreeMap::new();
        for (name, tensor) in &self.tensors {
            let (given, due) = (tensor.shape(), example[name].shape());
            let first = usize::from(due.first() == Some(&batch));
            if given.len() != due.len() || given[first..] != due[first..] || tensor.is_empty() {
                return Err(self.refusal(format!("`{name}` is {given:?}, but the example's is {due:?}; only their rows may differ")));
            }
            axes.extend((first == 1).then(|| (name.clone(), 0)));
        }
        Ok(axes)
    }

    pub fn along(mut self, axes: &BTreeMap<String, usize>) -> Result<Self, PlanError> {
        self.axes = axes
            .iter()
            .filter(|(name, _)| self.tensors.contains_key(*name))
            .map(|(name, &axis)| (name.clone(), axis))
            .collect();
        let counts = Vec::from_iter(
            self.axes.iter().map(|(name, &axis)| (name.as_str(), self.tensors[name].shape()[axis])),
        );
        self.rows = counts.first().map(|&(_, rows)| rows);
        let labels = self.labels.iter().map(|labels| (LABELS, labels.len()));
        match counts.into_iter().chain(labels).find(|&(_, rows)| Some(rows) != self.rows) {
            Some((name, rows)) => Err(self.refusal(format!(
                "`{name:.100}` has {rows} samples, not {}; give each as many",
                self.rows.unwrap_or(0)
            ))),
            None => Ok(self),
        }
    }

    /// The samples of a batch, by its number. They start again after the last.
    pub fn places(&self, batch: usize, number: usize) -> Vec<usize> {
        (number * batch..(number + 1) * batch).map(|row| row % self.rows.unwrap_or(1)).collect()
    }

    pub fn batch(&self, batch: usize, number: usize) -> Tensors {
        self.take(&self.places(batch, number))
    }

    pub fn take(&self, rows: &[usize]) -> Tensors {
        let cut = |name: &String, tensor: &Tensor| {
            self.axes.get(name).map_or_else(|| tensor.clone(), |&axis| tensor.take(axis, rows))
        };
        self.tensors.iter().map(|(name, tensor)| (name.clone(), cut(name, tensor))).collect()
    }

    pub fn labels(&self, batch: usize, number: usize) -> Option<Vec<i64>> {
        self.labels_of(&self.places(batch, number))
    }

    pub fn labels_of(&self, rows: &[usize]) -> Option<Vec<i64>> {
        let all = self.labels.as_ref()?.as_i64()?;
        Some(rows.iter().map(|&row| all[row]).collect())
    }

    pub fn warning(&self) -> Option<String> {
        (!self.files.is_empty() && !self.missing.is_empty()).then(|| {
            format!("--inputs lacks {:.300}, for which values are made up", self.missing.join(", "))
        })
    }

    pub fn describe(&self) -> DataInfo {
        if self.files.is_empty() {
            return DataInfo {
                name: "generated".to_owned(),
                generated: true,
                ..DataInfo::default()
            };
        }
        let labels =
            Tensors::from_iter(self.labels.clone().map(|labels| (LABELS.to_owned(), labels)));
        let (samples, dataset_hash) =
            (self.rows.map(|rows| rows as u64), Some(crate::case::hash([&self.tensors, &labels])));
        DataInfo { name: self.names(), samples, dataset_hash, ..DataInfo::default() }
    }
}
