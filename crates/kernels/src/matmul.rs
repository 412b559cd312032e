//! Matrix products, a panel of the right operand at a time.

use std::ops::Range;

use crate::isa::with_simd;
use crate::strided::copy_rows;
use crate::tile::{Left, Panel, TILE_ROWS, multiply_panel};
use crate::transpose::transpose;
use crate::vector::{LINE, copy, load};
use crate::{Isa, MatrixMut};

/// Blocks of rows are fastest as multiples of this.
pub const ROW_GRAIN: usize = TILE_ROWS;

/// A matrix that starts at the first element, with any strides.
#[derive(Clone, Copy)]
pub struct Matrix<'a> {
    pub elements: &'a [f32],
    pub row_stride: usize,
    pub column_stride: usize,
}

impl<'a> Matrix<'a> {
    pub fn row_major(elements: &'a [f32], columns: usize) -> Self {
        Self { elements, row_stride: columns, column_stride: 1 }
    }

    /// The part below and to the right of an element.
    pub fn from(self, row: usize, column: usize) -> Self {
        Self {
            elements: &self.elements[row * self.row_stride + column * self.column_stride..],
            ..self
        }
    }

    pub fn transposed(self) -> Self {
        Self { row_stride: self.column_stride, column_stride: self.row_stride, ..self }
    }

    /// Copies its corner of this shape to rows that are `stride` apart.
    pub(crate) fn copy(self, isa: Isa, [rows, columns]: [usize; 2], to: &mut [f32], stride: usize) {
        let Self { elements, row_stride, column_stride } = self;
        if column_stride == 1 {
            copy_rows(isa, (elements, row_stride), (to, stride), [rows, columns]);
        } else if row_stride == 1 {
            transpose(isa, (elements, column_stride), (to, stride), [columns, rows]);
        } else {
            for (row, to) in to.chunks_mut(stride).take(rows).enumerate() {
                for (column, element) in to[..columns].iter_mut().enumerate() {
                    *element = elements[row * row_stride + column * column_stride];
                }
            }
        }
    }
}

/// Divides a length into even parts of at most `most`, rounded up to a grain.
pub(crate) fn evenly(
    len: usize,
    most: usize,
    grain: usize,
) -> impl Iterator<Item = Range<usize>> + Clone {
    let each = len.div_ceil(len.div_ceil(most)).next_multiple_of(grain).min(most);
    (0..len).step_by(each).map(move |start| start..len.min(start + each))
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
        let (vectors, widest) =
            (columns.div_ceil(isa.lanes), if isa.registers >= 32 { 4 } else { 2 });
        let width = isa.lanes * vectors.div_ceil(vectors.div_ceil(widest));
        Self { columns, width, lanes: isa.lanes }
    }

    pub fn count(&self) -> usize {
        self.columns.div_ceil(self.width)
    }

    pub fn width(&self) -> usize {
        self.width
    }

    pub fn columns(&self, panels: Range<usize>) -> Range<usize> {
        panels.start * self.width..self.columns.min(panels.end * self.width)
    }

    /// A panel's columns in a block that begins with the panel `first`.
    pub(crate) fn within(&self, panel: usize, first: usize) -> Range<usize> {
        let start = (panel - first) * self.width;
        start..start + self.columns(panel..panel + 1).len()
    }

    /// Where some rows of a panel lie in a packed matrix of `depth` rows.
    pub fn packed(&self, panel: usize, rows: Range<usize>, depth: usize) -> Range<usize> {
        let (start, width) = (panel * self.width * depth, self.padded_width(panel));
        start + rows.start * width..start + rows.end * width
    }

    pub fn packed_len(&self, depth: usize) -> usize {
        self.columns.next_multiple_of(self.lanes) * depth
    }

    pub(crate) fn padded_width(&self, panel: usize) -> usize {
        self.columns(panel..panel + 1).len().next_multiple_of(self.lanes)
    }

    /// Some rows of a packed panel, followed by the same rows of the next.
    pub(crate) fn of<'a>(
        &self,
        packed: &'a [f32],
        panel: usize,
        rows: Range<usize>,
        depth: usize,
    ) -> Panel<'a> {
        let part = |panel: usize| &packed[self.packed(panel, rows.clone(), depth)];
        let own = Panel::new(part(panel), self.padded_width(panel));
        if panel + 1 < self.count() { Panel { next: part(panel + 1), ..own } } else { own }
    }

    /// Has a panel fetch some rows of another of `right`, which no processor would see coming.
    fn before<'a>(
        &self,
        own: Panel<'a>,
        right: Matrix<'a>,
        [row, panel]: [usize; 2],
        rows: usize,
    ) -> Panel<'a> {
        // A row's first line mostly came with the panel to its left.
        let first = row * right.row_stride + panel * self.width + LINE.min(self.width) - 1;
        match right.elements.get(first..).filter(|_| right.column_stride == 1) {
            Some(rest) => Panel {
                next: &rest[..rest.len().min(rows * right.row_stride)],
                next_stride: Some(right.row_stride),
                ..own
            },
            None => own,
        }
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
        let (columns, width) = (self.columns(panel..panel + 1), self.padded_width(panel));
        let packed = &mut packed[..depth * width];
        if columns.len() < width {
            // The padding never reaches a result, but a stray denormal in it could cost time.
            packed.fill(0.0);
        }
        right.from(0, columns.start).copy(isa, [depth, columns.len()], packed, width);
    }
}

#[derive(Clone, Copy)]
pub enum Right<'a> {
    /// All panels, packed beforehand.
    Packed(&'a [f32]),
    /// Packed on the way, unless so few rows use it that reading it in place is quicker.
    Strided(Matrix<'a>),
}

/// How a product is cut to fit the caches.
#[derive(Clone, Copy, Debug)]
pub struct Blocking {
    pub panels: Panels,
    /// The most rows and depth of the left operand that meet every panel in turn.
    pub rows: usize,
    pub depth: usize,
    /// Whether that block is first copied to where its rows cannot evict one another.
    pub packs_left: bool,
}

/// A tile of a transposed left operand is packed this far apart, so that it moves as one vector.
const PACKED_STEP: usize = 8;

impl Blocking {
    pub fn scratch(&self) -> usize {
        let left = self.rows.div_ceil(TILE_ROWS) * PACKED_STEP * (self.depth + 2 * LINE);
        self.depth * self.panels.width + if self.packs_left { left } else { 0 }
    }

    fn pack_left<'a>(
        isa: Isa,
        left: Matrix<'_>,
        [rows, depth]: [usize; 2],
        packed: &'a mut [f32],
    ) -> [Option<Left<'a>>; 2] {
        if left.row_stride != 1 || left.column_stride == 1 {
            // An odd number of lines from row to row spreads them over the cache's sets.
            let stride = (depth.div_ceil(LINE) | 1) * LINE;
            left.copy(isa, [rows, depth], packed, stride);
            return [Some(Left::matrix(packed, [rows, depth], [stride, 1])), None];
        }
        let (each, whole) = (depth * PACKED_STEP + LINE, rows / TILE_ROWS);
        let to = &mut *packed;
        with_simd!(isa, |simd: S,
                         left: Matrix<'a>,
                         to: &'a mut [f32],
                         rows: usize,
                         depth: usize,
                         each: usize| {
            for step in 0..depth {
                let from = &left.elements[step * left.column_stride..][..rows];
                for (tile, row) in (0..rows).step_by(TILE_ROWS).enumerate() {
                    let to = &mut to[tile * each + step * PACKED_STEP..][..PACKED_STEP];
                    match from[row..].first_chunk::<PACKED_STEP>() {
                        Some(from) => to.copy_from_slice(from),
                        None => copy(simd, &from[row..], &mut to[..rows - row]),
                    }
                }
            }
        });
        let tiles = |first: usize, count: usize, rows: usize| {
            let plain = Left::matrix(&packed[first * each..], [rows, depth], [1, PACKED_STEP]);
            Left { sizes: [1, count, rows], strides: [0, each, 1], ..plain }
        };
        [
            (whole > 0).then(|| tiles(0, whole, TILE_ROWS)),
            (rows % TILE_ROWS > 0).then(|| tiles(whole, 1, rows % TILE_ROWS)),
        ]
    }

    /// Writes `left × right`, for some panels' columns and as many rows as `out` has.
    pub fn multiply(
        &self,
        isa: Isa,
        (left, right): (Matrix<'_>, Right<'_>),
        (depth, panels): (usize, Range<usize>),
        scratch: &mut [f32],
        mut out: MatrixMut<'_>,
    ) {
        let (panel_scratch, left_scratch) = scratch.split_at_mut(self.depth * self.panels.width);
        for rows in evenly(out.rows(), self.rows, TILE_ROWS) {
            for pass in evenly(depth, self.depth, 4) {
                let (corner, shape) = (left.from(rows.start, pass.start), [rows.len(), pass.len()]);
                let strides = [corner.row_stride, corner.column_stride];
                let lefts = match self.packs_left {
                    true => Self::pack_left(isa, corner, shape, left_scratch),
                    false => [Some(Left::matrix(corner.elements, shape, strides)), None],
                };
                for index in panels.clone() {
                    let (columns, width) =
                        (self.panels.within(index, panels.start), self.panels.padded_width(index));
                    let next = match index + 1 < panels.end {
                        true => [pass.start, index + 1],
                        false => [pass.end, panels.start],
                    };
                    let ahead = |panel, right| self.panels.before(panel, right, next, pass.len());
                    let panel = match right {
                        Right::Packed(all) => self.panels.of(all, index, pass.clone(), depth),
                        Right::Strided(right)
                            if right.column_stride == 1
                                && rows.len() <= 2 * TILE_ROWS
                                && columns.len() == width =>
                        {
                            let corner = right.from(pass.start, index * self.panels.width);
                            ahead(Panel::new(corner.elements, right.row_stride), right)
                        }
                        Right::Strided(right) => {
                            let below = right.from(pass.start, 0);
                            self.panels.pack(isa, below, index, pass.len(), panel_scratch);
                            ahead(Panel::new(panel_scratch, width), right)
                        }
                    };
                    lefts.iter().flatten().fold(rows.start, |row, &left| {
                        let end = row + left.sizes[1] * left.sizes[2];
                        let block = out.block(row..end, columns.clone());
                        multiply_panel(isa, left, panel, block, pass.start > 0);
                        end
                    });
                }
            }
        }
    }
}

/// Writes `left × right` as dot products, which needs no packing and wastes no lane when the
/// product has few rows or few columns. Both operands must be dense along the depth.
pub fn dots(
    isa: Isa,
    (left, right): (Matrix<'_>, Matrix<'_>),
    [depth, columns]: [usize; 2],
    out: MatrixMut<'_>,
) {
    const TOGETHER: usize = 4;
    with_simd!(isa, |simd: S,
                     left: Matrix<'a>,
                     right: Matrix<'a>,
                     depth: usize,
                     columns: usize,
                     out: MatrixMut<'a>| {
        let is_tall = out.rows() > columns;
        let ((many, count), (few, others)) = match is_tall {
            true => ((left, out.rows()), (right.transposed(), columns)),
            false => ((right.transposed(), columns), (left, out.rows())),
        };
        for first in (0..count).step_by(TOGETHER) {
            let row = |at: usize| &many.from((first + at).min(count - 1), 0).elements[..depth];
            let rows = [row(0), row(1), row(2), row(3)].map(S::as_simd_f32s);
            for other in 0..others {
                let (vectors, tail) = S::as_simd_f32s(&few.from(other, 0).elements[..depth]);
                let mut sums = [simd.splat_f32s(0.0); TOGETHER];
                if !tail.is_empty() {
                    for (sum, row) in sums.iter_mut().zip(rows) {
                        *sum = simd.mul_f32s(load(simd, tail), load(simd, row.1));
                    }
                }
                for (at, &vector) in vectors.iter().enumerate() {
                    for (sum, row) in sums.iter_mut().zip(rows) {
                        *sum = simd.mul_add_e_f32s(vector, row.0[at], *sum);
                    }
                }
                for (at, sum) in (first..count).zip(sums) {
                    let (row, column) = if is_tall { (at, other) } else { (other, at) };
                    out.row(row)[column] = simd.reduce_sum_f32s(sum);
                }
            }
        }
    });
}
