"""ONNX as PyTorch exports it and ONNX Runtime quantizes it."""

from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from format_harness import assert_has_parameters, assert_has_values, parameters_of, randomized
from harness import counts_of, dump, run
from onnx import TensorProto, helper, numpy_helper
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from safetensors.torch import load_file
from torch import nn

pytestmark = pytest.mark.filterwarnings("ignore")


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv1d(3, 4, 3, padding=1)
        self.blocks = nn.Sequential(nn.Sequential(nn.Linear(40, 48), nn.LayerNorm(48)), nn.Linear(48, 8, bias=False))

    def forward(self, x):
        return self.blocks(self.conv(x).clamp(-3, 3) * 0.5)


def exported(model, path, example=None, **options):
    path.parent.mkdir(exist_ok=True)
    torch.onnx.export(
        model,
        (torch.randn(2, 3, 40) if example is None else example,),
        path,
        input_names=["x"],
        **{"dynamo": False} | options,
    )
    return path


def save_graph(path, nodes, initializers, outputs=(), **options):
    results = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
    graph = helper.make_graph(nodes, "graph", [], results, initializers, **options)
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), path)
    return path


def outputs_of(path, **inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return torch.from_numpy(onnxruntime.InferenceSession(path, options).run(None, inputs)[0])


@pytest.mark.parametrize("dynamo", [False, True])
def test_an_export_converts_back_to_the_models_own_state_dict(dynamo, tmp_path):
    model = randomized(Network())
    path = exported(model, tmp_path / "in/model.onnx", dynamo=dynamo)
    assert_has_parameters(path, parameters_of(model), tmp_path, 0, in_window=dynamo)
    run("convert", path.parent, "-o", tmp_path / "out.safetensors")
    assert not Network().load_state_dict(load_file(tmp_path / "out.safetensors"), strict=False).missing_keys


def test_external_data_that_is_missing_short_or_elsewhere(tmp_path):
    path, data = tmp_path / "in/model.onnx", tmp_path / "in/weights"
    onnx.save(
        onnx.load(exported(model := randomized(Network()), path)), path, save_as_external_data=True, location=data.name
    )
    assert_has_parameters(path, parameters_of(model), tmp_path, 0)
    assert "source" in run("convert", path, "-o", tmp_path / "x.pt", "--save-recipe", data, "--force", status=1).stderr
    data.write_bytes(data.read_bytes()[:-8])
    assert "truncated" in run("inspect", path, status=1).stderr
    data.unlink()
    assert "weights is missing" in run("inspect", path, status=1).stderr
    path.write_bytes(path.read_bytes().replace(b"weights", b"../seen"))
    assert "no file of this folder" in run("inspect", path, status=1).stderr


def test_a_cut_file_is_called_truncated(tmp_path):
    path = exported(Network(), tmp_path / "model.onnx")
    path.write_bytes(path.read_bytes()[:5000])
    assert "truncated" in run("inspect", path, status=1).stderr


@pytest.mark.parametrize("raw", [False, True])
def test_every_element_type_in_either_field(raw, tmp_path):
    names = "FLOAT DOUBLE FLOAT16 BFLOAT16 FLOAT8E4M3FN FLOAT8E5M2 FLOAT4E2M1 "
    names += "INT8 UINT8 INT16 INT32 INT64 UINT32 INT4 UINT4 INT2"
    tensors, expected = [], {}
    for name in names.split():
        kind, values = (
            getattr(TensorProto, name),
            np.array([[0, 1, -2], [-1, 1, 0], [1, -2, -1]]) % (3 if name[0] == "U" else 99),
        )
        values = np.where(values > 50, values - 99, values).astype(helper.tensor_dtype_to_np_dtype(kind))
        tensors.append(numpy_helper.from_array(values, name) if raw else helper.make_tensor(name, kind, [3, 3], values))
        expected[name] = torch.from_numpy(numpy_helper.to_array(tensors[-1]).astype(np.float32))
    assert_has_values(save_graph(tmp_path / "a.onnx", [], tensors), expected, tmp_path, 0)


def test_subgraphs_constants_and_sparse_tensors(tmp_path):
    def branch(value):
        node = helper.make_node("MatMul", ["outer", "w"], ["y"])
        return helper.make_graph(
            [node], "branch", [], [], [numpy_helper.from_array(np.full((2, 2), value, np.float32), "w")]
        )

    nodes = [
        helper.make_node("If", ["c"], ["z"], then_branch=branch(1), else_branch=branch(2)),
        helper.make_node("Constant", [], ["kernel"], value=numpy_helper.from_array(np.ones(5, np.float32))),
        helper.make_node("BatchNormalization", ["x", "kernel", "kernel", "mean", "mean"], ["n"]),
    ]
    parts = numpy_helper.from_array(np.array([7, 9], np.float32), "outer"), numpy_helper.from_array(np.array([1, 4]))
    mean = numpy_helper.from_array(np.ones(5, np.float32), "mean")
    path = save_graph(
        tmp_path / "a.onnx", nodes, [mean], sparse_initializer=[helper.make_sparse_tensor(*parts, [3, 2])]
    )
    assert counts_of(path)["total"] == 4 + 4 + 5 + 6
    assert dump(path, "outer", tmp_path).tolist() == [[0, 7], [0, 0], [9, 0]]


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("method", ["QDQ", "QOperator", "dynamic"])
def test_eight_bit_weights_are_near_the_originals(method, per_channel, tmp_path):
    model, path = randomized(Network()), tmp_path / "a.onnx"
    whole, samples = exported(model, tmp_path / "whole.onnx"), iter([{"x": torch.randn(2, 3, 40).numpy()}])
    if method == "dynamic":
        quantization.quantize_dynamic(whole, path, per_channel=per_channel, weight_type=quantization.QuantType.QUInt8)
    else:
        reader = SimpleNamespace(get_next=lambda: next(samples, None))
        quantization.quantize_static(
            whole, path, reader, quantization.QuantFormat[method], ["Conv", "MatMul"], per_channel
        )
    assert_has_parameters(path, parameters_of(model), tmp_path, 1e-2)


@pytest.mark.parametrize(
    ("kind", "axis", "block"), [("INT4", 0, 2), ("UINT4", -1, 3), ("INT8", 0, 0), ("FLOAT8E4M3FN", 1, 0)]
)
def test_dequantize_linear_as_onnx_runtime_computes_it(kind, axis, block, tmp_path):
    def codes(name, shape):
        values = np.random.default_rng(0).integers(0, 7, shape) * (kind != "FLOAT8E4M3FN" or name == "w")
        return numpy_helper.from_array(values.astype(helper.tensor_dtype_to_np_dtype(getattr(TensorProto, kind))), name)

    layout = [5, 7]
    layout[axis] = -(-layout[axis] // max(block, 1))
    layout = layout if block else [layout[axis]]
    node = helper.make_node("DequantizeLinear", ["w", "s", "z"], ["y"], axis=axis, block_size=block)
    tensors = [codes("w", [5, 7]), codes("z", layout), numpy_helper.from_array(torch.rand(layout).numpy(), "s")]
    path = save_graph(tmp_path / "a.onnx", [node], tensors, ["y"])
    assert_has_parameters(path, {"w": outputs_of(path)}, tmp_path)


@pytest.mark.parametrize(("bits", "symmetric"), [(4, False), (4, True), (8, False), (2, False)])
def test_matmul_nbits_has_the_values_that_onnx_runtime_multiplies_by(bits, symmetric, tmp_path):
    whole = exported(nn.Linear(80, 24, bias=False), tmp_path / "whole.onnx", torch.eye(80)[None])
    quantizer = MatMulNBitsQuantizer(onnx.load(whole), bits, 32, symmetric)
    quantizer.process()
    onnx.save(quantizer.model.model, path := tmp_path / "a.onnx")
    assert_has_parameters(path, {"weight": outputs_of(path, x=torch.eye(80)[None].numpy())[0].T}, tmp_path, 1e-5)


def test_a_packed_embedding(tmp_path):
    whole = exported(nn.Embedding(9, 64), tmp_path / "whole.onnx", torch.arange(9))
    quantizer = MatMulNBitsQuantizer(onnx.load(whole), 4, 32, op_types_to_quantize=("Gather",))
    quantizer.process()
    onnx.save(quantizer.model.model, path := tmp_path / "a.onnx")
    assert_has_parameters(path, {"weight": outputs_of(path, x=np.arange(9))}, tmp_path)


def test_integers_that_no_known_operator_reads_put_the_count_in_doubt(tmp_path):
    path = save_graph(
        tmp_path / "a.onnx",
        [helper.make_node("Odd", ["w"], ["y"])],
        [numpy_helper.from_array(np.ones((4, 4), np.uint8), "w")],
    )
    assert not counts_of(path)["exact"]


@pytest.mark.parametrize("dynamo", [False, True])
@pytest.mark.parametrize("kind", ["tied", "equal", "folded"])
def test_what_an_exporter_rewrote_is_counted_right_or_in_doubt(kind, dynamo, tmp_path):
    nn, inputs = torch.nn, torch.arange(6).view(2, 3)
    model = randomized(nn.Sequential(nn.Embedding(50, 32), nn.Linear(32, 32), nn.Linear(32, 50, bias=False)))
    model[2].weight = model[0].weight
    if kind == "equal":
        model, inputs = nn.Sequential(nn.LayerNorm(8), nn.Linear(8, 8), nn.LayerNorm(8)).eval(), torch.ones(2, 8)
    if kind == "folded":
        model = randomized(nn.Sequential(nn.Conv2d(3, 8, 3, bias=False), nn.BatchNorm2d(8)))
        inputs = torch.ones(1, 3, 8, 8)
    torch.onnx.export(model, (inputs,), tmp_path / "a.onnx", dynamo=dynamo)
    counts = counts_of(tmp_path / "a.onnx")
    assert counts["total"] == sum(values.numel() for values in model.parameters()) or not counts["exact"]
    if kind == "equal" and not dynamo:
        run("convert", tmp_path / "a.onnx", "-o", tmp_path / "a.safetensors")
        torch.testing.assert_close(load_file(tmp_path / "a.safetensors"), model.state_dict())
