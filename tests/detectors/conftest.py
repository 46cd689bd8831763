"""Small ONNX networks whose right answers are known by construction."""

import numpy as np
import pytest


@pytest.fixture
def onnx_file(tmp_path):
    """Writes a network that gives `outputs` for an image whose first pixel arrives as `expects`.

    For any other pixel it gives those in `gated`, which hold nobody, so wrong preprocessing is noticed.
    """
    pytest.importorskip("onnxruntime", reason="needs the onnx extra")
    onnx = pytest.importorskip("onnx", reason="needs onnx: pip install onnx")
    from onnx import helper, numpy_helper

    def write(
        outputs,
        *,
        shape=(1, 3, 64, 96),
        expects=None,
        gated=None,
        dtype=np.float32,
        inputs=(),
        nodes=(),
        metadata=None,
        name="model.onnx",
    ):
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        constants = {
            "start": np.array([0, 0, 0, 0]),
            "stop": np.array([1, 3, 1, 1]),
            "limit": np.float32(0.02),
        }
        constants["expected"] = np.array(expects or [0, 0, 0], np.float32).reshape(1, 3, 1, 1)
        steps = [
            helper.make_node("Slice", ["images", "start", "stop"], ["pixel"]),
            helper.make_node("Cast", ["pixel"], ["exact"], to=onnx.TensorProto.FLOAT),
            helper.make_node("Sub", ["exact", "expected"], ["error"]),
            helper.make_node("ReduceL1", ["error"], ["distance"], keepdims=0),
            helper.make_node("Less", ["distance", "limit"], ["right"]),
        ]
        made = {output for _, _, output in nodes}
        for output, values in outputs.items():
            values = np.asarray(values)
            constants[f"{output}_right"] = values = (
                values.astype(dtype) if values.dtype.kind == "f" else values
            )
            wrong = (gated or {}).get(output, values)
            constants[f"{output}_wrong"] = np.asarray(wrong, values.dtype)
            if output not in made:
                steps.append(
                    helper.make_node("Where", ["right", f"{output}_right", f"{output}_wrong"], [output])
                )
        for operator, sources, output in nodes:
            extra = {"Cast": {"to": kind}, "Concat": {"axis": 1}}.get(operator, {})
            steps.append(helper.make_node(operator, sources, [output], **extra))

        def declared(name, dtype, shape):
            return helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
            )

        graph = helper.make_graph(
            steps,
            "detector",
            [declared("images", dtype, shape), *(declared(*each) for each in inputs)],
            [declared(key, constants[f"{key}_right"].dtype, np.shape(each)) for key, each in outputs.items()],
            [numpy_helper.from_array(np.asarray(values), key) for key, values in constants.items()],
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
        helper.set_model_props(model, metadata or {})
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        onnx.save(model, path)
        return path

    return write
