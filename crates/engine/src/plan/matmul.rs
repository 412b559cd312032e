//! Matrix products: how they divide into tiles, and when the right operand is packed ahead.

use fathomer_kernels::matmul::{PANEL_SCRATCH, Panels, ROW_GRAIN};

use super::memory::Home;
use super::planner::Planner;
use super::view::{View, row_major};
use super::{Place, Work};

/// The most rows in a tile, so that they stay in cache from one panel to the next.
const TILE_ROWS: usize = 256;
/// Multiply-adds that take as long as one element of pointwise work.
pub const MULTIPLY_ADDS_A_COST: usize = 4;

#[derive(Clone, Copy)]
pub struct Strides {
    pub group: usize,
    pub row: usize,
    pub column: usize,
}

/// Packs a matrix. A unit is a panel.
pub struct Pack {
    pub panels: Panels,
    pub depth: usize,
    pub strides: Strides,
}

/// A unit is one panel of one block of rows of one product; panels vary fastest.
pub struct MatMul {
    pub rows: usize,
    pub depth: usize,
    pub columns: usize,
    pub block_rows: usize,
    pub panels: Panels,
    pub left: Strides,
    /// `None` if it is packed.
    pub right: Option<Strides>,
}

impl Strides {
    fn of(view: &View) -> Self {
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

impl Planner {
    pub fn matmul(&mut self, left: &View, right: &View, shape: &[usize]) -> View {
        let rank = shape.len();
        let (rows, depth, columns) = (shape[rank - 2], left.shape[rank - 1], shape[rank - 1]);
        let groups = shape[..rank - 2].iter().product::<usize>();
        let panels = Panels::new(self.isa, columns);

        // Packing on the way is cheapest, unless the same panel would be packed many times.
        let ahead = rank == 2 && (rows > 2 * TILE_ROWS || self.is_loop_invariant(right));
        let (right_place, right_strides) = if ahead {
            (self.pack(right), None)
        } else {
            (right.place(), Some(Strides::of(right)))
        };
        let tiles_across = if ahead { 1 } else { groups * panels.count() };
        let blocks = match tiles_across {
            few if few < 4 * self.threads && few % self.threads != 0 => {
                rows.div_ceil(TILE_ROWS).next_multiple_of(self.threads)
            }
            _ => rows.div_ceil(TILE_ROWS),
        };
        let block_rows = rows.div_ceil(blocks);
        let block_rows = block_rows.next_multiple_of(if block_rows > 64 { ROW_GRAIN } else { 2 });

        let out = self.temporary(shape, &row_major(rank));
        self.need_scratch(PANEL_SCRATCH);
        let work = MatMul {
            rows,
            depth,
            columns,
            block_rows,
            panels,
            left: Strides::of(left),
            right: right_strides,
        };
        let units = groups * rows.div_ceil(block_rows) * panels.count();
        let cost = groups * depth * columns * (rows / MULTIPLY_ADDS_A_COST + 2);
        self.step(
            Work::MatMul(work),
            vec![left.place(), right_place],
            vec![out.place()],
            (units, cost),
        );
        out
    }

    pub fn pack(&mut self, matrix: &View) -> Place {
        let (depth, panels) = (matrix.shape[0], Panels::new(self.isa, matrix.shape[1]));
        let packed = Place::start(self.buffer(panels.packed_len(depth), Home::Temporary));
        let work = Work::Pack(Pack { panels, depth, strides: Strides::of(matrix) });
        self.step(work, vec![matrix.place()], vec![packed], (panels.count(), 4 * matrix.len()));
        if self.is_loop_invariant(matrix) {
            self.hoist_last_step();
        }
        packed
    }
}
