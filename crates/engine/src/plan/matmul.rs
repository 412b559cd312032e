//! Matrix products: how they divide into tiles, and which operands are packed.

use fathomer_kernels::matmul::{Blocking, Panels, ROW_GRAIN};

use super::assemble::sum_of;
use super::grid::gcd;
use super::memory::Home;
use super::planner::Planner;
use super::view::{View, row_major};
use super::{Access, Grid, Method, Tactic, Work};
use crate::graph::Op;

/// Multiply-adds that take as long as one element of pointwise work.
pub const MULTIPLY_ADDS_A_COST: usize = 4;
/// The floats of packed weights that stay in a core's own cache from call to call.
const CACHED_WEIGHTS: usize = 96 << 10;
pub const MOST_SUMS: usize = 32;

#[derive(Clone, Copy)]
pub struct Strides {
    pub group: usize,
    pub row: usize,
    pub column: usize,
}

/// Packs a stack of matrices as one, below one another.
pub struct Pack {
    pub panels: Panels,
    pub groups: usize,
    pub depth: usize,
    pub strides: Strides,
    /// Whether the last of them comes first.
    pub is_reversed: bool,
}

pub struct MatMul {
    pub rows: usize,
    pub depth: usize,
    pub columns: usize,
    pub blocking: Blocking,
    pub is_by_dots: bool,
    pub left: Strides,
    /// `None` if it is packed.
    pub right: Option<Strides>,
}

impl Strides {
    pub(super) fn of(view: &View) -> Self {
        // The stride of an axis of size one means nothing, and one is the stride that packs fastest.
        let stride =
            |axis: usize| if view.shape[axis] == 1 { 1 } else { view.strides[axis] as usize };
        let rank = view.shape.len();
        Self {
            group: if rank == 3 { stride(0) } else { 0 },
            row: stride(rank - 2),
            column: stride(rank - 1),
        }
    }
}

/// Groups, rows, depth and columns.
fn sizes(left: &View, right: &View) -> [usize; 4] {
    let rank = left.shape.len();
    let groups = left.shape[..rank - 2].iter().product();
    [groups, left.shape[rank - 2], left.shape[rank - 1], right.shape[rank - 1]]
}

impl Planner<'_> {
    pub fn matmul(&mut self, left: &View, right: &View, shape: &[usize]) -> View {
        let (candidates, sizes) = (self.product_tactics(left, right), sizes(left, right));
        let tactic =
            self.choose(Op::MatMul, ([left, right], shape), sizes.iter().product(), candidates);
        let sums = gcd(usize::from(tactic.sums).min(MOST_SUMS), sizes[2]);
        if tactic.method == Method::Transposed {
            let product = self.tiled(&right.permuted(&[1, 0]), &left.permuted(&[1, 0]), tactic);
            self.row_major(&product.permuted(&[1, 0]))
        } else if sums > 1 && shape.len() == 2 {
            let [_, rows, depth, columns] = sizes;
            let split =
                |view: &View, shape: &[usize]| view.reshaped(shape).expect("any axis can be split");
            let left = split(left, &[rows, sums, depth / sums]).permuted(&[1, 0, 2]);
            let products = self.tiled(&left, &split(right, &[sums, depth / sums, columns]), tactic);
            self.add_up(&products)
        } else {
            self.tiled(left, right, tactic)
        }
    }

    fn product_tactics(&self, left: &View, right: &View) -> Vec<Tactic> {
        let ([_, rows, depth, columns], threads) = (sizes(left, right), self.target.threads);
        let (of_left, of_right) = (Strides::of(left), Strides::of(right));
        let (panels, is_plain) = (Panels::new(self.target.isa, columns), left.shape.len() == 2);
        let packs_once = is_plain && self.packs_once(right);
        // Rows that are a multiple of a page apart compete for one set of the cache.
        let packs_left = panels.count() > 2 && (of_left.column > 1 || of_left.row % 1024 == 0);
        let is_deep = is_plain && !packs_once && depth >= 1024.max(4 * rows.max(columns));
        let sums = gcd(threads.min(MOST_SUMS), depth) as u16;
        let tiles = Tactic {
            method: Method::Tiles,
            tile: 192,
            depth: if panels.width() > 16 { 128 } else { 256 },
            sums: if is_deep { sums } else { 1 },
            packs: [packs_left, packs_once || is_plain && !is_deep && rows > 400],
        };
        let mut all = vec![
            tiles,
            Tactic { packs: [!packs_left, tiles.packs[1]], ..tiles },
            Tactic { depth: 2 * tiles.depth, tile: 96, ..tiles },
            Tactic { depth: tiles.depth / 2, tile: 384, ..tiles },
        ];
        if is_plain && !packs_once {
            all.push(Tactic { sums: 1, packs: [packs_left, !tiles.packs[1]], ..tiles });
            all.extend((depth >= 512).then_some(Tactic { sums, ..tiles }));
        }
        // Where the weights are large and the rows few, it is quicker to pack the rows.
        if is_plain && depth >= 64 && (rows <= columns || columns < self.target.isa.lanes()) {
            let packs = [false, true];
            let transposed = Tactic { method: Method::Transposed, sums: 1, packs, ..tiles };
            let is_wide = (16..=columns / 4).contains(&rows) && depth >= 512 && of_right.row == 1;
            all.insert(if is_wide && !packs_once { 0 } else { all.len() }, transposed);
        }
        if of_left.column == 1 && of_right.row == 1 && rows.min(columns) <= 8 {
            let dots = Tactic { method: Method::Dots, sums: 1, packs: [false; 2], ..tiles };
            let is_thin = depth >= 16 && (columns <= 4 || rows <= 2 && !packs_once);
            all.insert(if is_thin { 0 } else { all.len() }, dots);
        }
        all
    }

    fn tiled(&mut self, left: &View, right: &View, tactic: Tactic) -> View {
        let ([groups, rows, depth, columns], rank) = (sizes(left, right), left.shape.len());
        let (panels, order) = (Panels::new(self.target.isa, columns), row_major(rank));
        let is_by_dots = tactic.method == Method::Dots;
        let is_packed = tactic.packs[1] && rank == 2 && !is_by_dots;
        let blocking = Blocking {
            panels,
            rows: usize::from(tactic.tile).min(rows).next_multiple_of(ROW_GRAIN),
            depth: usize::from(tactic.depth).min(depth).next_multiple_of(4),
            packs_left: tactic.packs[0],
        };
        self.need_scratch(blocking.scratch());
        let right_access = match is_packed {
            true => self.pack(right, false),
            false => self.sliced(right, &order, groups),
        };
        let out = self.temporary(&[&left.shape[..rank - 1], &[columns]].concat(), &order);
        let tile_rows = match (rank, is_packed) {
            (3, _) => rows.min(blocking.rows),
            _ if is_by_dots && columns < rows => 4,
            (_, true) if depth * columns <= CACHED_WEIGHTS => 2 * ROW_GRAIN,
            (_, true) => {
                if rows > 256 {
                    96
                } else {
                    32
                }
            }
            _ if depth * columns <= CACHED_WEIGHTS / 8 => 48,
            _ => 128,
        };
        let grid = Grid {
            rows: groups * rows,
            parts: panels.count(),
            tile_rows,
            grain: match rank {
                3 if groups >= self.target.threads => rows,
                _ => {
                    if rows > 64 {
                        ROW_GRAIN
                    } else {
                        2
                    }
                }
            },
            cost: groups * depth * columns * (rows / MULTIPLY_ADDS_A_COST + 1),
        };
        let right = (!is_packed).then(|| Strides::of(right));
        let work =
            MatMul { rows, depth, columns, blocking, is_by_dots, left: Strides::of(left), right };
        let reads = vec![self.sliced(left, &order, grid.rows), right_access];
        self.step(Work::MatMul(work), reads, vec![self.sliced(&out, &order, grid.rows)], grid);
        out
    }

    /// The sum of a row-major tensor over its first axis, as pointwise work that others can follow.
    pub fn add_up(&mut self, sums: &View) -> View {
        let parts = Vec::from_iter((0..sums.shape[0]).map(|at| {
            sums.sliced(0, at, 1).reshaped(&sums.shape[1..]).expect("an axis of one can be dropped")
        }));
        match &parts[..] {
            [only] => only.clone(),
            _ => self.map(&sum_of(parts.len()), &Vec::from_iter(&parts)).remove(0),
        }
    }

    /// Of a matrix, or of a stack of them.
    pub fn pack(&mut self, matrices: &View, is_reversed: bool) -> Access {
        let &[depth, columns] = matrices.shape.last_chunk().expect("these are matrices");
        let (panels, groups) =
            (Panels::new(self.target.isa, columns), matrices.len() / (depth * columns));
        let len = panels.packed_len(groups * depth);
        let packed = View::dense(Some(self.buffer(len, Home::Temporary)), &[len], &[0]);
        let work = Pack { panels, groups, depth, strides: Strides::of(matrices), is_reversed };
        let grid = Grid { parts: panels.count(), ..Grid::of_rows(1, 4 * matrices.len()) };
        let open = if self.is_loop_invariant(matrices) { self.open_loop.take() } else { None };
        self.step(Work::Pack(work), vec![self.whole(matrices)], vec![self.whole(&packed)], grid);
        self.open_loop = self.open_loop.or(open);
        self.whole(&packed)
    }
}
