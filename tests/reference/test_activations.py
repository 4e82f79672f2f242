"""`plan --train` against what autograd saves, what a backward pass holds, and what FSDP leaves on a rank."""

import weakref

import pytest
import torch
import torch.distributed as dist
from harness import report, run
from peft import LoraConfig, get_peft_model
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.testing._internal.distributed.fake_pg import FakeStore
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageClassification,
    AutoModelForMaskedLM,
    AutoModelForSeq2SeqLM,
    AutoModelForSequenceClassification,
)

pytestmark = pytest.mark.filterwarnings("ignore")

# Few tokens in the vocabulary, so that the layers and not the logits decide.
SIZES = {"hidden_size": 128, "num_hidden_layers": 4, "num_attention_heads": 4, "vocab_size": 200, "pad_token_id": 0}
PLAIN = {"intermediate_size": 352}
GROUPED = PLAIN | {"num_key_value_heads": 2, "head_dim": 32}
EXPERTS = {"num_experts": 5, "num_experts_per_tok": 2, "moe_intermediate_size": 80}
# The CPU has no fused attention with dropout, and its masks are wider than a GPU's.
BERT = PLAIN | {"attention_probs_dropout_prob": 0.0, "hidden_dropout_prob": 0.0}
KINDS = {
    "llama": GROUPED,
    "qwen2": GROUPED,
    "qwen3": GROUPED,
    "mistral": GROUPED | {"sliding_window": 16},
    "gemma2": GROUPED,
    "gemma3_text": GROUPED | {"sliding_window": 16},
    "olmo2": GROUPED,
    "phi3": GROUPED,
    "phi": GROUPED,
    "mixtral": GROUPED | {"num_local_experts": 5},
    "granitemoe": GROUPED | {"num_local_experts": 5},
    "qwen2_moe": GROUPED | EXPERTS | {"shared_expert_intermediate_size": 176},
    "gpt2": {"attn_pdrop": 0.0, "resid_pdrop": 0.0, "embd_pdrop": 0.0},
    "gpt_neox": PLAIN,
    "opt": {"ffn_dim": 352, "dropout": 0.0},
    "bert": BERT,
    "roberta": BERT,
    "vit": BERT | {"image_size": 32, "patch_size": 4},
}
CLASSES = {
    "bert": AutoModelForSequenceClassification,
    "roberta": AutoModelForMaskedLM,
    "vit": AutoModelForImageClassification,
}
BATCH, TOKENS = 2, 96


def saved_model(folder, kind, dtype=torch.bfloat16, attention=None, **settings):
    config = AutoConfig.for_model(kind, **SIZES | KINDS[kind] | settings)
    model = CLASSES.get(kind, AutoModelForCausalLM).from_config(config, dtype=dtype, attn_implementation=attention)
    model.save_pretrained(folder)
    return model.train()


def loss_of(model, batch=BATCH):
    ids = torch.randint(3, 200, (batch, TOKENS))
    if model.config.model_type == "vit":
        return model(pixel_values=torch.randn(batch, 3, 32, 32, dtype=model.dtype), labels=ids[:, 0] % 2).loss
    return model(input_ids=ids, labels=ids[:, 0] % 2 if model.config.model_type == "bert" else ids).loss


def bytes_saved(model):
    """Each storage counts once, and the model's own not at all."""
    own = {tensor.untyped_storage().data_ptr() for tensor in [*model.parameters(), *model.buffers()]}
    storages = {}

    def keep(tensor):
        storages[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        loss_of(model)
    return sum(storage.nbytes() for address, storage in storages.items() if address not in own)


def plan_of(folder, *options, batch=BATCH):
    return report("plan", folder, "--train", "--batch", batch, "--context", TOKENS, *options)


def assert_saves_as_planned(
    folder,
    model,
    *options,
):
    assert plan_of(folder, *options)["training"]["saved_activations"] == pytest.approx(bytes_saved(model), rel=0.08)


@pytest.mark.parametrize("kind", KINDS)
def test_what_the_forward_pass_saves(tmp_path, kind):
    model = saved_model(tmp_path, kind)
    assert_saves_as_planned(tmp_path, model)
    assert_saves_as_planned(tmp_path, model.float(), "--precision", "f32")
    model.gradient_checkpointing_enable()
    assert_saves_as_planned(tmp_path, model.bfloat16(), "--checkpointing")


@pytest.mark.parametrize("kind", ["llama", "gpt2", "bert", "gpt_neox", "opt"])
def test_eager_attention_saves_its_scores(tmp_path, kind):
    assert_saves_as_planned(tmp_path, saved_model(tmp_path, kind, attention="eager"), "--attention", "eager")


@pytest.mark.parametrize("kind", ["llama", "gpt2", "bert"])
def test_autocast_saves_copies_of_the_weights(tmp_path, kind):
    model = saved_model(tmp_path, kind, torch.float32)
    with torch.autocast("cpu", torch.bfloat16):
        assert_saves_as_planned(tmp_path, model, "--precision", "autocast")


@pytest.mark.parametrize("targets", [["q_proj", "v_proj"], "all-linear"])
def test_a_frozen_layer_saves_no_input(tmp_path, targets):
    adapted = get_peft_model(saved_model(tmp_path, "llama"), LoraConfig(r=16, target_modules=targets))
    listed = targets if targets == "all-linear" else ",".join(targets)
    assert_saves_as_planned(tmp_path, adapted, "--lora-rank", 16, "--lora-targets", listed)


class PeakBytes(TorchDispatchMode):
    """Of the storages that operations return, apart from those that exist already."""

    def __init__(self, existing):
        super().__init__()
        self.live = {tensor.untyped_storage().data_ptr(): 0 for tensor in existing}
        self.peak = 0

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        result = function(*arguments, **(options or {}))
        for storage in (leaf.untyped_storage() for leaf in tree_leaves(result) if torch.is_tensor(leaf)):
            if storage.data_ptr() not in self.live:
                self.live[storage.data_ptr()] = storage.nbytes()
                weakref.finalize(storage, self.live.pop, storage.data_ptr(), None)
        self.peak = max(self.peak, sum(self.live.values()))
        return result


@pytest.mark.parametrize(("vocabulary", "attention"), [(200, "sdpa"), (200, "eager"), (4000, "sdpa")])
@pytest.mark.parametrize("options", [[], ["--checkpointing"]])
def test_the_peak_of_a_step(tmp_path, vocabulary, attention, options):
    model = saved_model(tmp_path, "llama", attention=attention, vocab_size=vocabulary, use_cache=False)
    if options:
        model.gradient_checkpointing_enable()
    loss_of(model, 1).backward()
    with PeakBytes([*model.parameters(), *(parameter.grad for parameter in model.parameters())]) as held:
        loss_of(model, 8).backward()
    planned = plan_of(tmp_path, *options, "--attention", attention, batch=8)["per_rank"]["activations"]
    assert planned == pytest.approx(held.peak, rel=0.15 if attention == "eager" else 0.03)


def test_activations_decide_the_verdict(tmp_path):
    saved_model(tmp_path, "llama")

    def device(*options, context=2048):
        options = ["--train", "--batch", 32, "--context", context, "--memory", "1GiB", *options]
        return report("plan", tmp_path, *options)["devices"][0]

    assert (device()["verdict"], device("--checkpointing")["verdict"]) == ("too_small", "fits")
    longest = device()["longest_context"]
    assert [device(context=each)["verdict"] for each in (longest, longest + 1)] == ["tight", "too_small"]
    assert "With checkpointing" in run("plan", tmp_path, "--train").stdout


@pytest.mark.parametrize(
    ("kind", "settings", "auto"),
    [
        ("resnet", {"depths": [1, 1], "hidden_sizes": [8, 16]}, AutoModelForImageClassification),
        ("t5", {"d_model": 32, "d_ff": 16, "num_layers": 2, "vocab_size": 96}, AutoModelForSeq2SeqLM),
        ("mamba2", SIZES | {"num_heads": 4, "n_groups": 1}, AutoModelForCausalLM),
    ],
)
def test_activations_that_are_not_known_give_no_verdict(tmp_path, kind, settings, auto):
    auto.from_config(AutoConfig.for_model(kind, **settings)).save_pretrained(tmp_path)
    plan = report("plan", tmp_path, "--train", "--memory", "80GB")
    assert (plan["per_rank"]["activations"], plan["devices"][0]["verdict"]) == (None, "unknown")
    assert "Activations are not counted" in run("plan", tmp_path, "--train").stderr


def test_a_rank_holds_what_fsdp_leaves_it(tmp_path):
    model = saved_model(tmp_path, "llama", torch.float32)
    dist.init_process_group("fake", rank=0, world_size=3, store=FakeStore())
    try:
        mesh = init_device_mesh("cpu", (3,))
        for unit in [*model.model.layers, model]:
            fully_shard(unit, mesh=mesh)
        loss_of(model).backward()
        optimizer = torch.optim.AdamW(model.parameters())
        optimizer.step()
    finally:
        dist.destroy_process_group()
    moments = [state[name] for state in optimizer.state.values() for name in ("exp_avg", "exp_avg_sq")]
    parts = {
        "weights": model.parameters(),
        "gradients": [each.grad for each in model.parameters()],
        "optimizer": moments,
    }
    sharded = {part: sum(tensor.to_local().nbytes for tensor in tensors) for part, tensors in parts.items()}
    whole = plan_of(tmp_path)["per_rank"]
    for name, divided in {"none": 0, "zero1": 1, "zero2": 2, "zero3": 3, "fsdp": 3}.items():
        plan = plan_of(tmp_path, "--dp", 3, "--sharding", name)
        for stage, part in enumerate(["optimizer", "gradients", "weights"]):
            assert plan["per_rank"][part] == (sharded if stage < divided else whole)[part]
        assert plan["per_rank"]["activations"] == whole["activations"]
        assert (plan["per_rank"]["gathered"] > 0) == (divided == 3)
        assert plan["all_ranks"]["total"] == 3 * plan["per_rank"]["total"]


def test_a_pipeline_holds_batches_in_flight_and_tensor_parallelism_divides_them(tmp_path):
    saved_model(tmp_path, "llama")
    whole = plan_of(tmp_path)["per_rank"]["activations"]
    stages = [stage["per_rank"]["activations"] for stage in plan_of(tmp_path, "--pp", 4)["stages"]]
    one_batch = stages[1] - stages[2]
    assert stages[0] - stages[1] == one_batch == pytest.approx(whole / 4, rel=0.15)
    assert whole / 2 < plan_of(tmp_path, "--tp", 2)["per_rank"]["activations"] < whole


@pytest.mark.parametrize(
    ("options", "cause"),
    [(["--dp", 0], "at least 1"), (["--sharding", "zero4"], "zero3"), (["--attention", "x"], "eager")],
)
def test_bad_training_options(tmp_path, options, cause):
    assert cause in run("plan", tmp_path, *options, status=2).stderr
