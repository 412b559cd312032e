//! Convolutions with one filter for each channel.

use fathomer_kernels::depthwise::Depthwise;
use fathomer_kernels::reduce::Reducer;
use fathomer_model::Window;

use super::Work;
use super::planner::Planner;
use super::view::{CHANNELS_LAST, View, row_major};

/// Also gives its cost.
fn geometry(window: &Window, images: &[usize], output: &[usize]) -> (Depthwise, usize) {
    let Window { size, stride, padding, dilation } = *window;
    let [image, positions] = [images, output].map(|shape| [shape[2], shape[3]]);
    (
        Depthwise { image, channels: images[1], size, stride, padding, dilation, positions },
        output.iter().chain(&size).product(),
    )
}

impl Planner {
    pub fn depthwise(
        &mut self,
        window: &Window,
        images: &View,
        filters: &View,
        shape: &[usize],
    ) -> View {
        let (work, cost) = geometry(window, &images.shape, shape);
        self.filtered(Work::Depthwise(work), [images, filters], shape, (shape[0] * shape[2], cost))
    }

    pub fn depthwise_input_gradient(
        &mut self,
        window: &Window,
        gradient: &View,
        filters: &View,
        shape: &[usize],
    ) -> View {
        let (work, cost) = geometry(window, shape, &gradient.shape);
        self.filtered(
            Work::DepthwiseInputGradient(work),
            [gradient, filters],
            shape,
            (shape[0], cost),
        )
    }

    fn filtered(
        &mut self,
        work: Work,
        [images, filters]: [&View; 2],
        shape: &[usize],
        units_and_cost: (usize, usize),
    ) -> View {
        let reads = vec![
            self.dense(images, &CHANNELS_LAST).place(),
            self.dense(filters, &[1, 2, 3, 0]).place(),
        ];
        let out = self.temporary(shape, &CHANNELS_LAST);
        self.step(work, reads, vec![out.place()], units_and_cost);
        out
    }

    pub fn depthwise_filter_gradient(
        &mut self,
        window: &Window,
        images: &View,
        gradient: &View,
    ) -> View {
        let (work, cost) = geometry(window, &images.shape, &gradient.shape);
        let reads = [images, gradient].map(|view| self.dense(view, &CHANNELS_LAST).place());
        let shares = self.temporary(
            &[images.shape[0], work.size[0], work.size[1], work.channels],
            &row_major(4),
        );
        self.step(
            Work::DepthwiseFilterGradient(work),
            reads.to_vec(),
            vec![shares.place()],
            (images.shape[0], cost),
        );
        self.reduce(Reducer::Sum, &shares, &[0]).permuted(&[3, 0, 1, 2])
    }
}
