"""The archives of torch.export and AOTInductor, and ExecuTorch's programs."""

import zipfile

import pytest
import torch
from format_harness import assert_has_parameters, assert_has_values, assert_opens_in_window, parameters_of, randomized
from harness import counts_of, dump, report, run, total_of
from torch import nn
from torch.export.pt2_archive._package import package_pt2

pytestmark = pytest.mark.filterwarnings("ignore")


def network():
    model = randomized(nn.Sequential(nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.Flatten(), nn.Linear(64, 12)))
    model[1].running_mean.normal_()
    return model


def program_of(model):
    return torch.export.export(model, (torch.ones(2, 3, 4, 4),))


def test_torch_export_with_ties_strides_and_frozen_parameters(tmp_path):
    model = (
        network()
        .extend([nn.Linear(12, 12, bias=False), nn.Linear(12, 12, bias=False)])
        .to(memory_format=torch.channels_last)
    )
    model[5].weight = model[4].weight
    model[0].requires_grad_(False)
    torch.export.save(program_of(model), path := tmp_path / "a.pt2")
    assert_has_parameters(path, parameters_of(model), tmp_path, 0, in_window=True)
    assert counts_of(path)["trainable"] == total_of(model) - total_of(model[0])
    run("convert", path, "-o", tmp_path / "out.pt")
    torch.testing.assert_close(torch.load(tmp_path / "out.pt"), model.state_dict())


def test_several_programs_are_named_apart(tmp_path):
    models = nn.ModuleDict({"first": network(), "second": network()})
    package_pt2(str(tmp_path / "a.pt2"), exported_programs={name: program_of(model) for name, model in models.items()})
    assert_has_parameters(tmp_path / "a.pt2", parameters_of(models), tmp_path, 0)


@pytest.mark.parametrize("entry", ["serialized_state_dict.pt", "m/data/weights/model.pt"])
def test_the_layouts_of_older_releases(entry, tmp_path):
    model = network()
    torch.save(model.state_dict(keep_vars=True), tmp_path / "state.pt")
    with zipfile.ZipFile(tmp_path / "a.pt2", "w") as archive:
        archive.writestr("m/archive_format" if "/" in entry else "serialized_exported_program.json", "pt2")
        archive.write(tmp_path / "state.pt", entry)
    assert_has_parameters(tmp_path / "a.pt2", parameters_of(model), tmp_path, 0)


def test_aotinductor_in_each_place_that_it_keeps_weights(tmp_path):
    model = randomized(nn.Sequential(nn.Linear(20, 30), nn.Linear(30, 10)))
    program = torch.export.export(model, (torch.ones(2, 20),))
    in_files = {"package_constants_in_so": False, "package_constants_on_disk_format": "pickle_weights"}
    for index, options in enumerate([{}, {"force_mmap_weights": True}, in_files]):
        path = tmp_path / f"{index}.pt2"
        options = {
            f"aot_inductor.{key}": value for key, value in (options | {"compile_wrapper_opt_level": "O0"}).items()
        }
        torch._inductor.aoti_compile_and_package(program, package_path=str(path), inductor_configs=options)
        assert_has_values(path, parameters_of(model), tmp_path, 0)
        assert (counts_of(path)["total"], counts_of(path)["exact"]) == (total_of(model), False)
    assert_opens_in_window(path, total_of(model))


def save_executorch(model, path, partitioners=(), **options):
    from executorch import exir

    edge = exir.to_edge_transform_and_lower(program_of(model), partitioner=list(partitioners))
    program = edge.to_executorch(exir.ExecutorchBackendConfig(**options))
    path.write_bytes(program.buffer)
    program.write_tensor_data_to_file(str(path.parent))
    return path


def test_a_programs_constants_have_no_names_and_the_right_values(tmp_path):
    model = network().to(memory_format=torch.channels_last)
    path = save_executorch(model, tmp_path / "a.pte")
    listed = [tensor["name"] for tensor in report("inspect", path)["tensors"] if tensor["role"] != "buffer"]
    found = sorted(dump(path, name, tmp_path).flatten().tolist() for name in listed)
    assert found == sorted(values.flatten().tolist() for values in model.parameters())
    assert counts_of(path)["exact"]
    assert_opens_in_window(path, total_of(model))
    path.write_bytes(path.read_bytes()[:-100])
    assert "truncated" in run("inspect", path, status=1).stderr


def test_a_data_file_is_read_alone_and_with_its_program(tmp_path):
    model = network()
    path = save_executorch(model, tmp_path / "a.pte", external_constants=True)
    (data,) = tmp_path.glob("*.ptd")
    for source in (path, data):
        assert_has_parameters(source, parameters_of(model), tmp_path, 0, in_window=source == data)
    data.unlink()
    assert counts_of(path)["total"] == total_of(model)
    assert "no .ptd file" in run("dump", path, "3.weight", "-o", tmp_path / "x.npy", status=1).stderr


def test_what_a_delegate_holds_is_listed_with_its_size(tmp_path):
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner

    model = network()
    model[1] = nn.Identity()  # ExecuTorch fails to fuse this batch norm.
    path = save_executorch(model, tmp_path / "a.pte", [XnnpackPartitioner()])
    document = report("inspect", path)
    assert not document["parameters"]["exact"]
    assert any("Xnnpack" in tensor["name"] for tensor in document["tensors"])
    assert 4 * 64 * 12 in [tensor["bytes"] for tensor in document["tensors"]]
