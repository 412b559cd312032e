//! Moves elements between strided tensors and dense runs.

use pulp::{Simd, WithSimd};

use crate::{Isa, from_integer};

/// The order in which to visit a tensor's elements: a size and a stride for each axis.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Walk {
    /// Outermost first.
    outer: Vec<(usize, isize)>,
    rows: (usize, isize),
    columns: (usize, isize),
}

/// Rows of a walk that are evenly spaced.
struct Block {
    /// How many elements of the visit came before.
    done: usize,
    offset: usize,
    shape: [usize; 2],
}

impl Walk {
    /// Takes axes outermost first, and merges those that can be walked as one.
    pub fn new(axes: impl IntoIterator<Item = (usize, isize)>) -> Self {
        let mut outer: Vec<(usize, isize)> = Vec::new();
        for (size, stride) in axes.into_iter().filter(|&(size, _)| size > 1) {
            match outer.last_mut() {
                Some(last) if last.1 == stride * size as isize => *last = (last.0 * size, stride),
                _ => outer.push((size, stride)),
            }
        }
        let columns = outer.pop().unwrap_or((1, 0));
        let rows = outer.pop().unwrap_or((1, 0));
        Self { outer, rows, columns }
    }

    pub fn is_dense(&self) -> bool {
        self.rows.0 == 1 && (self.columns.1 == 1 || self.columns.0 == 1)
    }

    /// Whether it stays on one element.
    pub fn is_constant(&self) -> bool {
        self.rows.0 == 1 && self.columns.1 == 0
    }

    /// How far from the first element visited the one at this index lies.
    #[inline]
    pub fn offset(&self, mut index: usize) -> isize {
        let mut offset = 0;
        for &(size, stride) in
            [&self.columns, &self.rows].into_iter().chain(self.outer.iter().rev())
        {
            offset += (index % size) as isize * stride;
            index /= size;
        }
        offset
    }

    /// Covers `count` elements from index `start`, of a tensor whose first element is at `base`.
    #[inline(always)]
    fn blocks(&self, base: isize, start: usize, count: usize, mut visit: impl FnMut(Block)) {
        let (mut done, width) = (0, self.columns.0);
        while done < count {
            let (index, left) = (start + done, count - done);
            let shape = match index % width {
                0 if left >= width => {
                    [(left / width).min(self.rows.0 - index / width % self.rows.0), width]
                }
                column => [1, left.min(width - column)],
            };
            visit(Block { done, offset: (base + self.offset(index)) as usize, shape });
            done += shape[0] * shape[1];
        }
    }

    /// Calls `visit` with each element's place in the block's dense form and its strided offset.
    #[inline(always)]
    fn each(&self, block: &Block, mut visit: impl FnMut(usize, usize)) {
        for row in 0..block.shape[0] {
            let first = block.offset.wrapping_add_signed(row as isize * self.rows.1);
            for column in 0..block.shape[1] {
                let offset = first.wrapping_add_signed(column as isize * self.columns.1);
                visit(block.done + row * block.shape[1] + column, offset);
            }
        }
    }

    /// Fills `to` with the elements from index `start`. The tensor begins at `from[base]`.
    pub fn gather(&self, isa: Isa, from: &[f32], base: usize, start: usize, to: &mut [f32]) {
        self.blocks(base as isize, start, to.len(), |block| {
            let [rows, width] = block.shape;
            match (usize::try_from(self.rows.1), self.columns.1) {
                (Ok(stride), 1) => {
                    copy_rows(
                        isa,
                        (&from[block.offset..], stride),
                        (&mut to[block.done..], width),
                        block.shape,
                    );
                }
                (Ok(stride), 0) => {
                    for (row, to) in to[block.done..].chunks_mut(width).take(rows).enumerate() {
                        to.fill(from[block.offset + row * stride]);
                    }
                }
                _ => self.each(&block, |dense, strided| to[dense] = from[strided]),
            }
        });
    }

    /// Writes `from` over the elements from index `start`. `to` begins at that element, so the
    /// walk must move forwards.
    pub fn scatter(&self, isa: Isa, from: &[f32], start: usize, to: &mut [f32]) {
        self.blocks(-self.offset(start), start, from.len(), |block| {
            if self.columns.1 == 1 {
                let to = (&mut to[block.offset..], self.rows.1 as usize);
                copy_rows(isa, (&from[block.done..], block.shape[1]), to, block.shape);
            } else {
                self.each(&block, |dense, strided| to[strided] = from[dense]);
            }
        });
    }

    /// As `gather`, from a tensor whose every element is its own offset as an integer.
    pub fn gather_offsets(&self, isa: Isa, base: usize, start: usize, to: &mut [f32]) {
        isa.arch.dispatch(
            #[inline(always)]
            || {
                self.blocks(
                    base as isize,
                    start,
                    to.len(),
                    #[inline(always)]
                    |block| {
                        let rows = to[block.done..].chunks_mut(block.shape[1]).take(block.shape[0]);
                        for (row, to) in rows.enumerate() {
                            let first = (block.offset as isize + row as isize * self.rows.1) as i32;
                            for (column, to) in to.iter_mut().enumerate() {
                                *to = from_integer(first + column as i32 * self.columns.1 as i32);
                            }
                        }
                    },
                );
            },
        );
    }
}

/// Copies `[rows, width]` elements, with a stride between rows on each side. Short rows would
/// spend most of their time calling `memcpy`.
pub(crate) fn copy_rows(
    isa: Isa,
    from: (&[f32], usize),
    to: (&mut [f32], usize),
    shape: [usize; 2],
) {
    struct Rows<'a>((&'a [f32], usize), (&'a mut [f32], usize), [usize; 2]);

    impl WithSimd for Rows<'_> {
        type Output = ();

        #[allow(unsafe_code)]
        #[inline(always)]
        fn with_simd<S: Simd>(self, simd: S) {
            let Self((from, from_stride), (to, to_stride), [rows, width]) = self;
            for row in 0..rows {
                let from = from[row * from_stride..][..width].as_ptr();
                let to = to[row * to_stride..][..width].as_mut_ptr();
                for column in (0..width).step_by(S::F32_LANES) {
                    let mask = simd.mask_between_m32s(0, (width - column).min(S::F32_LANES) as u32);
                    // SAFETY: both rows were just sliced, and the mask ends with them.
                    unsafe {
                        let vector = simd.mask_load_ptr_f32s(mask, from.add(column));
                        simd.mask_store_ptr_f32s(mask, to.add(column), vector);
                    }
                }
            }
        }
    }

    isa.arch.dispatch(Rows(from, to, shape));
}
