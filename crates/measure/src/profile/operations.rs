//! The built-in engine's list of operations, and its time on a stated machine.

use std::path::Path;

use fathomer_engine::{Operand, Operation, Options, Purpose, Request};
use fathomer_results::{Ceilings, Projection, Task};

use crate::PlanError;
use crate::benchmark::Benchmark;
use crate::case::{dims, entry_name};

/// It is planned for one thread, so that it has no partial sums.
pub(super) fn of(benchmark: Benchmark<'_>, task: &Task) -> Result<Vec<Operation>, PlanError> {
    let (entry, dims) = (entry_name(task.mode).to_owned(), dims(task));
    let request = Request { entry, dims, purpose: Purpose::Step, supplied_draws: false };
    let options = Options::untuned(1, task.seed);
    Ok(fathomer_engine::operations(&benchmark.model(task)?, &request, &options)?)
}

/// Each call takes a launch, and the longer of its arithmetic and its traffic.
pub(super) fn project(
    operations: &[Operation],
    (ceilings, launch_s): (Ceilings, f64),
) -> Projection {
    let mut projection = Projection { ceilings, launch_s, ..Projection::default() };
    for operation in operations {
        let (computing, moving) =
            (operation.flops / ceilings.flops_per_s, operation.bytes / ceilings.bytes_per_s);
        let limited =
            if computing > moving { &mut projection.compute_ms } else { &mut projection.memory_ms };
        *limited += 1e3 * operation.calls as f64 * computing.max(moving);
        projection.launch_ms += 1e3 * operation.calls as f64 * launch_s;
    }
    projection
}

/// As JSON or CSV, by the file's ending.
pub(super) fn write(operations: &[Operation], path: &Path) -> Result<(), PlanError> {
    let ending = path.extension().unwrap_or_default().to_ascii_lowercase();
    let text = match ending.to_str() {
        Some("json") => serde_json::to_vec_pretty(operations).map_err(std::io::Error::from),
        Some("csv") => table(operations),
        _ => {
            return Err(PlanError::option(
                "--ops",
                format!("{} must end in .json or .csv", path.display()),
            ));
        }
    };
    crate::sweep::prove_writable("--ops", path)?;
    text.and_then(|text| std::fs::write(path, text)).map_err(|cause| {
        PlanError::option(
            "--ops",
            format!("cannot write {}: {cause}; name another file", path.display()),
        )
    })
}

fn table(operations: &[Operation]) -> std::io::Result<Vec<u8>> {
    let mut table = csv::Writer::from_writer(Vec::new());
    table.write_record("index name class layer phase functions inputs outputs calls may_be_skipped flops bytes depends_on reuse_calls reuse_bytes".split(' '))?;
    fn joined<T>(
        all: impl IntoIterator<Item = T>,
        between: &str,
        text: impl Fn(T) -> String,
    ) -> String {
        Vec::from_iter(all.into_iter().map(text)).join(between)
    }
    let operand =
        |it: &Operand| format!("{}[{}]", it.dtype, joined(&it.shape, "x", usize::to_string));
    let word = |value: serde_json::Value| value.as_str().unwrap_or_default().to_owned();
    for it in operations {
        // A spreadsheet would run a layer's name that begins like a formula.
        let layer = it.layer.clone().unwrap_or_default();
        let layer = if layer.starts_with(['=', '+', '-', '@', '\t', '\r']) {
            format!("'{layer}")
        } else {
            layer
        };
        let reuse =
            it.reuse_distance.map(|reuse| [reuse.calls.to_string(), reuse.bytes.to_string()]);
        let cells = [
            it.index.to_string(),
            it.name.clone(),
            word(serde_json::to_value(it.class)?),
            layer,
            word(serde_json::to_value(it.phase)?),
            it.functions.join(" "),
            joined(&it.inputs, " ", operand),
            joined(&it.outputs, " ", operand),
            it.calls.to_string(),
            it.may_be_skipped.to_string(),
            it.flops.to_string(),
            it.bytes.to_string(),
            joined(&it.depends_on, " ", usize::to_string),
        ];
        table.write_record(cells.into_iter().chain(reuse.unwrap_or_default()))?;
    }
    table.into_inner().map_err(|error| error.into_error())
}
