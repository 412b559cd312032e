//! Work on the rows of dense tensors: reductions, lookups and alignments.

use fathomer_kernels::ctc;
use fathomer_kernels::reduce::Reducer;

use super::Work;
use super::planner::Planner;
use super::view::{View, row_major};

/// Long sums go in blocks of about this many elements: threads share them, and rounding errors grow
/// with a block's length instead of the sum's.
const BLOCK_ELEMENTS: usize = 16_384;
const LEAST_BLOCK_ROWS: usize = 64;

/// Reduces each block of rows of `[groups, rows, width]` to one. A unit is a block.
pub struct Reduce {
    pub reducer: Reducer,
    pub rows: usize,
    pub width: usize,
    pub block_rows: usize,
}

/// Tables of `[groups, rows, width]`, with `count` ids for each.
pub struct Lookup {
    pub rows: usize,
    pub width: usize,
    pub count: usize,
    pub ignored: Option<usize>,
}

/// The padded sizes of a row.
pub struct Alignments {
    pub frames: usize,
    pub classes: usize,
    pub labels: usize,
}

impl Planner {
    /// Takes one run of axes that are neighbours in memory at a time, from the innermost.
    pub fn reduce(&mut self, reducer: Reducer, input: &View, axes: &[usize]) -> View {
        let order = if input.is_stored() { input.order() } else { row_major(input.shape.len()) };
        let mut view = self.dense(input, &order);
        let size = |shape: &[usize], axes: &[usize]| {
            axes.iter().map(|&axis| shape[axis]).product::<usize>()
        };
        while let Some(last) =
            order.iter().rposition(|axis| axes.contains(axis) && view.shape[*axis] > 1)
        {
            let kept = order[..last]
                .iter()
                .rposition(|axis| !axes.contains(axis) && view.shape[*axis] > 1);
            let run = &order[kept.map_or(0, |kept| kept + 1)..=last];
            let (rows, width) = (size(&view.shape, run), size(&view.shape, &order[last + 1..]));
            let block_rows = (BLOCK_ELEMENTS / width).max(LEAST_BLOCK_ROWS).min(rows);

            let mut shape = view.shape.clone();
            run.iter().for_each(|&axis| shape[axis] = 1);
            shape[order[last]] = rows.div_ceil(block_rows);
            let out = self.temporary(&shape, &order);
            let work = Work::Reduce(Reduce { reducer, rows, width, block_rows });
            self.step(
                work,
                vec![view.place()],
                vec![out.place()],
                (out.len() / width, 2 * view.len()),
            );
            view = out;
        }
        view
    }

    pub fn gather(
        &mut self,
        tables: &View,
        ids: &View,
        ignored: Option<usize>,
        shape: &[usize],
    ) -> View {
        let lookup = Lookup { rows: tables.shape[1], width: shape[2], count: shape[1], ignored };
        self.lookup(Work::Gather(lookup), [tables, ids], shape)
    }

    pub fn scatter_add(
        &mut self,
        rows: &View,
        ids: &View,
        ignored: Option<usize>,
        shape: &[usize],
    ) -> View {
        let lookup = Lookup { rows: shape[1], width: shape[2], count: ids.shape[1], ignored };
        let out = self.lookup(Work::ScatterAdd(lookup), [rows, ids], shape);
        // Every task reads all the ids, so spare tasks would only add work.
        let split = &mut self.steps.last_mut().expect("a step was just added").split;
        split.tasks = split.tasks.min(self.threads);
        out
    }

    pub fn alignments(&mut self, inputs: &[&View]) -> Vec<View> {
        let shape = &inputs[0].shape;
        let work = Alignments { frames: shape[1], classes: shape[2], labels: inputs[2].shape[1] };
        let reads = inputs.iter().map(|view| self.row_major(view).place()).collect();
        let outputs = vec![self.temporary(&shape[..1], &[0]), self.temporary(shape, &row_major(3))];
        let cells = ctc::scratch_len(work.frames, work.labels);
        self.need_scratch(cells);
        let writes = outputs.iter().map(View::place).collect();
        self.step(Work::Alignments(work), reads, writes, (shape[0], 200 * shape[0] * cells));
        outputs
    }

    fn lookup(&mut self, work: Work, inputs: [&View; 2], shape: &[usize]) -> View {
        let reads = inputs.map(|view| self.row_major(view).place());
        let out = self.temporary(shape, &row_major(3));
        let cost = 2 * out.len().max(inputs[1].len() * shape[2]);
        self.step(work, reads.to_vec(), vec![out.place()], (shape[0] * shape[1], cost));
        out
    }
}
