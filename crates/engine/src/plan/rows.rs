//! Work on the rows of dense tensors: reductions, lookups and alignments.

use fathomer_kernels::ctc;
use fathomer_kernels::pointwise::Function;
use fathomer_kernels::reduce::Reducer;

use super::planner::Planner;
use super::view::{View, row_major};
use super::{Access, Grid, Work};
use crate::graph::{Expression, Term};

/// Long sums go in blocks of about this many elements: threads share them, and rounding errors grow
/// with a block's length instead of the sum's.
const BLOCK_ELEMENTS: usize = 16_384;
const LEAST_BLOCK_ROWS: usize = 64;

/// Reduces each block of rows of `[groups, rows, width]` to one.
pub struct Reduce {
    /// `None` for the mean and the variance.
    pub reducer: Option<Reducer>,
    pub rows: usize,
    pub width: usize,
    pub block_rows: usize,
}

/// Tables of `[groups, rows, width]`, with `count` ids for each, or for each bag.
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

/// The rows of a block: if it can be, a number that cuts them evenly, and at the ends of samples.
fn block_rows([rows, width]: [usize; 2], sample: usize, must_divide: bool) -> usize {
    let most = (BLOCK_ELEMENTS / width).max(LEAST_BLOCK_ROWS).min(rows);
    let mut even = (most.div_ceil(8).max(2)..=most).rev().filter(|&each| rows.is_multiple_of(each));
    let aligned =
        even.clone().find(|&each| sample.is_multiple_of(each) || each.is_multiple_of(sample));
    let longer = || (most..rows).find(|&each| rows.is_multiple_of(each)).unwrap_or(rows);
    aligned.or(even.next()).unwrap_or_else(|| if must_divide { longer() } else { most })
}

impl Planner<'_> {
    pub fn reduce(&mut self, reducer: Reducer, input: &View, axes: &[usize]) -> View {
        match self.reduce_blocks(Some(reducer), input, axes) {
            Some(blocks) => self.reduce(reducer, &blocks[0], axes),
            None => input.clone(),
        }
    }

    /// The whole's variance is that of its blocks' means, and the mean of theirs.
    pub fn moments(&mut self, input: &View, axes: &[usize]) -> Vec<View> {
        let Some(blocks) = self.reduce_blocks(None, input, axes) else {
            return vec![input.clone(), self.scalar(0.0, &input.shape)];
        };
        let count: usize = axes.iter().map(|&axis| blocks[0].shape[axis]).product();
        if count == 1 {
            return blocks;
        }
        let mut moments = self.moments(&blocks[0], axes);
        let within = self.reduce(Reducer::Sum, &blocks[1], axes);
        let calls = vec![
            (Function::Divide, vec![Term::Input(0), Term::Input(1)]),
            (Function::Add, vec![Term::Call(0), Term::Input(2)]),
        ];
        let inputs = [&within, &self.scalar(count as f32, &within.shape), &moments[1]];
        moments[1] =
            self.map(&Expression { calls, results: vec![Term::Call(1)] }, &inputs).remove(0);
        moments
    }

    /// Shortens the innermost run of the axes that are neighbours in memory, if one is left.
    fn reduce_blocks(
        &mut self,
        reducer: Option<Reducer>,
        input: &View,
        axes: &[usize],
    ) -> Option<Vec<View>> {
        let order = if input.is_stored() { input.order() } else { row_major(input.shape.len()) };
        let is_long = |axis: &usize| input.shape[*axis] > 1;
        let last = order.iter().rposition(|axis| axes.contains(axis) && is_long(axis))?;
        let kept = order[..last].iter().rposition(|axis| !axes.contains(axis) && is_long(axis));
        let run = &order[kept.map_or(0, |kept| kept + 1)..=last];
        let size = |axes: &[usize]| axes.iter().map(|&axis| input.shape[axis]).product::<usize>();
        let (rows, width) = (size(run), size(&order[last + 1..]));
        let block_rows = block_rows([rows, width], size(&run[1..]), reducer.is_none());

        let mut shape = input.shape.clone();
        run.iter().for_each(|&axis| shape[axis] = 1);
        shape[order[last]] = rows.div_ceil(block_rows);
        let count = if reducer.is_some() { 1 } else { 2 };
        let view = self.dense(input, &order);
        let outputs = Vec::from_iter((0..count).map(|_| self.temporary(&shape, &order)));
        let blocks = outputs[0].len() / width;
        let slices =
            if rows.is_multiple_of(block_rows) { blocks } else { blocks / shape[order[last]] };
        let reads = vec![self.sliced(&view, &order, slices)];
        let writes = outputs.iter().map(|out| self.sliced(out, &order, blocks)).collect();
        let work = Work::Reduce(Reduce { reducer, rows, width, block_rows });
        self.step(work, reads, writes, Grid::of_rows(blocks, 2 * count * view.len()));
        Some(outputs)
    }

    pub fn gather(
        &mut self,
        tables: &View,
        ids: &View,
        ignored: Option<usize>,
        shape: &[usize],
    ) -> View {
        let lookup = Lookup { rows: tables.shape[1], width: shape[2], count: shape[1], ignored };
        self.lookup(Work::Gather(lookup), [tables, ids], shape, 1)
    }

    pub fn bags(&mut self, [table, ids, weights]: [&View; 3], shape: &[usize]) -> View {
        let (bags, out) = (shape[0], self.temporary(shape, &row_major(2)));
        let work =
            Lookup { rows: table.shape[1], width: shape[1], count: ids.shape[1], ignored: None };
        let reads = vec![self.by_rows(table, 1), self.by_rows(ids, bags), self.by_rows(weights, 1)];
        let writes = vec![self.by_rows(&out, bags)];
        self.step(Work::Bags(work), reads, writes, Grid::of_rows(bags, 2 * bags * weights.len()));
        out
    }

    pub fn scatter_add(
        &mut self,
        rows: &View,
        ids: &View,
        ignored: Option<usize>,
        shape: &[usize],
    ) -> View {
        let lookup = Lookup { rows: shape[1], width: shape[2], count: ids.shape[1], ignored };
        // Every call reads all its group's ids.
        let tile_rows = (8 * lookup.count).div_ceil(lookup.width).min(lookup.rows);
        self.lookup(Work::ScatterAdd(lookup), [rows, ids], shape, tile_rows)
    }

    pub fn alignments(&mut self, inputs: &[&View]) -> Vec<View> {
        let shape = &inputs[0].shape;
        let work = Alignments { frames: shape[1], classes: shape[2], labels: inputs[2].shape[1] };
        let reads = inputs.iter().map(|view| self.by_rows(view, shape[0])).collect();
        let outputs = vec![self.temporary(&shape[..1], &[0]), self.temporary(shape, &row_major(3))];
        let cells = ctc::scratch_len(work.frames, work.labels);
        self.need_scratch(cells);
        let writes = outputs.iter().map(|out| self.by_rows(out, shape[0])).collect();
        self.step(
            Work::Alignments(work),
            reads,
            writes,
            Grid::of_rows(shape[0], 200 * shape[0] * cells),
        );
        outputs
    }

    /// Makes it row-major first, if it is not.
    fn by_rows(&mut self, view: &View, slices: usize) -> Access {
        let dense = self.row_major(view);
        self.sliced(&dense, &row_major(view.shape.len()), slices)
    }

    fn lookup(
        &mut self,
        work: Work,
        [from, ids]: [&View; 2],
        shape: &[usize],
        tile_rows: usize,
    ) -> View {
        let (out, rows) = (self.temporary(shape, &row_major(3)), shape[0] * shape[1]);
        let id_slices = if matches!(work, Work::Gather(_)) { rows } else { shape[0] };
        let reads = vec![self.by_rows(from, shape[0]), self.by_rows(ids, id_slices)];
        let grid = Grid::of_rows(rows, 2 * out.len().max(ids.len() * shape[2]));
        let writes = vec![self.by_rows(&out, rows)];
        self.step(work, reads, writes, Grid { tile_rows, ..grid });
        out
    }
}
