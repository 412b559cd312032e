"""Becomes R, which runs `r_worker` in the Python that it embeds, as Keras for R does everything."""

import os
import sys
from pathlib import Path

WORKER = """
# First, as in an export: it chooses which Keras TensorFlow loads.
library(keras)
open_export <- function(source, weights, trains) {
  own <- new.env()
  sys.source(source, own, chdir = TRUE)
  model <- own$training$load_weights(own$build_model(), weights)
  list(
    model = model,
    to_file = own$training$to_file,
    from_file = own$training$from_file,
    trainer = if (trains) own$training$trainer(model, own$compute_loss, own$make_optimizer())
  )
}
versions <- list(r = format(getRversion()), `r-keras` = format(packageVersion("keras")))
reticulate::import_from_path("fathomer_worker.r_worker", getwd())$serve(open_export, versions)
"""

if __name__ == "__main__":
    script = Path(__file__).with_name(f"worker-{os.getpid()}.R")
    script.write_text(WORKER)
    rscript, python = Path(sys.executable).with_name("Rscript"), sys.executable
    os.execve(
        rscript,
        [str(rscript), "--vanilla", str(script)],
        os.environ | {"RETICULATE_PYTHON": python},
    )
