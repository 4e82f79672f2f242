"""hf:// against a server on loopback."""

import json
import shutil
import signal
import subprocess
import threading
import time

import pytest
import torch
from format_harness import follow_in_window
from harness import PROGRAM, SAMPLE, counts_of, dump, load_whole, logits_of, report, run, small_decoder
from hub_server import Server
from huggingface_hub import HfApi
from safetensors.torch import save_file

MODEL, TOKEN = "hf://acme/model", "hf_notarealtoken"


@pytest.fixture
def hub(tmp_path, monkeypatch):
    storage = Server(shutil.copytree(SAMPLE, tmp_path / "hub"))
    server = Server(storage.folder, storage.url)
    server.files = storage
    for name in ("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HF_TOKEN_PATH", "HF_HUB_OFFLINE", "HF_HUB_DOWNLOAD_TIMEOUT"):
        monkeypatch.delenv(name, raising=False)
    for name, value in {"HF_ENDPOINT": server.url + "/", "HF_HOME": tmp_path / "home", "no_proxy": "127.0.0.1"}.items():
        monkeypatch.setenv(name, str(value))
    yield server
    for each in (server, storage):
        each.shutdown()
        each.server_close()


def refuse(status, **headers):
    return lambda request: request.answer(status, **headers) or True


def stall(request):
    threading.Event().wait(20)
    return True


def test_huggingface_hub_takes_the_server_for_a_hub(hub):
    listed = HfApi(hub.url).list_repo_files("acme/model", revision="c" * 40)
    assert listed == sorted(path.name for path in SAMPLE.iterdir())


def test_a_real_model_is_inspected_and_planned_from_its_headers(download, hub, tmp_path):
    folder = download("distilbert/distilgpt2")
    hub.folder = hub.files.folder = shutil.copytree(
        folder, tmp_path / "real", copy_function=lambda old, new: (tmp_path / new).symlink_to(old)
    )
    assert report("inspect", MODEL)["tensors"] == report("inspect", folder)["tensors"]
    assert hub.sent + hub.files.sent < 1e5
    assert run("plan", MODEL).stdout == run("plan", folder).stdout
    before, name = hub.files.sent, "transformer.h.3.mlp.c_fc.weight"
    assert torch.equal(dump(MODEL, name, tmp_path), dump(folder, name, tmp_path))
    assert hub.files.sent - before < 2 * 768 * 3072 * 4


def test_shards_subfolders_other_formats_and_revisions(hub, tmp_path):
    model = small_decoder()
    model.save_pretrained(hub.folder / "a b", max_shard_size="200KB")
    torch.save(model.state_dict(), hub.folder / "state#1.pt")
    run("convert", SAMPLE, "-o", hub.folder / "toy.gguf")
    for inner in ("", "/a b", "/a b/model.safetensors.index.json", "/state#1.pt", "/toy.gguf"):
        assert counts_of(MODEL + inner) == counts_of(f"{hub.folder}{inner}")
    for revision in ("refs/pr/7", "refs%2Fpr%2F7", "c" * 40):
        assert counts_of(f"{MODEL}@{revision}/a b")["total"] == model.num_parameters()
    run("convert", f"{MODEL}/a b", "-o", tmp_path / "out")
    assert torch.equal(logits_of(load_whole(tmp_path / "out")), logits_of(model))
    next((hub.folder / "a b").glob("*00002-of*")).unlink()
    assert "00002-of" in run("inspect", f"{MODEL}/a b", status=1).stderr


@pytest.mark.usefixtures("hub")
@pytest.mark.parametrize(
    "words", [["check"], ["vocabulary"], ["tokenize", "--prompt", "The cat"], ["diff", SAMPLE], ["inspect", "--stats"]]
)
def test_commands_that_read_give_what_they_give_on_disk(words):
    remote, local = (json.dumps(report(words[0], path, *words[1:])).replace(str(path), "") for path in (MODEL, SAMPLE))
    assert remote.replace(str(SAMPLE), "") == local


@pytest.mark.parametrize("place", ["variable", "file"])
def test_the_token_goes_to_the_hub_alone(place, hub, tmp_path, monkeypatch):
    if place == "file":
        (tmp_path / "home").mkdir()
        (tmp_path / "home/token").write_text(f"{TOKEN}\r\n")
    else:
        monkeypatch.setenv("HF_TOKEN", TOKEN)
    done = run("convert", MODEL, "-o", tmp_path / "out", "--dtype", "f16", "--save-recipe", tmp_path / "recipe.json")
    assert {token for _, token in hub.requests} == {f"Bearer {TOKEN}"}
    assert {token for _, token in hub.files.requests} == {None}
    written = [path.read_bytes() for path in (tmp_path / "recipe.json", *(tmp_path / "out").iterdir())]
    assert not any(TOKEN.encode() in data for data in (*written, done.stdout.encode(), done.stderr.encode()))


def test_a_next_page_on_another_host_gets_no_token(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    hub.url = hub.files.url
    run("inspect", MODEL)
    assert any("cursor" in path for path, _ in hub.files.requests)
    assert {token for _, token in hub.files.requests} == {None}


def test_nothing_else_touches_the_network(hub, tmp_path, monkeypatch):
    assert MODEL in run("inspect", "acme/model", status=1).stderr
    assert "only reads" in run("convert", SAMPLE, "-o", MODEL, status=2).stderr
    (tmp_path / "adapter").mkdir()
    save_file(
        {"a.lora_A.weight": torch.ones(1, 2), "a.lora_B.weight": torch.ones(2, 1)},
        tmp_path / "adapter/adapter_model.safetensors",
    )
    (tmp_path / "adapter/adapter_config.json").write_text(
        json.dumps({"base_model_name_or_path": MODEL, "task_type": "CAUSAL_LM"})
    )
    run("convert", tmp_path / "adapter", "-o", tmp_path / "out")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert "HF_HUB_OFFLINE" in run("inspect", MODEL, status=1).stderr
    assert not hub.requests


@pytest.mark.usefixtures("hub")
@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("hf://acme", "hf://ORG/NAME"),
        ("hf://acme/other", "no such model"),
        (f"{MODEL}@v9", "no such revision"),
        (f"{MODEL}/absent.gguf", "no such file"),
    ],
)
def test_a_wrong_address_is_named(address, cause):
    assert cause in run("inspect", address, status=1).stderr


def ignore_range(request):
    request.answer(200, (request.server.folder / request.path.split("?")[0].removeprefix("/signed/")).read_bytes())
    return True


def drop(request):
    request.answer(206, b"half", Content_Length="16384")
    request.close_connection = True
    return True


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (ignore_range, "ignores range requests"),
        (stall, "stalled for 1 second"),
        (drop, "connection broke"),
        (refuse(403, X_Error_Code="GatedRepo"), "gated"),
        (refuse(429, Retry_After="4000"), "limits the rate"),
        (refuse(302, Location="/again"), "without end"),
        (refuse(302, Location="file:///dev/null"), "connection broke"),
        (lambda request: request.answer(206, bytes(16384), Content_Range="bytes 5-16388/99999") or True, "other bytes"),
    ],
)
def test_a_failing_server_gives_a_clear_error(fault, cause, hub, monkeypatch):
    monkeypatch.setenv("HF_HUB_DOWNLOAD_TIMEOUT", "1" if fault is stall else "60")
    hub.files.interfere = fault
    errors = run("inspect", MODEL, status=1).stderr
    assert cause in errors
    assert "secret" not in errors


@pytest.mark.parametrize("fault", [drop, refuse(503), refuse(429, RateLimit='"resolvers";r=0;t=1')])
def test_a_passing_fault_is_waited_out(fault, hub):
    hub.files.interfere = lambda request: len(hub.files.requests) == 1 and fault(request)
    assert counts_of(MODEL) == counts_of(SAMPLE)


def test_an_interrupt_ends_the_wait_for_a_server(hub, monkeypatch):
    monkeypatch.setenv("HF_HUB_DOWNLOAD_TIMEOUT", "600")
    hub.files.interfere = stall
    with subprocess.Popen([PROGRAM, "inspect", MODEL], stderr=subprocess.PIPE, text=True) as process:
        while not hub.files.requests and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        assert "Cancelled" in process.communicate()[1]
    assert len(hub.files.requests) == 1


def test_the_window_fetches_only_what_it_shows(hub):
    big = {f"layers.{index}.fc.weight": torch.randn(512, 1024) for index in range(20)}
    save_file(big, hub.folder / "big.safetensors")
    total = f"number totalParameters {20 * 512 * 1024}"
    follow_in_window(f"enter modelAddress {MODEL}/big.safetensors", total, "choose layers.7.fc.weight", "wait 500")
    assert hub.files.sent < 6 * 512 * 1024 * 4
    follow_in_window(f"drop {MODEL}/big.safetensors", total)


def test_the_window_works_on_while_a_server_stalls(hub, monkeypatch):
    monkeypatch.setenv("HF_HUB_DOWNLOAD_TIMEOUT", "600")
    hub.files.interfere = stall
    total = f"number totalParameters {counts_of(SAMPLE)['total']}"
    follow_in_window(f"begin {MODEL}", "wait 500", "menu Close", f'open "{SAMPLE}"', total)
    assert len(hub.files.requests) <= 1


def test_a_runs_config_is_found_above_its_step(hub, tmp_path):
    (hub.folder / "model.safetensors").unlink()
    (hub.folder / "latest").write_text("step")
    (hub.folder / "step").mkdir()
    torch.save({"module": load_whole(SAMPLE).state_dict()}, hub.folder / "step/mp_rank_00_model_states.pt")
    run("convert", MODEL, "-o", tmp_path / "out")
    assert torch.equal(logits_of(load_whole(tmp_path / "out")), logits_of(load_whole(SAMPLE)))
