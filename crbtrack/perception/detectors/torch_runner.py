"""Running a transformers model as fast as the device allows."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.nn.utils.fusion import fuse_conv_bn_weights

from crbtrack.inference.devices import choose_device, has_bfloat16
from crbtrack.perception.detectors.network import Outputs
from crbtrack.perception.detectors.options import Options

# bfloat16 has 8 bits of precision, which would move a box's edge in steps of several pixels.
HEADS = re.compile(r"class_embed|class_labels|score_head|bbox|lqe|sampling_offsets|reference_points")
BATCH_NORM_EPSILON = 1e-5  # the frozen batch norms of transformers have it written into their code


class TorchRunner:
    def __init__(self, model: Any, options: Options) -> None:
        self.device = choose_device(options.device)
        auto = options.precision == "auto"
        self.bfloat16 = has_bfloat16(self.device) if auto else options.precision == "bfloat16"
        self.threads = options.threads
        self.model = model.eval().requires_grad_(False)
        _fold_batch_norms(model)
        model.to(self.device, memory_format=torch.channels_last)
        if self.bfloat16:
            _lower_precision(model, self.device)

    def __call__(self, planes: np.ndarray) -> Outputs:
        if self.threads:  # OpenMP keeps the number for each calling thread
            torch.set_num_threads(self.threads)
        pixels = torch.from_numpy(planes).to(self.device, memory_format=torch.channels_last)
        with torch.inference_mode(), torch.autocast(self.device.type, torch.bfloat16, self.bfloat16):
            result = self.model(pixel_values=pixels, return_dict=True)
        return {name: result[name].float().cpu().numpy() for name in ("logits", "pred_boxes")}


def _fold_batch_norms(model: Any) -> None:
    """A frozen batch norm costs two passes over a feature map, and fits into the convolution before it."""
    for block in list(model.modules()):
        convolution, norm = getattr(block, "convolution", None), getattr(block, "normalization", None)
        if isinstance(convolution, torch.nn.Conv2d) and norm is not None and hasattr(norm, "running_var"):
            convolution.weight, convolution.bias = fuse_conv_bn_weights(
                convolution.weight,
                convolution.bias,
                norm.running_mean,
                norm.running_var,
                getattr(norm, "eps", BATCH_NORM_EPSILON),
                norm.weight,
                norm.bias,
            )
            block.normalization = torch.nn.Identity()


def _lower_precision(model: Any, device: Any) -> None:
    """Convert the weights once, since autocast would do so at every call."""
    layers = (torch.nn.Linear, torch.nn.Conv2d)
    heads = {
        layer
        for name, layer in model.named_modules(remove_duplicate=False)
        if isinstance(layer, layers) and HEADS.search(name)
    }
    for layer in model.modules():
        if layer in heads:
            layer.forward = _in_float32(layer.forward, device)
        elif isinstance(layer, layers):
            layer.to(torch.bfloat16)


def _in_float32(forward: Callable[[Any], Any], device: Any) -> Callable[[Any], Any]:
    def exact(features: Any) -> Any:
        with torch.autocast(device.type, enabled=False):
            return forward(features.float())

    return exact
