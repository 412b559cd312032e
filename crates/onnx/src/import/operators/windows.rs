//! How a window slides, and convolutions.

use fathomer_model::{Layer, Window};

use crate::import::Outcome;
use crate::import::node::{Node, size, sizes};
use crate::import::value::Value;

/// A window along one axis.
#[derive(Clone, Copy)]
pub struct Slide {
    pub extent: usize,
    pub size: usize,
    pub stride: usize,
    pub dilation: usize,
    pub pads: [usize; 2],
    pub positions: usize,
}

impl Slide {
    const NONE: Self =
        Self { extent: 1, size: 1, stride: 1, dilation: 1, pads: [0, 0], positions: 1 };

    fn span(&self) -> usize {
        (self.size - 1) * self.dilation + 1
    }

    /// The padding that its windows really reach, which may pass the file's.
    pub fn reach(&self) -> [usize; 2] {
        [
            self.pads[0],
            ((self.positions - 1) * self.stride + self.span())
                .saturating_sub(self.pads[0] + self.extent),
        ]
    }

    /// Whether the padding before, on both sides, gives the same windows.
    pub fn is_even(&self) -> bool {
        (self.extent + 2 * self.pads[0])
            .checked_sub(self.span())
            .is_some_and(|room| room / self.stride + 1 == self.positions)
    }
}

fn listed(node: &Node<'_, '_>, name: &str, count: usize, default: i64) -> Outcome<Vec<usize>> {
    let given = node
        .ints(name)?
        .filter(|given| !given.is_empty())
        .map_or(vec![default; count], <[i64]>::to_vec);
    if given.len() == count {
        sizes(&given, default)
    } else {
        Err(format!("`{name}` needs {count} numbers"))
    }
}

/// For each axis after the channels. `positions` is left at one.
fn settings(node: &Node<'_, '_>, x: Value<'_>, kernel: Option<&[usize]>) -> Outcome<Vec<Slide>> {
    let (shape, stated) =
        (x.shape(), node.ints("kernel_shape")?.map(|given| sizes(given, 1)).transpose()?);
    let kernel = kernel
        .or(stated.as_deref())
        .filter(|kernel| stated.as_ref().is_none_or(|stated| stated == kernel));
    let kernel = kernel.filter(|kernel| {
        !kernel.is_empty() && kernel.len() + 2 == shape.len() && !kernel.contains(&0) && x.len() > 0
    });
    let kernel = kernel.ok_or_else(|| format!("its window does not fit {shape:?}"))?;
    let count = kernel.len();
    let (strides, dilations, pads) = (
        listed(node, "strides", count, 1)?,
        listed(node, "dilations", count, 1)?,
        listed(node, "pads", 2 * count, 0)?,
    );
    let is_stated = node.word("auto_pad", "NOTSET")? == "NOTSET";
    let slide = |at: usize| {
        let pads = if is_stated { [pads[at], pads[at + count]] } else { [0, 0] };
        Slide {
            extent: shape[at + 2],
            size: kernel[at],
            stride: strides[at],
            dilation: dilations[at],
            pads,
            positions: 1,
        }
    };
    Ok((0..count).map(slide).collect())
}

/// `None` unless the padding is left to the runtime.
fn shared_out(node: &Node<'_, '_>, total: usize) -> Outcome<Option<[usize; 2]>> {
    Ok(match node.word("auto_pad", "NOTSET")? {
        "SAME_UPPER" => Some([total / 2, total - total / 2]),
        "SAME_LOWER" => Some([total - total / 2, total / 2]),
        _ => None,
    })
}

pub fn slides(node: &Node<'_, '_>, x: Value<'_>, kernel: Option<&[usize]>) -> Outcome<Vec<Slide>> {
    let rounds_up = node.flag("ceil_mode")? && node.word("auto_pad", "NOTSET")? == "NOTSET";
    let place = |slide: Slide| {
        let Slide { extent, stride, .. } = slide;
        let pads = shared_out(
            node,
            ((extent.div_ceil(stride) - 1) * stride + slide.span()).saturating_sub(extent),
        )?
        .unwrap_or(slide.pads);
        let slack = if rounds_up { stride - 1 } else { 0 };
        let steps = (extent + pads[0] + pads[1] + slack)
            .checked_sub(slide.span())
            .ok_or("its window is larger than its input")?
            / stride;
        // A window that would begin in the padding after the input is dropped.
        Ok(Slide {
            pads,
            positions: steps + usize::from(!rounds_up || steps * stride < extent + pads[0]),
            ..slide
        })
    };
    settings(node, x, kernel)?.into_iter().map(place).collect()
}

/// Runs a layer of images on a sequence too, as an image of one row.
pub fn as_image<'g>(
    x: Value<'g>,
    slides: &[Slide],
    run: impl FnOnce(Value<'g>, [Slide; 2]) -> Outcome<Value<'g>>,
) -> Outcome<Value<'g>> {
    match *slides {
        [across] => run(x.respan(2..2, &[1])?, [Slide::NONE, across])?.respan(2..3, &[]),
        [down, across] => run(x, [down, across]),
        _ => Err(format!("it is over {} axes", slides.len())),
    }
}

/// Pads the image with `value` itself where the window cannot.
pub fn window<'g>(
    x: Value<'g>,
    slides: [Slide; 2],
    can_pad: impl Fn(&Slide) -> bool,
    value: f64,
) -> Outcome<(Value<'g>, Window)> {
    let is_own = |slide: &Slide| slide.is_even() && can_pad(slide);
    let padded =
        x.pad(&slides.map(|slide| if is_own(&slide) { [0, 0] } else { slide.reach() }), value)?;
    let padding = slides.map(|slide| if is_own(&slide) { slide.pads[0] } else { 0 });
    Ok((
        padded,
        Window {
            size: slides.map(|it| it.size),
            stride: slides.map(|it| it.stride),
            padding,
            dilation: slides.map(|it| it.dilation),
        },
    ))
}

fn filters<'g>(weight: Value<'g>, slides: [Slide; 2]) -> Outcome<Value<'g>> {
    weight.respan(2..weight.rank(), &slides.map(|slide| slide.size))
}

pub fn conv<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let (x, weight) = (node.input(0)?, node.input(1)?);
    let slides = slides(node, x, Some(weight.shape().get(2..).unwrap_or_default()))?;
    if weight.shape()[1] * size(node.int("group", 1)?, 1)? != x.shape()[1] {
        return Err(format!("its groups do not make up {} channels", x.shape()[1]));
    }
    as_image(x, &slides, |x, slides| {
        let (x, window) = window(x, slides, |_| true, 0.0)?;
        x.then(
            Layer::Conv2d(window),
            &Vec::from_iter([filters(weight, slides)?].into_iter().chain(node.optional(2))),
        )
    })
}

pub fn conv_transpose<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let (x, weight) = (node.input(0)?, node.input(1)?);
    let mut slides = settings(node, x, Some(weight.shape().get(2..).unwrap_or_default()))?;
    let extras = listed(node, "output_padding", slides.len(), 0)?;
    let whole = |slide: &Slide| (slide.extent - 1) * slide.stride + slide.size;
    for (slide, extra) in slides.iter_mut().zip(extras) {
        slide.pads = shared_out(node, (slide.size + extra).saturating_sub(slide.stride))?
            .unwrap_or(slide.pads);
        slide.positions = (whole(slide) + extra)
            .checked_sub(slide.pads[0] + slide.pads[1])
            .ok_or("its pads leave nothing")?;
        if shared_out(node, 0)?.is_some() && slide.positions != slide.extent * slide.stride {
            return Err("its window is smaller than its stride, with auto_pad".into());
        }
    }
    as_image(x, &slides, |x, slides| {
        let (size, stride, weight) =
            (slides.map(|it| it.size), slides.map(|it| it.stride), filters(weight, slides)?);
        if slides.iter().all(|slide| slide.positions + 2 * slide.pads[0] == whole(slide)) {
            let layer =
                Layer::ConvTranspose2d(Window::new(size, stride, slides.map(|it| it.pads[0])));
            return x.then(layer, &Vec::from_iter([weight].into_iter().chain(node.optional(2))));
        }
        let all = x.then(Layer::ConvTranspose2d(Window::new(size, stride, [0, 0])), &[weight])?;
        let all = all.pad(
            &slides
                .map(|slide| [0, (slide.pads[0] + slide.positions).saturating_sub(whole(&slide))]),
            0.0,
        )?;
        let cut = (0..2).try_fold(all, |all, axis| {
            all.slice(axis + 2, slides[axis].pads[0], slides[axis].positions)
        })?;
        node.optional(2).map_or(Ok(cut), |bias| cut.add(bias.reshape(&[bias.len(), 1, 1])?))
    })
}
