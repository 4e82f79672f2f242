"""`check` on faults planted in files that PyTorch, transformers and PEFT wrote, and on healthy models."""

import argparse
import json
import os
import pickle

import gguf
import peft
import pytest
import torch
import transformers
from gguf_harness import write_decoder
from harness import (
    SAMPLE,
    counts_of,
    edit_safetensors,
    quantized_by_bitsandbytes,
    run,
    small_decoder,
    small_network,
    total_of,
)
from safetensors.torch import save_file
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM

pytestmark = pytest.mark.filterwarnings("ignore")


def findings_of(path, status):
    findings = json.loads(run("check", path, "--json", status=status).stdout)["findings"]
    severities = [finding["severity"] for finding in findings]
    assert severities == sorted(severities, key=["error", "warning", "info"].index)
    assert ("error" in severities) == (status == 3)
    return findings


def check_saved(tensors, tmp_path, status=0):
    save_file(tensors, tmp_path / "a.safetensors")
    return findings_of(tmp_path / "a.safetensors", status)


def brief(findings):
    return [(finding["severity"], finding["check"], finding["tensor"]) for finding in findings]


def grave(findings):
    return [finding for finding in findings if finding["severity"] != "info"]


def test_a_sound_model_has_no_findings(tmp_path):
    small_decoder().save_pretrained(tmp_path)
    assert findings_of(tmp_path, 0) == []
    assert run("check", tmp_path).stdout.endswith("it has no tokenizer.\n0 errors, 0 warnings, 0 notes\n")
    assert not grave(findings_of(SAMPLE, 0))


def test_a_file_that_cannot_be_opened_is_status_1(tmp_path):
    save_file({"w": torch.ones(99)}, tmp_path / "a")
    (tmp_path / "a").write_bytes((tmp_path / "a").read_bytes()[:-9])
    done = run("check", tmp_path / "a", "--json", status=1)
    assert (done.stdout, done.stderr[:7]) == ("", "error: ")


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32, torch.float64, torch.float8_e5m2])
def test_nan_and_inf_have_their_positions(dtype, tmp_path):
    values = torch.randn(3, 300, 400)
    values[0, 0, 0] = values[1, 27, 272] = values[2, 299, 399] = torch.nan
    values[1, 5:, 7] = -torch.inf
    nans, infs = check_saved({"conv.weight": values.to(dtype), "fine.weight": torch.randn(9, 9)}, tmp_path, 3)
    assert brief([nans, infs]) == [("error", "non-finite", "conv.weight")] * 2
    assert nans["positions"] == values.isnan().nonzero().tolist()
    assert nans["message"] == "3 values are NaN, at [0, 0, 0], [1, 27, 272], [2, 299, 399]."
    assert infs["positions"] == values.isinf().nonzero().tolist()[:8]
    assert infs["message"].startswith("295 values are Inf")


def test_only_a_mask_may_be_infinite(tmp_path):
    mask = torch.full((4, 4), -torch.inf).triu(1)
    assert brief(check_saved({"attn.causal_mask": mask}, tmp_path)) == [("info", "non-finite", "attn.causal_mask")]
    found = check_saved({"bn.running_var": mask[0].abs(), "attn.causal_mask": mask * 0}, tmp_path, 3)
    assert {finding["tensor"] for finding in grave(found)} == {"bn.running_var", "attn.causal_mask"}


def test_nan_in_the_scale_of_a_packed_weight(tmp_path):
    small_decoder(num_hidden_layers=1).save_pretrained(tmp_path / "plain")
    quantized_by_bitsandbytes(tmp_path / "plain").save_pretrained(tmp_path / "nf4")
    assert findings_of(tmp_path / "nf4", 0) == []
    name = "model.layers.0.mlp.up_proj.weight"
    edit_safetensors(tmp_path / "nf4/model.safetensors", lambda tensors: tensors[f"{name}.absmax"][5].fill_(torch.nan))
    (found,) = findings_of(tmp_path / "nf4", 3)
    assert (found["tensor"], found["positions"][0]) == (name, [2, 64])


def test_nan_in_the_optimizer_state_of_a_training_checkpoint(tmp_path):
    network = small_network()
    optimizer = torch.optim.Adam(network.parameters())
    network(torch.randn(2, 3, 4, 4)).square().sum().backward()
    optimizer.step()
    optimizer.state[network[3].weight]["exp_avg_sq"][0, 0] = 1e9

    def check(status):
        torch.save({"model": network.state_dict(), "optimizer": optimizer.state_dict()}, tmp_path / "last.pt")
        return grave(findings_of(tmp_path / "last.pt", status))

    assert check(0) == []
    optimizer.state[network[3].weight]["exp_avg_sq"][4, 11] = torch.nan
    (found,) = check(3)
    assert (found["tensor"], found["positions"]) == ("optimizer.state.3.exp_avg_sq", [[4, 11]])


def test_a_checkpoint_of_the_trainer(tmp_path):
    ids = torch.randint(0, 96, (4, 16))
    arguments = transformers.TrainingArguments(tmp_path, max_steps=1, use_cpu=True, report_to=[], disable_tqdm=True)
    dataset = [{"input_ids": row, "labels": row} for row in ids]
    transformers.Trainer(small_decoder(num_hidden_layers=1), arguments, train_dataset=dataset).train()
    folder = tmp_path / "checkpoint-1"
    assert {"optimizer.pt", "training_args.bin", "rng_state.pth"} <= {path.name for path in folder.iterdir()}
    assert grave(findings_of(folder, 0)) == []

    optimizer = torch.load(folder / "optimizer.pt")
    optimizer["state"][2]["exp_avg"][7, 9] = torch.inf
    torch.save(optimizer, folder / "optimizer.pt")
    (found,) = grave(findings_of(folder, 3))
    assert (found["tensor"], found["positions"]) == ("optimizer.pt:state.2.exp_avg", [[7, 9]])


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_what_overflows_is_what_pytorch_casts_to_infinity(dtype, tmp_path):
    values = torch.tensor([1, 65280, 65504, 65519.99, 65520, -65520, -65536, 1e30]).to(dtype)
    fitting = values[values.half().isfinite()]
    (found,) = check_saved({"a.bias": values, "b.bias": fitting, "ids": torch.arange(9) * 10**6}, tmp_path)
    assert brief([found]) == [("warning", "fp16-overflow", "a.bias")]
    assert found["positions"] == values.half().isinf().nonzero().tolist()


def test_all_zero_tensors(tmp_path):
    tensors = {"fc.weight": torch.zeros(8, 8), "fc.bias": torch.zeros(8), "bn.running_mean": torch.zeros(8)}
    tensors |= {"empty.weight": torch.zeros(0, 8), "nearly.bias": torch.tensor([0, 0, 1e-45])}
    assert brief(check_saved(tensors, tmp_path)) == [
        ("warning", "all-zero", "fc.weight"),
        ("info", "all-zero", "fc.bias"),
    ]


def test_dead_channels(tmp_path):
    tensors = {f"{name}.weight": torch.randn(700, 300) for name in ("rows", "columns", "most", "embed_tokens")}
    tensors["conv.weight"] = torch.randn(16, 8, 3, 3)
    tensors["rows.weight"][[3, 699]] = 0
    tensors["rows.weight"][5] *= 1e-3
    tensors["columns.weight"][:, 17] *= 1e-20
    tensors["most.weight"][:500] *= 1e-20
    tensors["embed_tokens.weight"][0] = 0
    tensors["conv.weight"][:, 6] = 0
    found = {finding["tensor"]: finding for finding in check_saved(tensors, tmp_path)}
    assert {name: (finding["severity"], finding["positions"]) for name, finding in found.items()} == {
        "rows.weight": ("warning", [[3, 0], [699, 0]]),
        "columns.weight": ("warning", [[0, 17]]),
        "most.weight": ("warning", [[row, 0] for row in range(8)]),
        "embed_tokens.weight": ("info", [[0, 0]]),
        "conv.weight": ("info", [[0, 6, 0, 0]]),
    }
    assert {finding["check"] for finding in found.values()} == {"dead-channels"}
    assert found["most.weight"]["message"].startswith("500 of 700 rows are dead")


@pytest.mark.parametrize(("factor", "severity"), [(3, None), (20, "info"), (300, "warning")])
@pytest.mark.parametrize("dimension", [0, 1])
def test_outlier_channels(factor, severity, dimension, tmp_path):
    values = torch.randn(501, 301)
    values.select(dimension, 40).mul_(factor)
    found = check_saved({"fc.weight": values}, tmp_path)
    assert brief(found) == ([(severity, "outlier-channels", "fc.weight")] if severity else [])
    norms = values.double().norm(dim=1 - dimension)
    for finding in found:
        assert finding["positions"] == [[40, 0] if dimension == 0 else [0, 40]]
        assert f"{norms.max() / norms.median():.3g} times the median" in finding["message"]


def test_only_the_rows_of_an_embedding_are_held_to_be_alike(tmp_path):
    tensors = {"wte.weight": torch.randn(900, 64), "wpe.weight": torch.randn(900, 64)}
    tensors["wte.weight"][7] *= 99
    tensors["wpe.weight"][:, 7] *= 99
    assert brief(check_saved(tensors, tmp_path)) == [
        ("warning", "outlier-channels", "wte.weight"),
        ("info", "outlier-channels", "wpe.weight"),
    ]


def test_one_huge_value_does_not_make_the_other_rows_dead(tmp_path):
    values = torch.randn(64, 64)
    values[9, 30] = 1e20
    found = check_saved({"fc.weight": values}, tmp_path)
    assert [(finding["check"], finding["positions"]) for finding in found] == [
        ("fp16-overflow", [[9, 30]]),
        ("outlier-channels", [[9, 0]]),
        ("outlier-channels", [[0, 30]]),
    ]


def test_tensors_stored_twice(tmp_path):
    # Whole numbers sum exactly, so that the shuffled copy has the same statistics.
    values = torch.randint(-9, 9, (32, 32)).float()
    shuffled = values.clone()
    shuffled[1:] = values[1:].flip(0)
    tensors = {"a.weight": values, "b.weight": shuffled, "c.weight": values.clone()}
    (found,) = check_saved(tensors | {"norm1.weight": torch.ones(32), "norm2.weight": torch.ones(32)}, tmp_path)
    assert brief([found]) == [("warning", "duplicate", "c.weight")]
    assert "a.weight" in found["message"]


def test_a_tied_head_is_stored_twice_only_if_it_is_a_copy(tmp_path):
    model = small_decoder(tie_word_embeddings=True)
    model.config.save_pretrained(tmp_path)
    torch.save(model.state_dict(), tmp_path / "pytorch_model.bin")
    assert findings_of(tmp_path, 0) == []
    torch.save({name: value.clone() for name, value in model.state_dict().items()}, tmp_path / "pytorch_model.bin")
    assert [(finding["severity"], finding["check"]) for finding in findings_of(tmp_path, 0)] == [("info", "duplicate")]


def test_a_head_that_differs_from_its_embedding_in_one_row(tmp_path):
    model = small_decoder(tie_word_embeddings=True)
    model.config.save_pretrained(tmp_path)
    tensors = {name: value.clone() for name, value in model.state_dict().items()}
    prune = ("prune", tmp_path, "--method", "l1", "--only", "*.embed_tokens", "--dry-run")
    save_file(tensors, tmp_path / "model.safetensors", {"format": "pt"})
    assert "differs" not in run(*prune).stderr
    tensors["lm_head.weight"][3] += 1
    save_file(tensors, tmp_path / "model.safetensors", {"format": "pt"})
    more = total_of(AutoModelForCausalLM.from_pretrained(tmp_path)) - counts_of(tmp_path)["total"]
    (found,) = grave(findings_of(tmp_path, 0))
    assert "in 128 values" in found["message"]
    assert f"count {more:,} parameters more" in found["message"]
    assert "differs from it in 128 values" in run(*prune).stderr


def test_what_is_usual_in_roberta_and_residual_blocks_is_only_a_note(tmp_path):
    bias = torch.randn(16)
    tensors = {f"{name}.bias": bias.clone() for name in ("layer.0.bn3", "layer.0.downsample.1", "layer.1.bn3")}
    found = check_saved(tensors | {"token_type_embeddings.weight": torch.zeros(1, 16)}, tmp_path)
    assert len(found) == 3
    assert brief(grave(found)) == [("warning", "duplicate", "layer.1.bn3.bias")]


@pytest.mark.parametrize("targets", [["q_proj", "v_proj"], ["embed_tokens", "q_proj"]])
def test_an_adapter_that_never_trained(targets, tmp_path):
    model = peft.get_peft_model(small_decoder(), peft.LoraConfig(r=4, target_modules=targets))

    def check(status):
        model.save_pretrained(tmp_path, save_embedding_layers=False)
        return findings_of(tmp_path, status)

    (found,) = check(3)
    assert (found["check"], "never trained" in found["message"]) == ("untrained-adapter", True)
    for parameter in model.parameters():
        parameter.data.normal_()
    assert check(0) == []
    module = "base_model.model.model.layers.1.self_attn.q_proj.lora_B"
    model.get_submodule(module).default.weight.data.zero_()
    assert brief(check(0)) == [("warning", "untrained-adapter", f"{module}.weight")]


SIZES = {"hidden_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4, "vocab_size": 90, "pad_token_id": 0}
DECODER = {"intermediate_size": 80, "num_key_value_heads": 2, "head_dim": 16}
SEQ2SEQ = {"decoder_layers": 3, "decoder_attention_heads": 4, "encoder_ffn_dim": 80, "decoder_ffn_dim": 72}
FAMILIES = {
    **dict.fromkeys(["llama", "mistral", "qwen2", "qwen3", "gemma", "gemma2", "gemma3_text", "phi3"], DECODER),
    **{kind: {"intermediate_size": 80} for kind in ["bert", "roberta", "xlm-roberta", "vit"]},
    "mixtral": DECODER | {"num_local_experts": 2},
    "gpt2": {},
    "distilbert": {"hidden_dim": 80},
    "dinov2": {},
    "wav2vec2": {"intermediate_size": 80, "conv_dim": [8] * 7},
    "t5": {"d_ff": 80, "d_kv": 16, "num_decoder_layers": 3},
    "bart": SEQ2SEQ,
    "whisper": SEQ2SEQ,
}


def change_config(folder, **changes):
    config = AutoConfig.from_pretrained(folder)
    for key, value in changes.items():
        setattr(config, key, value)
    config.save_pretrained(folder)


@pytest.mark.parametrize("kind", FAMILIES)
def test_shapes_disagree_only_where_transformers_says_so(kind, tmp_path):
    model = AutoModel.from_config(AutoConfig.for_model(kind, **SIZES | FAMILIES[kind]))
    model.save_pretrained(tmp_path)
    assert not [finding for finding in findings_of(tmp_path, 0) if finding["check"] == "config"]

    change_config(tmp_path, hidden_size=64)
    AutoModel.from_config(AutoConfig.from_pretrained(tmp_path)).save_pretrained(tmp_path / "right")
    right = transformers.modeling_utils.load_state_dict(str(tmp_path / "right/model.safetensors"))
    errors = [finding for finding in findings_of(tmp_path, 3) if finding["severity"] == "error"]
    assert len(errors) >= 8
    for finding in errors:
        wanted = " × ".join(map(str, right[finding["tensor"]].shape))  # noqa: RUF001
        assert finding["message"].endswith(f"calls for {wanted}."), finding


@pytest.mark.parametrize("change", [{"vocab_size": 100}, {"num_key_value_heads": 4}, {"intermediate_size": 200}])
def test_every_mismatch_of_a_decoder_is_found(change, tmp_path):
    small_decoder().save_pretrained(tmp_path)
    change_config(tmp_path, **change)
    _, info = AutoModelForCausalLM.from_pretrained(tmp_path, output_loading_info=True, ignore_mismatched_sizes=True)
    assert {finding["tensor"] for finding in findings_of(tmp_path, 3)} == {key[0] for key in info["mismatched_keys"]}


def test_missing_and_surplus_layers(tmp_path):
    small_decoder(num_hidden_layers=3).save_pretrained(tmp_path)
    for layers, status, severity in [(4, 3, "error"), (2, 0, "warning")]:
        change_config(tmp_path, num_hidden_layers=layers)
        assert brief(findings_of(tmp_path, status)) == [(severity, "config", None)]
    change_config(tmp_path, num_hidden_layers=3)
    name = "model.layers.1.mlp.up_proj.weight"
    edit_safetensors(tmp_path / "model.safetensors", lambda tensors: tensors.pop(name))
    assert brief(findings_of(tmp_path, 3)) == [("error", "config", name)]


def test_a_gguf_is_held_to_its_keys(tmp_path):
    model = small_decoder()
    assert findings_of(write_decoder(tmp_path / "a.gguf", model, gguf.GGMLQuantizationType.Q8_0), 0) == []
    model.config.num_key_value_heads = 1
    found = findings_of(write_decoder(tmp_path / "b.gguf", model), 3)
    assert {finding["tensor"] for finding in found} == {f"blk.{n}.attn_{x}.weight" for n in (0, 1) for x in "kv"}


def test_packed_conv1d_weights_agree_with_their_config(tmp_path):
    AutoModelForCausalLM.from_config(AutoConfig.for_model("gpt2", **SIZES)).save_pretrained(tmp_path / "plain")
    quantized_by_bitsandbytes(tmp_path / "plain").save_pretrained(tmp_path / "nf4")
    assert grave(findings_of(tmp_path / "nf4", 0)) == []


class MakesFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("zipped", [True, False])
def test_a_pickle_that_would_run_code(zipped, tmp_path):
    saved = {"fc.weight": torch.randn(4, 4), "extra": MakesFolder(tmp_path / "ran")}
    torch.save(saved, tmp_path / "a.pt", _use_new_zipfile_serialization=zipped)
    (found,) = findings_of(tmp_path / "a.pt", 3)
    assert (found["check"], "posix.mkdir" in found["message"]) == ("pickle", True)
    assert not (tmp_path / "ran").exists()
    torch.load(tmp_path / "a.pt", weights_only=False)
    assert (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["training_args.bin", "pytorch_model.bin", "optimizer.pt", "extra.pkl"])
def test_code_beside_safe_weights(name, tmp_path):
    small_decoder(num_hidden_layers=1).save_pretrained(tmp_path)
    with (tmp_path / name).open("wb") as file:
        (pickle.dump if name.endswith(".pkl") else torch.save)(MakesFolder(tmp_path / "ran"), file)
    found = findings_of(tmp_path, 3)[0]
    assert found["check"] == "pickle"
    assert name in found["message"]
    assert "posix.mkdir" in found["message"]
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "save", [torch.save, pickle.dump, lambda value, file: pickle.dump(value, file, protocol=0)], ids=["torch", "4", "0"]
)
def test_code_in_a_file_that_is_no_model(save, tmp_path):
    with (tmp_path / "pytorch_model.bin").open("wb") as file:
        save(MakesFolder(tmp_path / "ran"), file)
    for path in [tmp_path, tmp_path / "pytorch_model.bin"]:
        found = findings_of(path, 3)
        assert brief(found) == [("error", "pickle", None), ("error", "file", None)]
        assert "posix.mkdir" in found[0]["message"]
    assert not (tmp_path / "ran").exists()


def test_ordinary_pickles_are_no_error(tmp_path):
    torch.save({"model": small_network().state_dict(), "args": argparse.Namespace(lr=0.1)}, tmp_path / "a.pt")
    assert grave(findings_of(tmp_path / "a.pt", 0)) == []
    torch.save(transformers.pytorch_utils.Conv1D(4, 4), tmp_path / "module.pt")
    assert brief(grave(findings_of(tmp_path / "module.pt", 0))) == [("warning", "pickle", None)]


def test_the_text_holds_back_notes_and_never_errors(tmp_path):
    tensors = {f"{n}.bias": torch.zeros(4) for n in range(30)}
    save_file(tensors | {f"{n}.weight": torch.full((4,), torch.nan) for n in range(30)}, tmp_path / "a")
    for options, notes in [([], 10), (["--all"], 30)]:
        lines = run("check", tmp_path / "a", *options, status=3).stdout.splitlines()
        assert [line.split()[0] for line in lines[1 : lines.index("")]] == ["error"] * 30 + ["note"] * notes
        assert lines[-1].startswith("30 errors, 0 warnings, 30 notes")


@pytest.mark.parametrize(
    "name",
    [
        "distilbert/distilgpt2",
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        "google-t5/t5-small",
        "microsoft/resnet-50",
        "openai/whisper-tiny",
    ],
)
def test_a_healthy_real_model_has_no_errors_or_warnings(name, download):
    assert grave(findings_of(download(name), 0)) == []


def test_a_check_that_did_not_run_says_so(tmp_path):
    def statuses(path):
        return {check["name"]: check["status"] for check in json.loads(run("check", path, "--json").stdout)["checks"]}

    whole = statuses(SAMPLE)
    assert whole == dict.fromkeys(whole, "ran") | {"untrained-adapter": "not_applicable"}
    save_file(small_decoder().state_dict(), tmp_path / "bare.safetensors")
    assert statuses(tmp_path / "bare.safetensors") == whole | {"config": "not_run", "tokenizer": "not_run"}
    assert "Shapes against the config: not checked, since" in run("check", tmp_path / "bare.safetensors").stdout


@pytest.mark.parametrize(
    ("name", "layers", "factor"),
    [
        ("model.layers.1.mlp.up_proj.weight", 4, 1000),
        ("model.layers.0.self_attn.v_proj.weight", 4, 1 / 64),
        ("model.layers.1.mlp.up_proj.weight", 2, 1000),
        ("model.layers.2.input_layernorm.weight", 4, 1000),
        ("lm_head.weight", 4, 1000),
    ],
)
def test_a_tensor_out_of_scale(tmp_path, name, layers, factor):
    tensors = small_decoder(num_hidden_layers=layers).state_dict()
    findings = check_saved(tensors | {name: tensors[name] * factor}, tmp_path)
    assert brief(findings) == [("warning", "scale", name)]
    assert ("larger" if factor > 1 else "smaller") in findings[0]["message"]
