//! Takes a request through the passes to a plan, within the memory budget if there is one.

use fathomer_model::Model;

use crate::graph::Program;
use crate::lower::lower;
use crate::passes::segment::Streamed;
use crate::passes::stage::stage;
use crate::passes::{bags, cheapen, fold, fuse, prune, recompute, reorder, segment, simplify};
use crate::plan::{Plan, StateLayout, Tactics, Target, plan};
use crate::{Budget, EngineError, Options, Passes, Purpose, Request};

/// A segment's share of the budget. An update holds two each of a weight, its gradient and its slots.
const SEGMENTS_IN_BUDGET: usize = 24;
const MOST_SEGMENT_LEN: usize = 1 << 20;
/// Of one matrix, so that a budget that is far too small is refused quickly.
const MOST_SEGMENTS: usize = 256;
/// Halvings of the search for the most activations that can be kept.
const SEARCH_STEPS: usize = 6;

pub struct Compiler<'a> {
    pub model: &'a Model,
    pub options: &'a Options,
    pub layout: &'a StateLayout,
    pub tactics: &'a Tactics,
}

/// What is given up for memory.
#[derive(Clone, Copy)]
pub struct Economy {
    /// Whether nothing is held from call to call but the state.
    pub is_lean: bool,
    /// The elements of activations to keep for the backward pass, if not all.
    pub kept: Option<usize>,
}

impl Compiler<'_> {
    fn passes(&self, economy: Economy) -> Passes {
        let all = self.options.passes;
        if economy.is_lean { Passes { fold: false, prepack: false, ..all } } else { all }
    }

    /// `seen` gets the name of each pass that runs, and its result.
    pub fn optimise(
        &self,
        lowered: &Program,
        economy: Economy,
        mut seen: impl FnMut(&str, &Program),
    ) -> Program {
        let (passes, mut program) = (self.passes(economy), lowered.clone());
        prune::prune(&mut program.graph);
        seen("lower", &program);
        let mut apply = |name: &str, pass: &dyn Fn(Program) -> Program| {
            program = pass(std::mem::take(&mut program));
            prune::prune(&mut program.graph);
            seen(name, &program);
        };
        if self.options.team.is_pipeline() {
            apply("stage", &|it| stage(&it, self.model, &self.options.team));
        }
        if cheapen::applies(&lowered.graph, self.model) {
            apply("cheapen", &|it| {
                let state = (self.model, &it.assigned(self.model.state.len())[..]);
                Program { graph: cheapen::cheapen(&it.graph, state, passes), ..it }
            });
        }
        if passes.simplify {
            apply("simplify", &|it| Program { graph: simplify::simplify(it.graph), ..it });
        }
        if passes.fold {
            apply("fold", &|it| Program {
                graph: fold::fold(&it.graph, &it.assigned(self.model.state.len())),
                ..it
            });
        }
        if passes.fuse {
            apply("bags", &|it| Program { graph: bags::bags(it.graph), ..it });
        }
        if let Some(room) = economy.kept {
            apply("recompute", &|it| Program {
                graph: recompute::recompute(&it.graph, room),
                ..it
            });
        }
        if let Some(room) = self.options.room().filter(|_| self.layout.lens[1] > 0) {
            let states = &Vec::from_iter(self.layout.states.iter().map(|state| state.is_filed));
            let largest =
                self.layout.states.iter().map(|state| state.range.len()).max().unwrap_or(0);
            let segment_len =
                MOST_SEGMENT_LEN.min(room / SEGMENTS_IN_BUDGET).max(largest / MOST_SEGMENTS);
            apply("segment", &|it| segment::segment(&it, Streamed { states, segment_len }));
        }
        if passes.reorder {
            apply("reorder", &|it| Program { graph: reorder::reorder(it.graph), ..it });
        }
        if passes.fuse {
            apply("fuse", &|it| Program { graph: fuse::fuse(it.graph), ..it });
        }
        program
    }

    fn attempt(&self, lowered: &Program, economy: Economy) -> Plan {
        let target = Target { passes: self.passes(economy), ..self.options.target(self.model) };
        plan(&self.optimise(lowered, economy, |_, _| {}), self.layout, &target, self.tactics)
    }

    /// With the state that is in memory.
    pub fn len(&self, plan: &Plan) -> usize {
        self.layout.lens[0] + plan.len(self.options.threads)
    }

    pub fn plan(&self, request: &Request) -> Result<Plan, EngineError> {
        Ok(self.settle(request, &lower(self.model, request, &self.options.team)?)?.0)
    }

    /// Tuned tactics may need more scratch than the budget has.
    fn settle(&self, request: &Request, lowered: &Program) -> Result<(Plan, Economy), EngineError> {
        match self.fit(request, lowered) {
            Err(_) if !self.tactics.is_empty() => {
                let untuned = Compiler { tactics: &Tactics::new(), ..*self };
                let (mut plan, economy) = untuned.fit(request, lowered)?;
                plan.passes.tune = false;
                Ok((plan, economy))
            }
            outcome => outcome,
        }
    }

    /// The plan that gives up least. One for a check returns every gradient at once, so it is as
    /// frugal as it can be, but need not fit.
    fn fit(&self, request: &Request, lowered: &Program) -> Result<(Plan, Economy), EngineError> {
        let room = self.options.room().unwrap_or(usize::MAX);
        let attempt = |is_lean: bool, kept: Option<usize>| {
            let economy = Economy { is_lean, kept };
            (self.attempt(lowered, economy), economy)
        };
        let fits = |(plan, _): &(Plan, Economy)| self.len(plan) <= room;
        // A check of gradients changes no weight, yet must do as the step does.
        let is_check =
            request.purpose != Purpose::Step && self.model.entry(&request.entry)?.trains();
        let ways = if is_check || self.layout.lens[1] > 0 { &[true][..] } else { &[false, true] };
        if let Some(found) = ways.iter().map(|&is_lean| attempt(is_lean, None)).find(fits) {
            return Ok(found);
        }
        let (mut low, mut high) = (0, recompute::kept_len(&lowered.graph).min(room));
        let mut best = attempt(true, Some(low));
        for _ in 0..if high > 0 { SEARCH_STEPS } else { 0 } {
            let next = attempt(true, Some((low + high) / 2));
            *if fits(&next) { &mut low } else { &mut high } = (low + high) / 2;
            if fits(&next) || !fits(&best) && self.len(&next.0) < self.len(&best.0) {
                best = next;
            }
        }
        match request.purpose {
            Purpose::Step if !fits(&best) && !request.supplied_draws => {
                Err(EngineError::OverBudget(self.enough(lowered, self.len(&best.0))))
            }
            _ => Ok(best),
        }
    }

    /// The bytes of a budget that would do. A larger one keeps more state in memory, and needs more.
    fn enough(&self, lowered: &Program, needed: usize) -> usize {
        let bytes = ((needed + needed / 16) * size_of::<f32>()).next_multiple_of(1_000_000);
        let budget = self.options.budget.clone().map(|budget| Budget { bytes, ..budget });
        let options = &Options { budget, ..self.options.clone() };
        let (layout, tactics) = (&StateLayout::new(self.model, options), &Tactics::new());
        let larger = Compiler { model: self.model, options, layout, tactics };
        match larger.len(&larger.attempt(lowered, Economy { is_lean: true, kept: Some(0) })) {
            more if more * size_of::<f32>() > bytes => self.enough(lowered, more),
            _ => bytes,
        }
    }

    /// The graph after each pass, and last the plan, by name.
    pub fn dump(&self, request: &Request) -> Result<Vec<(String, String)>, EngineError> {
        let (lowered, mut texts) = (lower(self.model, request, &self.options.team)?, Vec::new());
        let (plan, economy) = self.settle(request, &lowered)?;
        self.optimise(&lowered, economy, |name, passed| {
            texts.push((name.to_owned(), passed.graph.text(self.model)))
        });
        texts.push(("plan".to_owned(), plan.text(self.model)));
        Ok(texts)
    }
}
