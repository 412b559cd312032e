//! A batch and a model's outputs, checked as they are read.

use fathomer_tensor::{Tensor, Tensors};

use crate::{DataError, Metric, PaddedBatch};

pub(super) struct Given<'a> {
    pub batch: &'a PaddedBatch,
    pub outputs: &'a Tensors,
    pub metric: Metric,
}

/// Numbers in rows of one width.
#[derive(Clone, Copy)]
pub(super) struct Output<'a> {
    name: &'static str,
    values: &'a [f32],
    pub width: usize,
}

impl<'a> Output<'a> {
    pub fn row(self, row: usize) -> Result<&'a [f32], DataError> {
        self.part(row * self.width, self.width)
    }

    pub fn part(self, start: usize, length: usize) -> Result<&'a [f32], DataError> {
        let values = &self.values[start..][..length];
        // Without an early exit, this loop is vectorised.
        match values.iter().fold(true, |finite, value| finite & value.is_finite()) {
            true => Ok(values),
            false => Err(DataError::NotFinite { name: self.name }),
        }
    }
}

impl<'a> Given<'a> {
    /// The real rows.
    pub fn rows(&self) -> usize {
        self.batch.rows.len()
    }

    pub fn ids(&self, name: &str) -> Result<&'a [i64], DataError> {
        self.input(name)?.as_i64().ok_or_else(|| self.unsuited())
    }

    /// An input, with a row for each sample.
    pub fn values(&self, name: &'static str) -> Result<Output<'a>, DataError> {
        let tensor = self.input(name)?;
        let values = tensor.as_f32().ok_or_else(|| self.unsuited())?;
        Ok(Output { name, values, width: tensor.shape()[1..].iter().product() })
    }

    /// An input's second size.
    pub fn length(&self, name: &str) -> Result<usize, DataError> {
        self.input(name)?.shape().get(1).copied().ok_or_else(|| self.unsuited())
    }

    /// An output in rows of its last size. `sizes` follow the batch's, with `None` for any.
    pub fn output(
        &self,
        name: &'static str,
        sizes: &[Option<usize>],
    ) -> Result<Output<'a>, DataError> {
        let tensor = self.shaped(name, sizes)?;
        let values = tensor.as_f32().ok_or_else(|| self.error(format!("`{name}` is not f32")))?;
        Ok(Output { name, values, width: tensor.shape()[sizes.len()] })
    }

    /// An output of ids, and the width of its rows.
    pub fn output_ids(&self, name: &str) -> Result<(&'a [i64], usize), DataError> {
        let tensor = self.shaped(name, &[None])?;
        let ids = tensor.as_i64().ok_or_else(|| self.error(format!("`{name}` is not i64")))?;
        Ok((ids, tensor.shape()[1]))
    }

    pub fn class(&self, id: i64, classes: usize) -> Result<usize, DataError> {
        let class = usize::try_from(id).ok().filter(|&class| class < classes);
        class.ok_or_else(|| self.error(format!("id {id} is not among the {classes} classes")))
    }

    pub fn error(&self, cause: impl Into<String>) -> DataError {
        DataError::Score { metric: self.metric, cause: cause.into() }
    }

    pub fn unsuited(&self) -> DataError {
        self.error("it does not suit this kind of data")
    }

    fn input(&self, name: &str) -> Result<&'a Tensor, DataError> {
        self.batch.tensors.get(name).ok_or_else(|| self.unsuited())
    }

    fn shaped(&self, name: &str, sizes: &[Option<usize>]) -> Result<&'a Tensor, DataError> {
        let missing = || self.error(format!("the model gives no `{name}`"));
        let tensor = self.outputs.get(name).ok_or_else(missing)?;
        let shape = tensor.shape();
        let fits = |(size, found): (&Option<usize>, &usize)| size.is_none_or(|size| size == *found);
        if shape.len() == sizes.len() + 1
            && shape[0] >= self.rows()
            && sizes.iter().zip(&shape[1..]).all(fits)
        {
            return Ok(tensor);
        }
        let sizes = sizes.iter().map(|size| size.map_or("any".into(), |size| size.to_string()));
        let wanted = sizes.collect::<Vec<_>>().join(", ");
        Err(self.error(format!("`{name}` has the shape {shape:?}, not [batch, {wanted}]")))
    }
}
