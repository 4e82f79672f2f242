"""Which files an export writes, leaves behind, replaces and must not touch."""

import json
import shutil

import pytest
import torch
import transformers
from harness import SAMPLE, assert_same, edit_json, load_whole, report, run, save_recipe, small_decoder, small_network
from lora_harness import ATTENTION, saved_decoder, trained
from safetensors.torch import load_file, save_file

pytestmark = pytest.mark.filterwarnings("ignore")


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def test_only_the_models_files_are_copied_and_all_are_counted(folder, tmp_path):
    own = {"LICENSE": "", "NOTICE.txt": "", "preprocessor_config.json": "{}", "additional_chat_templates/a.jinja": "a"}
    own |= {"net.py": "from .layers import A\nfrom . import more, os", "layers.py": "", "more.py": "", "words.txt": ""}
    own |= {"cutter.py": "VOCAB_FILES_NAMES = {\n 'vocab_file': 'words.txt'}\nopen('hf_token.txt')"}
    private = [
        "hf_token.txt",
        "secrets.env",
        "train.jsonl",
        "train.py",
        "license_key.txt",
        "trainer_state.json",
        ".env",
    ]
    write(folder, own | dict.fromkeys([*private, "4_bit/config.json", "additional_chat_templates/b.log"], "secret"))
    (folder / "COPYING").symlink_to(folder / "secrets.env")
    edit_json(folder / "config.json", auto_map={"AutoModel": "net.Net"})
    edit_json(folder / "tokenizer_config.json", auto_map={"AutoTokenizer": ["org/name--cutter.Cutter", None]})
    options = ["convert", folder, "-o", tmp_path / "out", "--dtype", "f32", "--shard-mb", 1]
    planned = report(*options, "--dry-run")
    said = run(*options).stderr
    written = contents(tmp_path / "out")
    assert {name for name in written if not name.startswith("model")} == {*own, *contents(SAMPLE)} - {
        "model.safetensors"
    }
    assert planned["total_bytes"] == sum(map(len, written.values()))
    assert set(planned["left_behind"]) == {*private, "4_bit/", "COPYING", "additional_chat_templates/b.log"}
    assert all(name in said for name in planned["left_behind"])


def test_the_links_of_the_hub_cache_are_followed(tmp_path):
    snapshot = tmp_path / "models--a--b/snapshots/1"
    snapshot.mkdir(parents=True)
    (tmp_path / "models--a--b/blobs").mkdir()
    for number, path in enumerate(SAMPLE.iterdir()):
        (snapshot / path.name).symlink_to(shutil.copy(path, tmp_path / f"models--a--b/blobs/{number}"))
    assert report("convert", snapshot, "-o", tmp_path / "out")["left_behind"] == []
    assert contents(tmp_path / "out").keys() == contents(SAMPLE).keys()


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("/home/alice/base", "./base"),
        (r"C:\Users\alice\base", "./base"),
        ("/home/alice/hub/models--org--name/snapshots/12ab", "org/name"),
        ("org/name", "org/name"),
    ],
)
def test_an_adapter_loses_its_authors_paths(path, name, tmp_path):
    base = saved_decoder(tmp_path)
    base.name_or_path = base.config._name_or_path = path
    trained(base, tmp_path, **ATTENTION)
    tokenizer = {"name_or_path": path, "tokenizer_file": "/home/alice/tokenizer.json"}
    (tmp_path / "adapter/tokenizer_config.json").write_text(json.dumps(tokenizer))
    run("convert", tmp_path / "adapter", "-o", tmp_path / "out")
    written = contents(tmp_path / "out")
    assert "README.md" in written
    assert not [file for file, data in written.items() if b"alice" in data]
    assert json.loads(written["adapter_config.json"])["base_model_name_or_path"] == name


@pytest.fixture
def checkpoint(tmp_path):
    network = small_network()
    optimizer = torch.optim.AdamW(network.parameters())
    (network(torch.randn(2, 3, 4, 4)).sum() * 1e-4).backward()
    optimizer.step()
    torch.save({"model": network.state_dict(), "optimizer": optimizer.state_dict()}, tmp_path / "train.pt")
    return tmp_path / "train.pt"


@pytest.mark.parametrize("name", ["t.pt", "t.ckpt", "t.pth.tar"])
def test_a_cast_leaves_the_optimizer_as_it_is(name, checkpoint, tmp_path):
    run("convert", checkpoint, "-o", tmp_path / name, "--dtype", "f16")
    before, after = torch.load(checkpoint), torch.load(tmp_path / name)
    assert_same(after["optimizer"]["state"], before["optimizer"]["state"])
    assert_same(after["model"]["0.weight"], before["model"]["0.weight"].half())


@pytest.mark.parametrize(("output", "weights"), [("out", "out/model.safetensors"), ("out.safetensors",) * 2])
def test_weights_alone_leave_the_optimizer_out(output, weights, checkpoint, tmp_path):
    assert "optimizer's state is left out" in run("convert", checkpoint, "-o", tmp_path / output).stderr
    assert set(load_file(tmp_path / weights)) == {f"model.{name}" for name in small_network().state_dict()}


@pytest.mark.parametrize("options", [["--dry-run"], ["-o", "out"], ["-o", "out.pt"]])
def test_a_cast_that_overflows_is_refused(options, tmp_path):
    save_file({"a.weight": torch.ones(2, 2), "b.weight": torch.full((2, 2), 7e4)}, tmp_path / "in.safetensors")
    assert "b.weight" in run("convert", "in.safetensors", "--dtype", "f16", *options, cwd=tmp_path, status=1).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["in.safetensors"]


def test_a_masking_constant_does_not_stop_a_cast(tmp_path):
    tensors = {"h.0.attn.masked_bias": torch.tensor(-1e9), "h.0.fc.weight": torch.ones(2, 2)}
    save_file(tensors, tmp_path / "in.safetensors")
    run("convert", tmp_path / "in.safetensors", "-o", tmp_path / "out.safetensors", "--dtype", "f16")
    assert_same(load_file(tmp_path / "out.safetensors"), tensors | {"h.0.fc.weight": torch.ones(2, 2).half()})


def test_a_folder_is_not_replaced_by_less_than_it_holds(folder, checkpoint, tmp_path):
    trained(saved_decoder(tmp_path), tmp_path, **ATTENTION)
    before = contents(folder)
    for source, lacking in [(checkpoint, "config.json"), ("base", "tokenizer.json"), ("adapter", "model.safetensors")]:
        assert lacking in run("convert", tmp_path / source, "-o", folder, "--force", status=1).stderr
        assert contents(folder) == before


def test_replacing_a_folder_leaves_one_model_and_names_the_rest(tmp_path):
    expected = trained(saved_decoder(tmp_path), tmp_path, **ATTENTION).merge_and_unload()
    shutil.copy(SAMPLE / "tokenizer.json", tmp_path / "base")
    copy = shutil.copytree(tmp_path / "adapter", tmp_path / "copy")
    stale = ["vocab.txt", "chat_template.jinja", "additional_chat_templates/a.jinja", "preprocessor_config.json"]
    stale += ["model.fp16.safetensors", "tf_model.h5"]
    write(copy, dict.fromkeys([*stale, "notes.txt"], "old"))
    said = run("convert", tmp_path / "base", "--merge", tmp_path / "adapter", "-o", copy, "--force").stderr
    assert contents(copy).keys() == {*contents(tmp_path / "base"), "notes.txt"}
    assert all(
        name in said for name in [*stale, "notes.txt", "README.md", "adapter_config.json", "adapter_model.safetensors"]
    )
    torch.testing.assert_close(load_whole(copy).state_dict(), expected.state_dict())


def test_a_card_loses_a_base_that_only_it_names(folder, tmp_path):
    (folder / "README.md").write_text(
        "---\nbase_model: /data/private/base\nlicense: mit\n---\nFrom /data/private/base.\n"
    )
    run("convert", folder, "-o", tmp_path / "out")
    assert (tmp_path / "out/README.md").read_text() == "---\nlicense: mit\n---\nFrom ./base.\n"


@pytest.mark.parametrize("way", ["itself", "link", "hard link", "linked folder"])
def test_no_output_replaces_an_input(way, tmp_path):
    inputs = tmp_path / "inputs"
    write(inputs, {"cal.bin": "Some text."})
    recipe = save_recipe(inputs, {"step": "prune", "method": "wanda", "fraction": 0.5, "text": str(inputs / "cal.bin")})
    (tmp_path / "linked folder").symlink_to(inputs)
    for name, make in [("link", "symlink_to"), ("hard link", "hardlink_to")]:
        (tmp_path / name).mkdir()
        for path in inputs.iterdir():
            getattr(tmp_path / name / path.name, make)(path)
    place, before = inputs if way == "itself" else tmp_path / way, contents(inputs)
    wanda, apply = ["prune", "--method", "wanda", "--text", inputs / "cal.bin"], ["apply", "--recipe", recipe]
    for command in [
        [*wanda, "--dry-run", "--save-recipe", place / "cal.bin"],
        [*wanda, "-o", place / "cal.bin"],
        [*apply, "--dry-run", "--save-recipe", place / "cal.bin"],
        [*apply, "--dry-run", "--save-recipe", place / "recipe.json"],
        [*apply, "-o", place / "cal.bin"],
    ]:
        assert "never modified" in run(*command, SAMPLE, "--force", status=1).stderr
    assert contents(inputs) == before


def test_a_recipe_may_lie_in_the_folder_that_it_replaces(folder):
    recipe = save_recipe(folder, {"step": "cast", "dtype": "f32"})
    run("apply", SAMPLE, "--recipe", recipe, "-o", folder, "--force")
    assert recipe.exists()
    assert load_whole(folder).dtype == torch.float32


@pytest.mark.parametrize("name", ["x.onnx", "x.safetensor", "x.npz", "x.H5", "x.tflite", "x.ggml", "x.tar.gz"])
def test_the_name_of_another_format_is_refused(name, tmp_path):
    assert ".safetensors" in run("convert", SAMPLE, "-o", tmp_path / name, status=2).stderr
    assert ".npy" in run("dump", SAMPLE, "model.norm.weight", "-o", tmp_path / "a.pt", status=2).stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["Qwen2.5-0.5B", "model.v2", "llama.pruned", "Llama-3.1-8B-Instruct", "x.onnx/"])
def test_a_folders_name_may_have_dots(name, tmp_path):
    run("convert", SAMPLE, "-o", name, cwd=tmp_path)
    assert (tmp_path / name / "config.json").exists()


def test_a_merged_model_has_its_adapters_tokenizer(tmp_path):
    tokenizer = transformers.AutoTokenizer.from_pretrained(SAMPLE)
    base = small_decoder(vocab_size=len(tokenizer))
    base.save_pretrained(tmp_path / "base")
    tokenizer.save_pretrained(tmp_path / "base")
    write(tmp_path / "base", {"special_tokens_map.json": json.dumps({"eos_token": tokenizer.eos_token})})
    tokenizer.add_special_tokens({"eos_token": "<|turn|>"})
    tokenizer.chat_template = "{{ messages[0].content }}<|turn|>"
    base.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    trained(base, tmp_path, modules_to_save=["embed_tokens", "lm_head"], **ATTENTION)
    tokenizer.save_pretrained(tmp_path / "adapter")
    done = run("convert", tmp_path / "base", "--merge", tmp_path / "adapter", "-o", tmp_path / "out")
    found = transformers.AutoTokenizer.from_pretrained(tmp_path / "out")
    assert (found.get_vocab(), found.eos_token) == (tokenizer.get_vocab(), "<|turn|>")
    assert found.chat_template == tokenizer.chat_template
    assert tokenizer.eos_token_id in load_whole(tmp_path / "out").generation_config.eos_token_id
    assert "warning" not in done.stderr
