//! Where a value's elements lie. Rearranging a tensor changes only this description.

use std::cmp::Reverse;

use fathomer_kernels::strided::Walk;

use super::Place;

#[derive(Clone, Debug, PartialEq)]
pub struct View {
    /// `None` for counting numbers: each element is its own offset, and takes no memory.
    pub buffer: Option<usize>,
    pub offset: usize,
    pub per_index: usize,
    pub shape: Vec<usize>,
    pub strides: Vec<isize>,
}

pub const CHANNELS_LAST: [usize; 4] = [0, 2, 3, 1];

pub fn row_major(rank: usize) -> Vec<usize> {
    (0..rank).collect()
}

impl View {
    /// A whole buffer, with the axes nested in this order, outermost first.
    pub fn dense(buffer: Option<usize>, shape: &[usize], order: &[usize]) -> Self {
        let mut strides = vec![0; shape.len()];
        order.iter().rev().fold(1, |stride, &axis| {
            strides[axis] = stride;
            stride * shape[axis] as isize
        });
        Self { buffer, offset: 0, per_index: 0, shape: shape.to_vec(), strides }
    }

    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn place(&self) -> Place {
        let buffer = self.buffer.expect("counting numbers are stored before a kernel reads them");
        Place { buffer, offset: self.offset, per_index: self.per_index }
    }

    pub fn walk(&self, order: &[usize]) -> Walk {
        Walk::new(order.iter().map(|&axis| (self.shape[axis], self.strides[axis])))
    }

    pub fn is_dense(&self, order: &[usize]) -> bool {
        self.buffer.is_some() && self.walk(order).is_dense()
    }

    /// Whether every element is stored, and stored once.
    pub fn is_stored(&self) -> bool {
        self.buffer.is_some() && self.axes().all(|(_, stride)| stride != 0)
    }

    /// The axes from outermost to innermost. Those of size one keep their places.
    pub fn order(&self) -> Vec<usize> {
        let mut order = row_major(self.shape.len());
        let mut long: Vec<usize> =
            order.iter().copied().filter(|&axis| self.shape[axis] > 1).collect();
        let places = long.clone();
        long.sort_by_key(|&axis| Reverse(self.strides[axis].abs()));
        places.into_iter().zip(long).for_each(|(place, axis)| order[place] = axis);
        order
    }

    fn axes(&self) -> impl DoubleEndedIterator<Item = (usize, isize)> {
        self.shape.iter().copied().zip(self.strides.iter().copied()).filter(|&(size, _)| size > 1)
    }

    pub fn permuted(&self, order: &[usize]) -> Self {
        let (shape, strides) =
            order.iter().map(|&axis| (self.shape[axis], self.strides[axis])).unzip();
        Self { shape, strides, ..*self }
    }

    pub fn broadcast(&self, shape: &[usize]) -> Self {
        let stride =
            |axis: usize| if shape[axis] == self.shape[axis] { self.strides[axis] } else { 0 };
        Self { shape: shape.to_vec(), strides: (0..shape.len()).map(stride).collect(), ..*self }
    }

    pub fn sliced(&self, axis: usize, start: usize, size: usize) -> Self {
        let mut slice = self.clone();
        slice.offset = self.offset.wrapping_add_signed(start as isize * self.strides[axis]);
        slice.shape[axis] = size;
        slice
    }

    /// The most equal runs of its elements, in this order, that each lie in their own equal slice of
    /// a buffer of this length.
    pub fn slices(&self, order: &[usize], len: usize) -> usize {
        let walk = self.walk(order);
        let (size, stride) = walk.outermost();
        let reach = self.offset as isize + walk.offset(self.len() / size - 1);
        if size as isize * stride == len as isize && reach < stride { size } else { 1 }
    }

    /// The step of a sequence that the loop around it is at.
    pub fn at_loop_index(&self) -> Self {
        let (shape, strides) = (self.shape[1..].to_vec(), self.strides[1..].to_vec());
        Self { per_index: self.strides[0] as usize, shape, strides, ..*self }
    }

    /// `None` if the new shape merges axes that are not evenly spaced.
    pub fn reshaped(&self, shape: &[usize]) -> Option<Self> {
        let mut axes = self.axes().rev();
        let mut strides = vec![0; shape.len()];
        // What is left of the evenly spaced run that the new axes are being cut from.
        let (mut left, mut stride) = (1, 0);
        for (axis, &size) in shape.iter().enumerate().rev() {
            while left % size != 0 {
                let (outer_size, outer_stride) = axes.next()?;
                if left == 1 {
                    stride = outer_stride;
                } else if outer_stride != stride * left as isize {
                    return None;
                }
                left *= outer_size;
            }
            strides[axis] = stride;
            (left, stride) = (left / size, stride * size as isize);
        }
        Some(Self { shape: shape.to_vec(), strides, ..*self })
    }
}
