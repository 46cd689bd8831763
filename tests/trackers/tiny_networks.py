"""ONNX files with the inputs and outputs of OpenCV's network trackers, which follow a red box on grey."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

REDNESS = np.array([0, -1, 1])  # of blue, green and red


def node(kind, inputs, output, **attributes):
    return helper.make_node(kind, inputs.split(), [output], **attributes)


def save(path, nodes, inputs, outputs, **constants):
    def described(shapes):
        return [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shapes[name]) for name in shapes]

    values = [numpy_helper.from_array(np.float32(value), name) for name, value in constants.items()]
    graph = helper.make_graph(nodes, path.stem, described(inputs), described(outputs), values)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 11)], ir_version=7), path)
    return str(path)


def vit(folder):
    nodes = [
        node("Abs", "search", "contrast"),  # OpenCV 4 and 5 give its channels different signs
        node("AveragePool", "contrast", "cells", kernel_shape=[16, 16], strides=[16, 16]),
        node("AveragePool", "template", "unused", kernel_shape=[8, 8], strides=[8, 8]),
        node("Concat", "cells unused", "both", axis=1),
        node("AveragePool", "both", "bodies", kernel_shape=[5, 3], pads=[2, 1, 2, 1]),
        node("Conv", "bodies ones threshold", "logits", kernel_shape=[1, 1]),
        node("Sigmoid", "logits", "output1"),
        node("Conv", "both zeros size", "output2", kernel_shape=[1, 1]),
        node("Conv", "both zeros offset", "output3", kernel_shape=[1, 1]),
    ]
    net = save(
        folder / "vit.onnx",
        nodes,
        {"template": [1, 3, 128, 128], "search": [1, 3, 256, 256]},
        {"output1": [1, 1, 16, 16], "output2": [1, 2, 16, 16], "output3": [1, 2, 16, 16]},
        ones=np.r_[1, 1, 1, 0, 0, 0].reshape(1, 6, 1, 1),
        threshold=[-2],
        zeros=np.zeros((2, 6, 1, 1)),
        size=[0.25 / 2**0.5, 0.25 * 2**0.5],  # a box twice as high as wide, in a window of four sides
        offset=[0.5, 0.5],
    )
    return {"net": net}


def nano(folder):
    pool = node("AveragePool", "input", "output", kernel_shape=[15, 15], strides=[16, 16])
    backbone = save(
        folder / "backbone.onnx", [pool], {"input": [1, 3, "h", "w"]}, {"output": [1, 3, "r", "c"]}
    )
    nodes = [
        node("MaxPool", "input1", "unused", kernel_shape=[9, 9], pads=[8, 8, 8, 8]),
        node("Concat", "input2 unused", "both", axis=1),
        node("AveragePool", "both", "bodies", kernel_shape=[5, 3], pads=[2, 1, 2, 1]),
        node("Conv", "bodies red threshold", "output1", kernel_shape=[1, 1]),
        node("Conv", "both zeros sides", "output2", kernel_shape=[1, 1]),
    ]
    neckhead = save(
        folder / "neckhead.onnx",
        nodes,
        {"input1": [1, 3, 8, 8], "input2": [1, 3, 16, 16]},
        {"output1": [1, 2, 16, 16], "output2": [1, 4, 16, 16]},
        red=np.r_[np.zeros(6), REDNESS[::-1] / 30, 0, 0, 0].reshape(2, 6, 1, 1),
        threshold=[0, -4],
        zeros=np.zeros((4, 6, 1, 1)),
        sides=[14, 35, 30, 51],  # off centre, as its grid is by half a cell
    )
    return {"backbone": backbone, "neckhead": neckhead}


def dasiamrpn(folder):
    """The two kernel networks make the weights of the main one's last layers."""
    nodes = [
        node("Conv", "input red", "redness", kernel_shape=[1, 1]),
        node("Conv", "redness bell", "cells", kernel_shape=[103, 103], strides=[8, 8]),
        node("Conv", "cells copies", "63", kernel_shape=[1, 1]),
        node("Conv", "63 shifts", "65", kernel_shape=[4, 4]),
        node("Conv", "65 same", "66", kernel_shape=[1, 1]),
        node("Conv", "63 classes threshold", "68", kernel_shape=[4, 4]),
    ]
    files = {
        "model": save(
            folder / "model.onnx",
            nodes,
            {"input": [1, 3, "h", "w"]},
            {"66": [1, 20, "r", "c"], "68": [1, 10, "r", "c"]},
            red=REDNESS.reshape(1, 3, 1, 1) / 255,
            bell=np.outer(np.hanning(103), np.hanning(103)).reshape(1, 1, 103, 103) / 51**2,
            threshold=np.repeat([0, -6], 5),
            copies=np.ones((256, 1, 1, 1)),
            shifts=np.zeros((20, 256, 4, 4)),
            same=np.eye(20).reshape(20, 20, 1, 1),
            classes=np.zeros((10, 256, 4, 4)),
        )
    }
    for name, biases in {"kernel_r1": np.zeros(20), "kernel_cls1": np.repeat([0, 0.003], 5)}.items():
        count = 256 * len(biases)
        files[name] = save(
            folder / f"{name}.onnx",
            [
                node("Conv", "input squeeze", "one", kernel_shape=[1, 1]),
                node("Conv", "one zeros biases", "output", kernel_shape=[1, 1]),
            ],
            {"input": [1, 256, 4, 4]},
            {"output": [1, count, 4, 4]},
            squeeze=np.zeros((1, 256, 1, 1)),
            zeros=np.zeros((count, 1, 1, 1)),
            biases=np.repeat(biases, 256),
        )
    return files
