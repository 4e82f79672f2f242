"""The models that Ollama and LM Studio have downloaded."""

import hashlib
import json
import shutil

import pytest
from format_harness import assert_opens_in_window, follow_in_window
from harness import SAMPLE, counts_of, report, run


@pytest.fixture
def home(tmp_path, monkeypatch):
    for name in ("OLLAMA_MODELS", "HF_HOME", "HF_HUB_CACHE", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    run("convert", SAMPLE, "-o", tmp_path / "toy.gguf")
    return tmp_path


def pull(store, name, **contents):
    layers = []
    for kind, content in contents.items():
        digest = hashlib.sha256(content).hexdigest()
        (store / "blobs").mkdir(parents=True, exist_ok=True)
        (store / f"blobs/sha256-{digest}").write_bytes(content)
        layers.append({"mediaType": f"application/vnd.ollama.image.{kind}", "digest": f"sha256:{digest}"})
    manifest = store / "manifests" / name
    manifest.parent.mkdir(parents=True, exist_ok=True)
    manifest.write_text(
        json.dumps(
            {"schemaVersion": 2, "mediaType": "application/vnd.docker.distribution.manifest.v2+json", "layers": layers}
        )
    )
    return manifest


def test_ollamas_models_open_by_name_and_by_manifest(home):
    store, weights = home / ".ollama/models", (home / "toy.gguf").read_bytes()
    manifest = pull(store, "ollama.example/library/toy/latest", template=b"{{ .Prompt }}", model=weights)
    pull(store, "hub.example/acme/toy/Q8_0", model=weights, projector=b"tower")
    pull(store, "ollama.example/me/cloud/big")
    assert [each["name"] for each in report("models")["models"]] == [
        "hub.example/acme/toy:Q8_0",
        "me/cloud:big",
        "toy:latest",
    ]
    expected = counts_of(home / "toy.gguf")
    for name in (manifest, "toy", "TOY:latest", "hub.example/acme/toy:q8_0"):
        assert counts_of(name) == expected
    assert "projector" in run("inspect", "hub.example/acme/toy:Q8_0").stderr
    assert "0 files of weights" in run("inspect", "me/cloud:big", status=1).stderr
    assert "Ollama's store" in run("inspect", "toy:7b", status=1).stderr
    assert_opens_in_window(manifest, expected["total"])
    follow_in_window("enter modelAddress toy", f"number totalParameters {expected['total']}")
    shutil.rmtree(store / "blobs")
    assert "pull the model again" in run("inspect", "toy", status=1).stderr


def test_a_digest_cannot_lead_out_of_the_store(home, monkeypatch):
    monkeypatch.setenv("OLLAMA_MODELS", str(home / "store"))
    manifest = pull(home / "store", "h/library/toy/latest", model=b"x")
    manifest.write_text(manifest.read_text().replace("sha256:", "sha256:/../../../toy.gguf#"))
    assert "no SHA-256" in run("inspect", "toy", status=1).stderr


@pytest.mark.parametrize("is_moved", [False, True])
def test_lm_studios_models_are_listed_and_open_by_name(is_moved, home):
    store = home / ("elsewhere" if is_moved else ".lmstudio/models")
    shutil.copytree(SAMPLE, store / "acme/toy-mlx")
    (store / "acme/toy").mkdir()
    for name in ("toy-Q8_0.gguf", "mmproj-toy.gguf"):
        shutil.copy(home / "toy.gguf", store / "acme/toy" / name)
    if is_moved:
        (home / ".lmstudio").mkdir()
        (home / ".lmstudio/settings.json").write_text(json.dumps({"downloadsFolder": str(store)}))
    models = report("models")["models"]
    assert [(each["name"], each["store"]) for each in models] == [
        ("acme/toy-mlx", "LM Studio"),
        ("acme/toy/toy-Q8_0.gguf", "LM Studio"),
    ]
    assert {counts_of(each["name"])["total"] for each in models} == {counts_of(SAMPLE)["total"]}
