//! He et al.'s residual networks, with the names that torchvision and timm give their layers.

use fathomer_model::{Builder, Conv, Fan, Var, Weights, Window};

use super::images::OVERLAPPING;

#[derive(Clone, Copy, PartialEq)]
pub enum Block {
    /// Two 3×3 convolutions.
    Basic,
    /// 1×1, 3×3 and 1×1, out to four times the width. The 3×3 has the stride.
    Bottleneck,
    /// A bottleneck that normalises before each convolution, and leaves the sum alone.
    Preactivated,
}

pub struct Stages<'a> {
    pub block: Block,
    /// The blocks of each stage. Each stage after the first halves the side and doubles the width.
    pub depths: &'a [usize],
    pub width: usize,
    /// Huang et al.'s stochastic depth: survival falls evenly to a half at the last block.
    pub stochastic: bool,
}

pub fn conv(size: usize, filters: usize) -> Conv {
    Conv::same(size, filters).no_bias()
}

/// Normalises, then pools to half the side.
pub fn stem<'b>(b: &'b Builder, images: Var<'b>, first: Conv) -> Var<'b> {
    b.initialise(Weights::He(Fan::Out));
    let x = images.conv("conv1", first).batch_norm("bn1").relu();
    x.max_pool_over(Window { padding: [1; 2], ..OVERLAPPING })
}

/// The mean of each channel, and the logits.
pub fn head<'b>(b: &'b Builder, x: Var<'b>, classes: usize) -> (Var<'b>, Var<'b>) {
    b.initialise(Weights::FanIn);
    let features = x.mean(&[2, 3]).label("features");
    (features, features.linear("fc", classes).label("logits"))
}

impl Stages<'_> {
    /// As for ImageNet, of width 64.
    pub const fn usual(block: Block, depths: &[usize]) -> Stages<'_> {
        Stages { block, depths, width: 64, stochastic: false }
    }

    /// A whole network with the 7×7 stem: its features and logits.
    pub fn network<'b>(
        &self,
        b: &'b Builder,
        images: Var<'b>,
        classes: usize,
    ) -> (Var<'b>, Var<'b>) {
        head(b, self.apply(b, stem(b, images, conv(7, self.width).stride(2))), classes)
    }

    pub fn apply<'b>(&self, b: &'b Builder, mut x: Var<'b>) -> Var<'b> {
        let (blocks, mut built) = (self.depths.iter().sum::<usize>() as f64, 0.0);
        for (stage, &depth) in self.depths.iter().enumerate() {
            for index in 0..depth {
                built += 1.0;
                let unit = Unit {
                    width: self.width << stage,
                    stride: if stage > 0 && index == 0 { 2 } else { 1 },
                    survival: self.stochastic.then_some(1.0 - 0.5 * built / blocks),
                };
                let name = format!("layer{}.{index}", stage + 1);
                let (kind, channels) = match self.block {
                    Block::Basic => ("BasicBlock", unit.width),
                    _ => ("Bottleneck", 4 * unit.width),
                };
                let prefix = if unit.keeps_shape(x, channels) { "" } else { "Projecting" };
                x = b.block(&name, &format!("{prefix}{kind}"), || match self.block {
                    Block::Basic => unit.basic(x),
                    Block::Bottleneck => unit.bottleneck(x),
                    Block::Preactivated => unit.preactivated(x),
                });
            }
        }
        x
    }
}

#[derive(Clone, Copy)]
struct Unit {
    width: usize,
    stride: usize,
    survival: Option<f64>,
}

impl Unit {
    fn basic(self, x: Var<'_>) -> Var<'_> {
        let sum = self.add(self.shortcut(x, self.width), || {
            let y = x.conv("conv1", conv(3, self.width).stride(self.stride)).batch_norm("bn1");
            y.relu().conv("conv2", conv(3, self.width)).batch_norm("bn2")
        });
        sum.relu()
    }

    fn bottleneck(self, x: Var<'_>) -> Var<'_> {
        let sum = self.add(self.shortcut(x, 4 * self.width), || {
            let y = x.conv("conv1", conv(1, self.width)).batch_norm("bn1").relu();
            let y = y.conv("conv2", conv(3, self.width).stride(self.stride)).batch_norm("bn2");
            y.relu().conv("conv3", conv(1, 4 * self.width)).batch_norm("bn3")
        });
        sum.relu()
    }

    fn preactivated<'b>(self, x: Var<'b>) -> Var<'b> {
        let activate = || x.batch_norm("bn1").relu();
        let branch = |y: Var<'b>| {
            let y = y.conv("conv1", conv(1, self.width)).batch_norm("bn2").relu();
            let y = y.conv("conv2", conv(3, self.width).stride(self.stride)).batch_norm("bn3");
            y.relu().conv("conv3", conv(1, 4 * self.width))
        };
        if self.keeps_shape(x, 4 * self.width) {
            return self.add(x, || branch(activate()));
        }
        let active = activate();
        let projection = conv(1, 4 * self.width).stride(self.stride);
        self.add(active.conv("downsample", projection).label("shortcut"), || branch(active))
    }

    fn keeps_shape(self, x: Var<'_>, channels: usize) -> bool {
        self.stride == 1 && x.size(1) == channels
    }

    fn shortcut(self, x: Var<'_>, channels: usize) -> Var<'_> {
        if self.keeps_shape(x, channels) {
            return x;
        }
        let projected = x.conv("downsample.0", conv(1, channels).stride(self.stride));
        projected.batch_norm("downsample.1").label("shortcut")
    }

    fn add<'b>(self, shortcut: Var<'b>, branch: impl FnOnce() -> Var<'b>) -> Var<'b> {
        match self.survival {
            Some(survival) => shortcut.stochastic_depth("survival", survival, branch),
            None => branch() + shortcut,
        }
    }
}
