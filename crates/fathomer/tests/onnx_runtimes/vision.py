"""torchvision's models, with weights that let every layer show in the output."""

import torch
from torch import nn
from torchvision import models


def example(model):
    """Fresh statistics would shrink the signal to nothing, and ViT's head starts as zeros."""
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = None
        elif isinstance(module, nn.Linear) and not module.weight.any():
            module.reset_parameters()
    with torch.no_grad():
        model.train()(torch.randn(4, 3, 224, 224))
    return model, torch.randn(1, 3, 224, 224)


def mobilenet():
    return example(models.mobilenet_v3_large())


def efficientnet():
    return example(models.efficientnet_b0())


def vit():
    return example(models.vit_b_16())
