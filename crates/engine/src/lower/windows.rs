//! Convolutions, average pooling, and the padding and striding that they are built from.

use fathomer_model::Window;

use crate::graph::{Builder, Op, Type, Value};

/// The primitive takes filters that are dense and not dilated, or else one for each channel.
pub fn conv(b: &Builder, window: Window, [x, filters]: [Value; 2], shape: &[usize]) -> Value {
    let (channels, each) = (b.shape(x)[1], b.shape(filters)[1]);
    let groups = channels / each;
    if window.dilation == [1, 1] && groups == 1 || each == 1 && groups > 1 && shape[1] == channels {
        return b.op(Op::Conv(window), &[x, filters], Type::float(shape));
    }
    if groups == 1 {
        return dilated(b, window, [x, filters], shape);
    }
    let own = [shape[0], shape[1] / groups, shape[2], shape[3]];
    let group = |at: usize| {
        conv(
            b,
            window,
            [b.slice(x, 1, at * each, each), b.slice(filters, 0, at * own[1], own[1])],
            &own,
        )
    };
    b.concat(&Vec::from_iter((0..groups).map(group)), 1)
}

/// What each tap sees is laid side by side as channels, so no product is spent on the gaps.
fn dilated(b: &Builder, window: Window, [x, filters]: [Value; 2], shape: &[usize]) -> Value {
    let padded = (0..2).fold(x, |x, axis| pad(b, x, axis + 2, [window.padding[axis]; 2], 0.0));
    let seen = |tap: usize| {
        let tap = [tap / window.size[1], tap % window.size[1]];
        (0..2).fold(padded, |x, axis| {
            strided(
                b,
                x,
                axis + 2,
                tap[axis] * window.dilation[axis],
                window.stride[axis],
                shape[axis + 2],
            )
        })
    };
    let patches = b.concat(&Vec::from_iter((0..window.size[0] * window.size[1]).map(seen)), 1);
    let filters =
        b.reshape(b.permute(filters, &[0, 2, 3, 1]), &[shape[1], b.shape(patches)[1], 1, 1]);
    b.op(Op::Conv(Window::tiles(1)), &[patches, filters], Type::float(shape))
}

pub fn average_pool(b: &Builder, x: Value, window: Window, pooled: &[usize]) -> Value {
    let &[images, channels, rows, columns] = pooled else { unreachable!("typing demands images") };
    let [down, across] = window.size;
    if window.stride != window.size || window.padding != [0, 0] {
        let filters =
            b.fill(((down * across) as f64).recip(), Type::float([channels, 1, down, across]));
        return conv(b, window, [x, filters], pooled);
    }
    // In the order of axes that images lie in, so that cutting them into tiles moves nothing.
    let x =
        b.slice(b.slice(b.permute(x, &[0, 2, 3, 1]), 1, 0, rows * down), 2, 0, columns * across);
    let means = b.mean(b.reshape(x, &[images, rows, down, columns, across, channels]), &[2, 4]);
    b.permute(b.reshape(means, &[images, rows, columns, channels]), &[0, 3, 1, 2])
}

pub fn pad(b: &Builder, x: Value, axis: usize, [before, after]: [usize; 2], value: f64) -> Value {
    let margin = |size: usize| {
        let mut ty = b.ty(x);
        ty.shape[axis] = size;
        (size > 0).then(|| b.fill(value, ty))
    };
    b.concat(&Vec::from_iter([margin(before), Some(x), margin(after)].into_iter().flatten()), axis)
}

/// `count` elements, `step` apart: one column of the axis folded into rows of that width.
pub fn strided(
    b: &Builder,
    x: Value,
    axis: usize,
    start: usize,
    step: usize,
    count: usize,
) -> Value {
    if step == 1 || count == 1 {
        return b.slice(x, axis, start, count);
    }
    let mut shape = b.shape(x);
    let x = pad(b, x, axis, [0, (count * step).saturating_sub(shape[axis])], 0.0);
    let first = start.min(b.shape(x)[axis] - count * step);
    shape[axis] = count;
    let folded = [&shape[..=axis], &[step], &shape[axis + 1..]].concat();
    let rows = b.reshape(b.slice(x, axis, first, count * step), &folded);
    b.reshape(b.slice(rows, axis + 1, start - first, 1), &shape)
}
