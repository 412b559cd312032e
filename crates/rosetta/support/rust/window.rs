//! How a convolution or a pool slides over an image.

/// Each pair is of rows and columns. Padding is on both sides.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub size: [usize; 2],
    pub stride: [usize; 2],
    pub padding: [usize; 2],
    pub dilation: [usize; 2],
    pub groups: usize,
}

/// Two numbers, or one for both.
pub trait Pair {
    fn pair(self) -> [usize; 2];
}

impl Pair for usize {
    fn pair(self) -> [usize; 2] {
        [self; 2]
    }
}

impl Pair for [usize; 2] {
    fn pair(self) -> [usize; 2] {
        self
    }
}

impl Window {
    pub fn new(size: impl Pair) -> Self {
        Self { size: size.pair(), stride: [1; 2], padding: [0; 2], dilation: [1; 2], groups: 1 }
    }

    pub fn stride(self, stride: impl Pair) -> Self {
        Self { stride: stride.pair(), ..self }
    }

    pub fn padding(self, padding: impl Pair) -> Self {
        Self { padding: padding.pair(), ..self }
    }

    pub fn dilation(self, dilation: impl Pair) -> Self {
        Self { dilation: dilation.pair(), ..self }
    }

    pub fn groups(self, groups: usize) -> Self {
        Self { groups, ..self }
    }

    /// From its first tap to its last.
    pub fn span(&self, axis: usize) -> usize {
        (self.size[axis] - 1) * self.dilation[axis] + 1
    }

    /// How many places it has along an axis of this size, before padding.
    pub fn positions(&self, axis: usize, extent: usize) -> usize {
        (extent + 2 * self.padding[axis] - self.span(axis)) / self.stride[axis] + 1
    }
}
