//! `fathomer kernels`: DeepBench's problems, checked and timed as `run` does, under the machine's ceilings.

use fathomer_backends::Backends;
use fathomer_results::{Experiment, Mode};
use fathomer_zoo::kernels::{KERNELS, problems};

use crate::data::Wanted;
use crate::run::{Plan, Settings};
use crate::sweep::{Item, check_time, recipes};
use crate::{Options, PlanError, Progress, Sweep};

/// `options.what` names kinds of kernel. With `--set`, their sizes are the user's, and no list's.
pub fn plan(
    options: Options,
    (lists, settings): (&[String], Settings),
    backends: &Backends,
    progress: &mut dyn Progress,
) -> Result<Plan, PlanError> {
    check_time("--budget", settings.budget)?;
    let is_wanted =
        |name: &str| options.what.is_empty() || options.what.iter().any(|kind| kind == name);
    let is_sized = options.choices.iter().any(|choices| !choices.settings.is_empty());
    let modes =
        |usual| if settings.modes.is_empty() { vec![usual] } else { settings.modes.clone() };
    let mut items: Vec<Item> = Vec::new();
    if is_sized {
        let kinds: Vec<_> = KERNELS.iter().filter(|kind| is_wanted(kind.name)).collect();
        let item = |recipe| Item { recipe, batch: 1, modes: modes(Mode::Infer) };
        items.extend(recipes(&kinds, &options.choices)?.into_iter().map(item));
    }
    for problem in
        problems(lists).into_iter().filter(|it| !is_sized && is_wanted(it.recipe.workload.name))
    {
        let item = Item {
            recipe: problem.recipe,
            batch: problem.batch,
            modes: modes(if problem.trains { Mode::Train } else { Mode::Infer }),
        };
        items.extend((!items.contains(&item)).then_some(item));
    }
    // One listed problem that is too large should not stop the rest.
    let options = Options { what: if is_sized { options.what } else { Vec::new() }, ..options };
    Plan::of(
        Sweep::of_items(options, items, Wanted::by(Experiment::Kernels), backends, progress)?,
        settings.budget,
    )
}
