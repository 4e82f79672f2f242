"""PyTorch's formats and tensor layouts, judged by PyTorch."""

import argparse
import io
import pickle
import struct
import sys
import zipfile

import numpy as np
import pytest
import torch
from harness import assert_reads, assert_same, counts_of, dump, report, run, small_network, tensors_of, total_of
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn.utils import prune

pytestmark = pytest.mark.filterwarnings("ignore")


def views():
    base = torch.randn(30, 90, 70)
    return {
        "permuted": base.permute(2, 0, 1),
        "slice": base[3:9:2, 5:, ::3],
        "half": base[0].bfloat16().t(),
        "long": torch.arange(-5, 5) * 2**40,
        "complex": torch.randn(3, dtype=torch.complex64),
    }


def rezip(path, change=lambda name, data: data, **options):
    with zipfile.ZipFile(io.BytesIO(path.read_bytes())) as source, zipfile.ZipFile(path, "w", **options) as copy:
        for name in source.namelist():
            with copy.open(name, "w", force_zip64=True) as entry:
                entry.write(change(name, source.read(name)))


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_the_format_before_zip(protocol, tmp_path):
    tensors = views()
    torch.save(tensors, tmp_path / "a.gguf", pickle_protocol=protocol, _use_new_zipfile_serialization=False)
    assert_reads(tmp_path / "a.gguf", tensors, tmp_path)


def test_a_file_from_python_2(tmp_path):
    def text(value):
        return b"U" + bytes([len(value)]) + value

    def pair(name, view):
        storage = (
            b"(" + text(b"storage") + b"ctorch\nFloatStorage\n" + text(b"7") + text(b"cuda:0") + b"L6L\n" + view + b"tQ"
        )
        return b"](" + text(name) + b"ctorch._utils\n_rebuild_tensor\n(" + storage + b"I1\n\x8a\x01\x02\x85K\x01\x85tRe"

    pairs = pair("café".encode(), b"N") + pair(b"view", b"(" + text(b"8") + b"K\x03K\x03t")
    head = [torch.serialization.MAGIC_NUMBER, torch.serialization.PROTOCOL_VERSION, {"little_endian": True}]
    (tmp_path / "old.pth").write_bytes(
        b"".join(pickle.dumps(part, 2) for part in head)
        + (b"\x80\x02ccollections\nOrderedDict\n](" + pairs + b"e\x85R.")
        + (b"\x80\x02]" + text(b"7") + b"a.")
        + struct.pack("<q6f", 6, *range(6))
    )
    expected = torch.load(tmp_path / "old.pth", map_location="cpu", weights_only=False)
    assert expected["view"].tolist() == [4, 5]
    assert_reads(tmp_path / "old.pth", expected, tmp_path)


def test_a_file_from_the_first_releases(tmp_path):
    def plain(*values):
        return b"".join(pickle.dumps(value, 2)[2:-1] for value in values)

    def tensor(module, *view):
        storage = b"(" + plain("storage") + b"ctorch\nFloatStorage\n" + plain("7", "cpu", 6, None) + b"tQ"
        return b"c" + module + b"\nFloatTensor\n)R(" + storage + plain(*view) + b"tb"

    parameter = b"ctorch.nn.parameter\nParameter\n)R(" + tensor(b"torch", 0, (3, 2), (1, 3))
    entries = plain("weight") + parameter + plain(None, None, True, False) + b"tb"
    entries += plain("bias") + tensor(b"torch", 3, (3,), (1,))
    head = [torch.serialization.MAGIC_NUMBER, torch.serialization.PROTOCOL_VERSION, {"little_endian": True}]
    (tmp_path / "old.pth").write_bytes(
        b"".join(pickle.dumps(part, 2) for part in head)
        + (b"\x80\x02ccollections\nOrderedDict\n)R(" + entries + b"u.")
        + (pickle.dumps(["7"], 2) + struct.pack("<q6f", 6, *range(6)))
    )
    expected = torch.load(tmp_path / "old.pth", weights_only=False)
    assert_reads(tmp_path / "old.pth", expected, tmp_path)
    assert not run("inspect", tmp_path / "old.pth").stderr
    run("convert", tmp_path / "old.pth", "-o", tmp_path / "new.pt")
    assert_same(torch.load(tmp_path / "new.pt"), expected)


def test_deflated_zip64(tmp_path, monkeypatch):
    tensors = views()
    torch.save(tensors, tmp_path / "a.pt")
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)  # So that the directory has the wide fields too.
    rezip(tmp_path / "a.pt", compression=zipfile.ZIP_DEFLATED)
    assert_reads(tmp_path / "a.pt", tensors, tmp_path)

    data = bytearray((tmp_path / "a.pt").read_bytes())
    data[len(data) // 2] ^= 1
    (tmp_path / "a.pt").write_bytes(data)
    assert "checksum" in run("dump", tmp_path / "a.pt", "slice", "-o", tmp_path / "x.npy", status=1).stderr


def test_a_file_past_4_gb(tmp_path):
    """The large tensor is a hole in the file, and is never touched in memory."""
    with torch.serialization.skip_data():
        torch.save({"large": torch.empty(2**32 + 9, dtype=torch.uint8), "last": torch.empty(5)}, tmp_path / "a.pt")
    with (tmp_path / "a.pt").open("r+b") as file:
        file.seek(torch._C.PyTorchFileReader(str(tmp_path / "a.pt")).get_record_offset("data/1"))
        file.write(torch.arange(5.0).numpy().tobytes())
    assert tensors_of(report("inspect", tmp_path / "a.pt"))["large"]["shape"] == [2**32 + 9]
    assert_same(dump(tmp_path / "a.pt", "last", tmp_path), torch.arange(5.0))
    (tmp_path / "a.pt").unlink()


def test_the_byte_order_record(tmp_path):
    tensors = views()
    torch.save(tensors, tmp_path / "a.pt")
    widths = {"data/0": 4, "data/1": 2, "data/2": 8, "data/3": 4}

    def swapped(name, data):
        width = widths.get(name.split("/", 1)[1])
        return b"big" if name.endswith("byteorder") else np.frombuffer(data, f"u{width}").byteswap() if width else data

    rezip(tmp_path / "a.pt", swapped)
    assert_same(torch.load(tmp_path / "a.pt"), tensors)
    assert_reads(tmp_path / "a.pt", tensors, tmp_path)


@pytest.mark.parametrize("compile_", [torch.jit.script, lambda model: torch.jit.trace(model, torch.randn(2, 3, 4, 4))])
def test_torchscript(compile_, tmp_path):
    network = small_network().eval()
    network[0].requires_grad_(False)
    network.register_buffer("gain", torch.rand(9))
    compile_(network).save(tmp_path / "a.dat")
    assert_reads(tmp_path / "a.dat", network.state_dict(), tmp_path)
    counts = counts_of(tmp_path / "a.dat")
    assert counts["trainable_basis"] == "flags"
    assert counts["total"] == total_of(network)
    assert counts["trainable"] == sum(p.numel() for p in network.parameters() if p.requires_grad)
    assert not run("inspect", tmp_path / "a.dat").stderr
    assert "TorchScript code" in run("convert", tmp_path / "a.dat", "--dry-run").stderr


def test_frozen_torchscript_keeps_its_weights_as_constants(tmp_path):
    layer = nn.Linear(3, 5).eval()
    torch.jit.freeze(torch.jit.script(layer)).save(tmp_path / "a.pt")
    assert_reads(tmp_path / "a.pt", {"constants.0": layer.weight, "constants.1": layer.bias}, tmp_path)
    assert "frozen" in run("inspect", tmp_path / "a.pt").stderr


@pytest.mark.parametrize("protocol", [2, 3, 5])
def test_numpy_values_are_read_and_are_not_the_model(protocol, tmp_path):
    arrays = {"history": np.random.default_rng(0).normal(size=(4, 5)).T, "seen": np.arange(300, dtype=">i4")}
    others = {"best": np.float64(0.5), "names": np.array(["a", "b"]), "mixed": np.array([None, 1], dtype=object)}
    layer = nn.Linear(3, 2)
    torch.save({"model": layer.state_dict()} | arrays | others, tmp_path / "a.pt", pickle_protocol=protocol)
    expected = {name: torch.from_numpy(array.astype(array.dtype.newbyteorder("="))) for name, array in arrays.items()}
    assert_reads(tmp_path / "a.pt", expected | layer.state_dict(prefix="model."), tmp_path)
    assert counts_of(tmp_path / "a.pt")["total"] == total_of(layer)
    assert not run("inspect", tmp_path / "a.pt").stderr


def test_sparse_layouts_read_as_dense(tmp_path):
    def thinned(*shape):
        return torch.randn(shape) * (torch.rand(shape[:2]) < 0.3).view(*shape[:2], *[1] * (len(shape) - 2))

    large, hybrid = thinned(600, 480), thinned(12, 8, 3)
    batched = torch.stack([large[:12, :8], -large[:12, :8].flip(0, 1)])
    repeats = torch.randint(0, 9, (2, 500))
    tensors = {
        "coo": large.to_sparse(),
        "csr": large.to_sparse_csr(),
        "csc": large.half().to_sparse_csc(),
        "bsr": large.to_sparse_bsr((3, 4)),
        "bsc": large.to_sparse_bsc((4, 2)),
        "hybrid_coo": hybrid.to_sparse(2),
        "hybrid_bsc": hybrid.to_sparse_bsc((2, 2), dense_dim=1),
        "batched_csr": batched.to_sparse_csr(),
        "batched_bsr": batched.to_sparse_bsr((2, 2)),
        "repeated": torch.sparse_coo_tensor(repeats, torch.randint(-99, 99, (500,)).float(), (9, 9)),
        "repeated_long": torch.sparse_coo_tensor(repeats, torch.randint(-(2**55), 2**55, (500,)), (9, 9)),
        "nothing": torch.zeros(3, 4).to_sparse(),
    }
    torch.save(tensors, tmp_path / "a.pt")
    assert_reads(tmp_path / "a.pt", {name: tensor.to_dense() for name, tensor in tensors.items()}, tmp_path)
    assert "written dense" in run("convert", tmp_path / "a.pt", "-o", tmp_path / "a.safetensors").stderr
    assert_same(load_file(tmp_path / "a.safetensors")["bsc"], large)


def test_a_sparse_index_out_of_range_is_an_error(tmp_path):
    torch.save(torch.sparse_coo_tensor([[0, 5]], [1.0, 2.0], (3,), check_invariants=False), tmp_path / "a.pt")
    assert "out of range" in run("dump", tmp_path / "a.pt", "tensor", "-o", tmp_path / "x.npy", status=1).stderr


def test_nested_tensors(tmp_path):
    rows = [torch.randn(2, 3, 4), torch.randn(5, 3, 4), torch.randn(0, 3, 4)]
    jagged = torch.nested.nested_tensor(rows, layout=torch.jagged)
    tensors = {
        "strided": torch.nested.nested_tensor(rows),
        "strided_turned": torch.nested.nested_tensor(rows).transpose(1, 2),
        "jagged": jagged,
        "jagged_turned": jagged.transpose(1, 2),
        "with_gaps": torch.nested.narrow(
            torch.randn(2, 6, 3), 1, torch.tensor([1, 2]), torch.tensor([3, 2]), torch.jagged
        ),
    }
    torch.save(tensors, tmp_path / "a.pt")
    listed = tensors_of(report("inspect", tmp_path / "a.pt"))
    for name, tensor in tensors.items():
        assert listed[name]["nested"]
        assert listed[name]["components"] == [list(part.shape) for part in tensor.unbind()]
        assert_same(
            dump(tmp_path / "a.pt", name, tmp_path).flatten(), torch.cat([p.flatten() for p in tensor.unbind()])
        )
    assert listed["jagged"]["shape"] == [7, 3, 4]
    assert (
        "cannot hold the nested" in run("convert", tmp_path / "a.pt", "-o", tmp_path / "a.safetensors", status=1).stderr
    )


def test_quantized_tensors(tmp_path):
    values = torch.randn(70, 60, 50)
    scales, zeros = torch.rand(60, dtype=torch.float64) / 20 + 0.01, torch.randint(0, 99, (60,))
    tensors = {
        "qint8": torch.quantize_per_tensor(values, 0.03, -3, torch.qint8),
        "quint8": torch.quantize_per_tensor(values, 0.03, 120, torch.quint8).transpose(0, 2),
        "qint32": torch.quantize_per_tensor(values, 1e-4, 7, torch.qint32),
        "channels": torch.quantize_per_channel(values, scales, zeros, 1, torch.quint8),
        "float_zeros": torch.quantize_per_channel(values[0], scales.float(), zeros / 4, 0, torch.quint8),
    }
    torch.save(tensors, tmp_path / "a.pt")
    assert_reads(tmp_path / "a.pt", {name: tensor.dequantize() for name, tensor in tensors.items()}, tmp_path)
    assert counts_of(tmp_path / "a.pt")["trainable"] == 0


@pytest.mark.parametrize(
    "save",
    [lambda m, path: torch.save(m.state_dict(), path), torch.save, lambda m, path: torch.jit.script(m).save(path)],
)
def test_a_dynamically_quantized_model_has_its_weights(save, tmp_path):
    network = nn.Sequential(nn.Linear(8, 6), nn.LayerNorm(6))
    quantized = torch.ao.quantization.quantize_dynamic(network)
    save(quantized, tmp_path / "a.pt")
    assert counts_of(tmp_path / "a.pt")["total"] == total_of(network)
    assert_same(dump(tmp_path / "a.pt", "0.weight", tmp_path), quantized[0].weight().dequantize())


@pytest.mark.parametrize("save", [torch.save, save_file])
def test_masks_fold_into_their_weights_and_count_as_pruning(save, tmp_path):
    network = small_network()
    prune.random_unstructured(network[3], "weight", 0.5)
    prune.l1_unstructured(network[3], "bias", 2)
    save(network.state_dict(), tmp_path / "a")
    assert counts_of(tmp_path / "a")["total"] == total_of(network)
    assert_same(dump(tmp_path / "a", "3.weight", tmp_path), network[3].weight.detach())
    assert_reads(tmp_path / "a", network.state_dict(), tmp_path, "--stored")

    done = run("prune", tmp_path / "a", "-o", tmp_path / "b.safetensors", "--method", "l1", "--amount", "0.5")
    assert "masks are applied" in done.stderr
    prune.l1_unstructured(network[3], "weight", 0.5)
    assert_same(load_file(tmp_path / "b.safetensors")["3.weight"], network[3].weight.detach())


@pytest.mark.parametrize(
    "wrap", [nn.utils.spectral_norm, nn.utils.parametrizations.spectral_norm, nn.utils.weight_norm]
)
def test_reparametrized_layers_are_counted(wrap, tmp_path):
    network = nn.Sequential(wrap(nn.Linear(5, 4)))
    torch.save(network.state_dict(), tmp_path / "a.pt")
    assert counts_of(tmp_path / "a.pt")["total"] == total_of(network)


def test_an_unknown_class_stays_inert_and_its_tensors_are_found(tmp_path):
    inner = argparse.Namespace(values=torch.rand(3))
    outer = pytest.ExceptionInfo.for_later()
    outer.__dict__.update(first=inner, again=inner, itself=outer)
    torch.save({"holder": outer}, tmp_path / "a.pt")
    assert_reads(tmp_path / "a.pt", {"holder.first.values": inner.values}, tmp_path)
    assert "ExceptionInfo" in run("inspect", tmp_path / "a.pt").stderr


def test_a_tensor_subclass_makes_the_counts_uncertain(tmp_path):
    from torch.testing._internal.two_tensor import TwoTensor

    network, codes = nn.Sequential(nn.Linear(32, 16)), torch.ones(16, 32, dtype=torch.int8)
    torch.save(network.state_dict() | {"0.weight": TwoTensor(codes, codes.clone())}, tmp_path / "a.pt")
    found = report("inspect", tmp_path / "a.pt")
    assert (found["parameters"]["total"], found["parameters"]["exact"]) == (total_of(network), False)
    assert any(name.startswith("0.weight.") and t["dtype"] == "int8" for name, t in tensors_of(found).items())
    assert "uncertain" in run("inspect", tmp_path / "a.pt").stderr
    run("dump", tmp_path / "a.pt", "0.weight", "-o", tmp_path / "x.npy", status=1)


@pytest.mark.parametrize("save", [torch.save, save_file])
def test_packed_float4(save, tmp_path):
    from torchao.prototype.mx_formats.kernels import f4_unpacked_to_f32, unpack_uint4

    codes = torch.arange(256, dtype=torch.uint8).view(4, 64)
    save({"w": codes.view(torch.float4_e2m1fn_x2)}, tmp_path / "a")
    assert_reads(tmp_path / "a", {"w": f4_unpacked_to_f32(unpack_uint4(codes))}, tmp_path)


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (b"\x8c\x13torch.serialization\x8c\x0eos.FakeStorage\x93", "os.FakeStorage"),
        (b"\x8c\x02os\x8c\x06getcwd\x85\x8c\x01x0\x93", "<computed>"),
        (b"(ios\ngetcwd\n", "os.getcwd"),
    ],
)
def test_a_disguised_global_is_named(call, named, tmp_path):
    torch.save({"w": torch.ones(1)}, tmp_path / "a.pt")
    rezip(tmp_path / "a.pt", lambda name, data: data[:2] + call + b"0" + data[2:] if name.endswith(".pkl") else data)
    assert named in run("inspect", tmp_path / "a.pt").stderr


def test_one_ranks_share_under_zero_3_is_warned_of(tmp_path):
    state = {
        name: torch.empty(0) if name == "3.weight" else value for name, value in small_network().state_dict().items()
    }
    torch.save({"module": state}, tmp_path / "a.pt")
    assert "one rank's share" in run("inspect", tmp_path / "a.pt").stderr
    assert not counts_of(tmp_path / "a.pt")["exact"]


def test_numpy_files(tmp_path):
    values = np.random.default_rng(0).normal(size=(50, 60, 70)) * 100
    kinds = ["<f2", ">f4", ">f8", "i1", ">u2", "<i4", ">i8", "?", ">c8"]
    arrays = {f"{n}": np.abs(values).astype(kind, order="CF"[n % 2]) for n, kind in enumerate(kinds)}
    arrays |= {"scalar": np.array(1.5), "empty": np.zeros((0, 3))}
    expected = {name: torch.from_numpy(a.astype(a.dtype.newbyteorder("="), order="C")) for name, a in arrays.items()}
    for save in (np.savez, np.savez_compressed):
        save(tmp_path / "a.npz", **arrays, words=np.array(["left out"]))
        assert_reads(tmp_path / "a.npz", expected, tmp_path)
    assert "words" in run("convert", tmp_path / "a.npz", "--dry-run", status=0).stderr
    for version in [(1, 0), (2, 0), (3, 0)]:
        with (tmp_path / "1.npy").open("wb") as file:
            np.lib.format.write_array(file, arrays["1"], version)
        assert_reads(tmp_path / "1.npy", {"1": expected["1"]}, tmp_path)
    np.save(tmp_path / "objects.npy", np.array([sys.maxsize, None]))
    assert "not plain numbers" in run("inspect", tmp_path / "objects.npy", status=1).stderr
