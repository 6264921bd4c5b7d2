"""Models from ONNX's own text format."""

import numpy as np
import onnx

import gradfuse as gf


def parsed(text, opset=21, **initializers):
    header = f'<ir_version: 10, opset_import: ["" : {opset}, "own" : 1]>'
    model = onnx.parser.parse_model(header + text)
    for name, value in initializers.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    return model


def saved(folder, model, name="model.onnx"):
    (folder / name).write_bytes(model.SerializeToString())
    return folder / name


def loaded(folder, text, opset=21, **initializers):
    return gf.onnx.load(saved(folder, parsed(text, opset, **initializers)))


def floats(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


DENSE = """
dense (float[batch, 3] x) => (float[batch, 2] y) {
    sums = Gemm(x, weight, bias)
    y = Tanh(sums)
}"""


def dense():
    return parsed(DENSE, weight=floats(3, 2), bias=floats(2))


def dense_by_hand(x):
    return np.tanh(x @ floats(3, 2) + floats(2))
