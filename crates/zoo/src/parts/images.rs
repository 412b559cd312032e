//! The usual preparations of images, and the recipes that go with them.

use fathomer_data::{Augment, Crop, Flip, ImageSet, Images, Metric, Source};
use fathomer_model::{BATCH, Builder, DType, Var, Window, shape};

use crate::{Goal, Length, Recipe, schedule};

pub const IMAGENET: Images = Images {
    usual: ImageSet::ImageNet,
    side: 224,
    resize: 256,
    normalise: Some([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]),
    augment: Augment { crop: Crop::Resized, flip: Flip::Random, cutout: 0 },
};

pub const CIFAR: Images = Images {
    usual: ImageSet::Cifar10,
    side: 32,
    resize: 32,
    normalise: Some([[0.4914, 0.4822, 0.4465], [0.2023, 0.1994, 0.2010]]),
    augment: Augment { crop: Crop::Shifted(4), flip: Flip::Random, cutout: 0 },
};

pub const MNIST: Images = Images {
    usual: ImageSet::Mnist,
    side: 28,
    resize: 28,
    normalise: None,
    augment: Augment::NONE,
};

pub const MIRRORED: Augment = Augment { flip: Flip::Random, ..Augment::NONE };

/// The small versions of the ImageNet models stop long before they could learn images by heart.
pub const SMALL: Images = Images { augment: MIRRORED, ..CIFAR };
pub const SMALL_GOAL: Goal = Goal::new(Metric::Top1, Some(0.55), Length::Samples(500_000), 40)
    .scheduled(schedule::warm_then_linear);

/// Three by three, two apart.
pub const OVERLAPPING: Window = Window::new([3; 2], [2; 2], [0; 2]);

pub const fn imagenet_goal(top5: Option<f64>) -> Goal {
    Goal::new(Metric::Top5, top5, Length::Epochs(90.0), 90).scheduled(schedule::in_thirds)
}

/// The batch's images, at the size that the recipe's source gives them.
pub fn input<'b>(b: &'b Builder, recipe: &Recipe) -> Var<'b> {
    let Source::Images(Images { usual, side, .. }) = recipe.source() else {
        unreachable!("the workload's source is of images")
    };
    b.input("images", DType::F32, shape![BATCH, usual.channels(), side, side])
}
