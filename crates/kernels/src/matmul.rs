//! Matrix products, a panel of the right operand at a time.

use std::ops::Range;

use crate::strided::copy_rows;
use crate::tile::{Depth, TILE_ROWS, multiply_panel};
use crate::transpose::transpose;
use crate::{Isa, MatrixMut};

/// Blocks of rows are fastest as multiples of this.
pub const ROW_GRAIN: usize = TILE_ROWS;

/// The floats of a panel that one pass works on: what stays in the nearest cache.
pub const PANEL_SCRATCH: usize = 128 * 64;

/// A matrix that starts at the first element, with any strides.
#[derive(Clone, Copy)]
pub struct Matrix<'a> {
    pub elements: &'a [f32],
    pub row_stride: usize,
    pub column_stride: usize,
}

impl Matrix<'_> {
    /// The part below and to the right of an element.
    pub fn from(self, row: usize, column: usize) -> Self {
        Self {
            elements: &self.elements[row * self.row_stride + column * self.column_stride..],
            ..self
        }
    }
}

/// How the columns of a right operand divide into panels, each as wide as the registers allow.
/// Packed, a panel is row-major and padded to whole vectors, and panels follow one another.
#[derive(Clone, Copy, Debug)]
pub struct Panels {
    columns: usize,
    width: usize,
    lanes: usize,
}

impl Panels {
    pub fn new(isa: Isa, columns: usize) -> Self {
        let (lanes, registers) = isa.vectors();
        let (vectors, widest) = (columns.div_ceil(lanes), if registers >= 32 { 4 } else { 2 });
        Self { columns, width: lanes * vectors.div_ceil(vectors.div_ceil(widest)), lanes }
    }

    pub fn count(&self) -> usize {
        self.columns.div_ceil(self.width)
    }

    pub fn columns(&self, panel: usize) -> Range<usize> {
        panel * self.width..self.columns.min((panel + 1) * self.width)
    }

    /// Where a panel lies in a packed matrix of `depth` rows.
    pub fn packed(&self, panel: usize, depth: usize) -> Range<usize> {
        let start = panel * self.width * depth;
        start..start + self.padded_width(panel) * depth
    }

    pub fn packed_len(&self, depth: usize) -> usize {
        self.packed(self.count() - 1, depth).end
    }

    pub(crate) fn padded_width(&self, panel: usize) -> usize {
        self.columns(panel).len().next_multiple_of(self.lanes)
    }

    /// The rows of a panel that fit [`PANEL_SCRATCH`].
    pub(crate) fn pass_depth(&self) -> usize {
        PANEL_SCRATCH / self.width
    }

    /// Divides a depth into even passes that each fit [`PANEL_SCRATCH`].
    pub(crate) fn passes(&self, depth: usize) -> impl Iterator<Item = Range<usize>> + use<> {
        let each = depth.div_ceil(depth.div_ceil(self.pass_depth())).next_multiple_of(4);
        let each = each.min(self.pass_depth());
        (0..depth).step_by(each).map(move |start| start..depth.min(start + each))
    }

    /// Packs one panel from the first `depth` rows of `right`.
    pub fn pack(
        &self,
        isa: Isa,
        right: Matrix<'_>,
        panel: usize,
        depth: usize,
        packed: &mut [f32],
    ) {
        let (columns, width) = (self.columns(panel), self.padded_width(panel));
        let Matrix { elements, row_stride, column_stride } = right.from(0, columns.start);
        let packed = &mut packed[..depth * width];
        if columns.len() < width {
            // The padding never reaches a result, but a stray denormal in it could cost time.
            packed.fill(0.0);
        }
        if column_stride == 1 {
            copy_rows(isa, (elements, row_stride), (packed, width), [depth, columns.len()]);
        } else if row_stride == 1 {
            transpose(isa, (elements, column_stride), (packed, width), [columns.len(), depth]);
        } else {
            for (row, packed) in packed.chunks_mut(width).enumerate() {
                for (column, element) in packed[..columns.len()].iter_mut().enumerate() {
                    *element = elements[row * row_stride + column * column_stride];
                }
            }
        }
    }
}

pub enum Right<'a> {
    /// All panels, packed beforehand.
    Packed(&'a [f32]),
    /// Packed on the way, through a scratch of [`PANEL_SCRATCH`] floats.
    Strided(Matrix<'a>, &'a mut [f32]),
}

/// Writes `left × right`, for one panel's columns and as many rows as `out` has.
pub fn multiply(
    isa: Isa,
    left: Matrix<'_>,
    mut right: Right<'_>,
    (panels, panel): (&Panels, usize),
    depth: usize,
    mut out: MatrixMut<'_>,
) {
    for pass in panels.passes(depth) {
        let packed = match &mut right {
            Right::Packed(all) => {
                &all[panels.packed(panel, depth)][pass.start * panels.padded_width(panel)..]
            }
            Right::Strided(matrix, scratch) => {
                panels.pack(isa, matrix.from(pass.start, 0), panel, pass.len(), scratch);
                &scratch[..]
            }
        };
        let starts = (0..out.rows()).map(|row| row * left.row_stride);
        let along = Depth { runs: 1, run_stride: 0, length: pass.len(), step: left.column_stride };
        let block = out.columns(0..panels.columns(panel).len());
        multiply_panel(
            isa,
            left.from(0, pass.start).elements,
            starts,
            along,
            packed,
            block,
            pass.start > 0,
        );
    }
}
