"""Counts of adapters, judged by PEFT."""

import peft
import pytest
import torch
import transformers
from harness import assert_same, counts_of, logits_of, run, small_decoder
from transformers import AutoConfig, AutoModelForCausalLM, BitsAndBytesConfig

pytestmark = pytest.mark.filterwarnings("ignore")
ATTENTION = {"target_modules": ["q_proj", "v_proj"]}


def assert_counts_as_peft(base, config, tmp_path):
    model = peft.get_peft_model(base, config)
    model.save_pretrained(tmp_path / "adapter")
    trainable, total = model.get_nb_trainable_parameters()
    counts = counts_of(tmp_path / "adapter", "--base", tmp_path / "base")
    assert (counts["trainable"], counts["total"]) == (trainable, total)
    assert counts["trainable_percent"] == pytest.approx(100 * trainable / total)
    assert (counts["trainable_basis"], counts["exact"]) == ("adapter", True)
    assert counts_of(tmp_path / "adapter")["trainable"] == trainable
    return model


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        ATTENTION,
        {"target_modules": "all-linear", "use_dora": True},
        ATTENTION | {"modules_to_save": ["lm_head"]},
        ATTENTION | {"modules_to_save": ["embed_tokens", "lm_head", "input_layernorm"]},
        ATTENTION | {"modules_to_save": ["embed_tokens"], "ensure_weight_tying": True},
        {"target_modules": ["embed_tokens", "lm_head", "up_proj"]},
        ATTENTION | {"bias": "all"},
        ATTENTION | {"bias": "lora_only"},
        ATTENTION | {"lora_bias": True, "rank_pattern": {"v_proj": 3}},
        ATTENTION | {"trainable_token_indices": [1, 5]},
    ],
)
def test_lora(options, tied, tmp_path):
    small_decoder(tie_word_embeddings=tied, attention_bias=True).save_pretrained(tmp_path / "base")
    base = AutoModelForCausalLM.from_pretrained(tmp_path / "base")
    assert_counts_as_peft(base, peft.LoraConfig(task_type="CAUSAL_LM", **options), tmp_path)


@pytest.mark.parametrize("storage", [torch.uint8, torch.bfloat16, torch.float16, torch.float32])
def test_over_a_4_bit_base(storage, tmp_path):
    small_decoder().save_pretrained(tmp_path / "plain")
    config = BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_storage=storage, bnb_4bit_use_double_quant=True)
    base = AutoModelForCausalLM.from_pretrained(tmp_path / "plain", quantization_config=config, device_map="cpu")
    base.save_pretrained(tmp_path / "base")
    assert_counts_as_peft(base, peft.LoraConfig(use_dora=True, modules_to_save=["lm_head"], **ATTENTION), tmp_path)


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("saved", [None, ["embed_tokens", "lm_head"]])
def test_a_resized_vocabulary(saved, tied, tmp_path):
    small_decoder(tie_word_embeddings=tied).save_pretrained(tmp_path / "base")
    base = AutoModelForCausalLM.from_pretrained(tmp_path / "base")
    base.resize_token_embeddings(100)
    assert_counts_as_peft(base, peft.LoraConfig(modules_to_save=saved, **ATTENTION), tmp_path)


@pytest.mark.parametrize(
    ("kind", "pretrained", "task", "model_class"),
    [
        ("llama", "CausalLM", "SEQ_CLS", "SequenceClassification"),
        ("gpt2", "CausalLM", "CAUSAL_LM", "CausalLM"),
        ("bert", "PreTraining", "SEQ_CLS", "SequenceClassification"),
        ("bert", "PreTraining", "TOKEN_CLS", "TokenClassification"),
        ("bert", "PreTraining", None, "MaskedLM"),
        ("bert", "PreTraining", "SEQ_CLS", "MultipleChoice"),
        ("llama", "CausalLM", "QUESTION_ANS", "QuestionAnswering"),
        ("roberta", "MaskedLM", "SEQ_CLS", "SequenceClassification"),
        ("t5", "Seq2SeqLM", "SEQ_2_SEQ_LM", "Seq2SeqLM"),
    ],
)
def test_other_tasks_and_families(kind, pretrained, task, model_class, tmp_path):
    config = AutoConfig.for_model(kind, hidden_size=32, num_hidden_layers=1, num_attention_heads=2, vocab_size=99)
    getattr(transformers, f"AutoModelFor{pretrained}").from_config(config).save_pretrained(tmp_path / "base")
    base = getattr(transformers, f"AutoModelFor{model_class}").from_pretrained(tmp_path / "base")
    assert_counts_as_peft(base, peft.LoraConfig(task_type=task), tmp_path)


@pytest.mark.parametrize(
    "config",
    [
        peft.IA3Config(),
        peft.LoHaConfig(**ATTENTION),
        peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=4),
    ],
)
def test_other_methods(config, tmp_path):
    small_decoder().save_pretrained(tmp_path / "base")
    assert_counts_as_peft(AutoModelForCausalLM.from_pretrained(tmp_path / "base"), config, tmp_path)


def test_a_whole_peft_model_in_one_file(tmp_path):
    model = peft.get_peft_model(small_decoder(), peft.LoraConfig(modules_to_save=["lm_head"], **ATTENTION))
    torch.save(model.state_dict(), tmp_path / "a.pt")
    counts = counts_of(tmp_path / "a.pt")
    assert (counts["trainable"], counts["total"]) == model.get_nb_trainable_parameters()


def test_a_head_that_neither_file_has_makes_the_counts_uncertain(tmp_path):
    small_decoder().save_pretrained(tmp_path / "base")
    base = transformers.AutoModelForSequenceClassification.from_pretrained(tmp_path / "base")
    peft.get_peft_model(base, peft.LoraConfig(**ATTENTION)).save_pretrained(tmp_path / "adapter")
    assert not counts_of(tmp_path / "adapter", "--base", tmp_path / "base")["exact"]


def test_a_wrong_base_is_refused(tmp_path):
    peft.get_peft_model(small_decoder(), peft.LoraConfig(**ATTENTION)).save_pretrained(tmp_path / "adapter")
    small_decoder(hidden_size=64).save_pretrained(tmp_path / "narrow")
    small_decoder(num_hidden_layers=1).save_pretrained(tmp_path / "shallow")
    assert (
        "not this adapter's base"
        in run("inspect", tmp_path / "adapter", "--base", tmp_path / "narrow", status=1).stderr
    )
    assert not counts_of(tmp_path / "adapter", "--base", tmp_path / "shallow")["exact"]
    assert "not an adapter" in run("inspect", tmp_path / "narrow", "--base", tmp_path / "narrow", status=1).stderr


def test_an_exported_adapter_loads_in_peft(tmp_path):
    small_decoder().save_pretrained(tmp_path / "base")
    base = AutoModelForCausalLM.from_pretrained(tmp_path / "base")
    model = peft.get_peft_model(base, peft.LoraConfig(init_lora_weights=False, **ATTENTION))
    model.save_pretrained(tmp_path / "adapter", safe_serialization=False)
    run("prune", tmp_path / "adapter", "-o", tmp_path / "out", "--method", "l1")
    run("convert", tmp_path / "adapter", "-o", tmp_path / "out", "--force")
    loaded = peft.PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(tmp_path / "base"), tmp_path / "out")
    assert_same(logits_of(loaded), logits_of(model))
    assert "is an adapter" in run("quantize", tmp_path / "adapter", "--dry-run", "--type", "nf4", status=1).stderr
