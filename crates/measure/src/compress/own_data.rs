//! Turns the images or the sentences of `--data` into an ONNX file's inputs.

use std::path::{Path, PathBuf};

use fathomer_backends::Scratch;
use fathomer_data::{Dataset, Images, Source, Split};
use fathomer_fetch::HubFile;
use fathomer_onnx::{LABELS, OnnxFile};
use fathomer_tensor::{DType, Tensor, Tensors};

use crate::own::{OwnModel, open_onnx};
use crate::weights::TOKENIZER;
use crate::{Event, Options, PlanError, Progress, download};

const USUAL_SAMPLES: usize = 1000;
/// All are held in memory, more than once.
const MAX_BYTES: usize = 2 << 30;

pub(super) struct Gathered {
    /// What `Options::inputs` lie in.
    _folder: Scratch,
    pub name: String,
    /// Of a folder of images.
    pub classes: Option<usize>,
}

/// Does nothing for a workload, or if there are inputs.
pub(super) fn gather(
    options: &mut Options,
    limit: Option<usize>,
    progress: &mut dyn Progress,
) -> Result<Option<Gathered>, PlanError> {
    let name = &options.what[0];
    let is_file = OwnModel::is_meant(name) && !name.contains(".py:");
    let Some(data) = options.data.as_ref().filter(|_| is_file && options.inputs.is_empty()) else {
        return Ok(None);
    };
    let (file, count) = (open_onnx(name, progress)?.0, limit.unwrap_or(USUAL_SAMPLES));
    let dims = options.choices.first().map(|choices| choices.dims.clone()).unwrap_or_default();
    let shapes = file.bind(None, &dims, &Tensors::new())?.shapes;
    let declared = Vec::from_iter(
        file.inputs().iter().map(|input| (&*input.name, input.dtype, &shapes[&input.name][..])),
    );
    let (tensors, classes) = match declared[..] {
        [(input, DType::F32, &[_, 3, side, across])] if side == across => {
            images(data, input, side, count, progress)?
        }
        [(_, DType::I64, &[_, length]), ..] if shapes.contains_key("input_ids") => {
            let mut tensors =
                fathomer_data::sentences(data, &tokenizer(name, &file, progress)?, length, count)?;
            tensors.retain(|name, _| shapes.contains_key(name));
            (tensors, None)
        }
        _ => {
            let cause = format!(
                "{name} takes neither square colour images nor `input_ids`; give its samples with --inputs"
            );
            return Err(PlanError::option("--data", cause));
        }
    };
    let unwritable = |cause| {
        PlanError::Unusable(format!(
            "cannot write temporary files: {cause}; free some space or set TMPDIR"
        ))
    };
    let folder = Scratch::new().map_err(unwritable)?;
    let name = data.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let path = folder.path().join(format!("{name}.safetensors"));
    fathomer_tensor::save(&path, &tensors)?;
    options.inputs = vec![path];
    Ok(Some(Gathered { _folder: folder, name, classes }))
}

fn images(
    data: &Path,
    input: &str,
    side: usize,
    count: usize,
    progress: &mut dyn Progress,
) -> Result<(Tensors, Option<usize>), PlanError> {
    let source = Images { side, resize: side * 8 / 7, ..fathomer_zoo::IMAGENET };
    let dataset = Dataset::open(&Source::Images(source), data, Split::Scored)?;
    let dataset = dataset.limited(count.min(MAX_BYTES / (3 * side * side * size_of::<f32>())));
    let mut batch = dataset.test_batch(dataset.samples(), 0)?.tensors;
    progress.event(Event::Note(&format!(
        "Taking {} images, prepared as for ImageNet: the shorter side to {}, the central {side}, and its mean and deviation. --inputs gives others.",
        dataset.samples(),
        source.resize
    )));
    let is_labelled = |labels: &Tensor| labels.shape().len() == 1 && dataset.facts().classes > 1;
    let labels = batch.remove(LABELS).filter(is_labelled).map(|labels| (LABELS.to_owned(), labels));
    let images = batch.remove("images").map(|images| (input.to_owned(), images));
    Ok((images.into_iter().chain(labels).collect(), Some(dataset.facts().classes)))
}

/// Beside the file, or in the folder above it, as repositories have it.
fn tokenizer(
    name: &str,
    file: &OnnxFile,
    progress: &mut dyn Progress,
) -> Result<PathBuf, PlanError> {
    if name.starts_with(HubFile::PREFIX) {
        let repository = name.parse::<HubFile>()?.repository().to_owned();
        return Ok(download::from_hub(
            &download::in_repository(&repository).sibling(TOKENIZER),
            progress,
        )?);
    }
    let near = file
        .path()
        .ancestors()
        .skip(1)
        .take(2)
        .map(|folder| folder.join(TOKENIZER))
        .find(|path| path.is_file());
    near.ok_or_else(|| PlanError::option("--data", format!("there is no {TOKENIZER} beside {name}; put the model's there, or give token ids with --inputs")))
}
