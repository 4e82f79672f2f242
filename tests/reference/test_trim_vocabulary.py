"""`prune --method vocabulary`, judged by transformers' tokenizers and models."""

import pytest
import torch
from eval_harness import TEXT, save_text
from harness import SAMPLE, load_whole, needs_engine, run
from llama_harness import ODD_TEXT, STORY, ids_by_llama
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM, AutoTokenizer, TokenizersBackend

SPECIAL = ["<unk>", "<pad>"]


def trained_tokenizer(kind):
    """Its last token is special, and so must move."""
    options = {"vocab_size": 600, "special_tokens": SPECIAL, "show_progress": False}
    model, trainer = {
        "word pieces": (models.WordPiece(unk_token="<unk>"), trainers.WordPieceTrainer(**options)),
        "unigram": (models.Unigram(), trainers.UnigramTrainer(**options, unk_token="<unk>")),
        "byte fallback": (
            models.BPE(unk_token="<unk>", byte_fallback=True),
            trainers.BpeTrainer(**options | {"special_tokens": SPECIAL + [f"<0x{byte:02X}>" for byte in range(256)]}),
        ),
    }[kind]
    tokenizer = Tokenizer(model)
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer() if kind == "word pieces" else pre_tokenizers.Metaspace()
    tokenizer.decoder = decoders.WordPiece() if kind == "word pieces" else decoders.Metaspace()
    tokenizer.train_from_iterator([STORY], trainer)
    tokenizer.add_special_tokens(["<end>"])
    tokenizer.post_processor = processors.TemplateProcessing(
        "$A <end>", special_tokens=[("<end>", tokenizer.token_to_id("<end>"))]
    )
    return TokenizersBackend(tokenizer_object=tokenizer, unk_token="<unk>", pad_token="<pad>", eos_token="<end>")


@pytest.mark.parametrize("kind", ["word pieces", "unigram", "byte fallback"])
@torch.no_grad()
def test_the_text_has_the_same_states_and_other_text_is_still_spelt(kind, tmp_path):
    before = trained_tokenizer(kind)
    before.save_pretrained(tmp_path / "in")
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 48}
    config = AutoConfig.for_model("xlm-roberta", vocab_size=len(before), eos_token_id=before.eos_token_id, **sizes)
    model = AutoModel.from_config(config).eval()
    model.save_pretrained(tmp_path / "in")
    text = TEXT[:200]
    run("prune", tmp_path / "in", "-o", tmp_path / "out", "--method", "vocabulary", "--text", save_text(tmp_path, text))
    after, trimmed = TokenizersBackend.from_pretrained(tmp_path / "out"), load_whole(tmp_path / "out", AutoModel)
    assert len(after) == trimmed.config.vocab_size < len(before) - 100
    assert after.convert_ids_to_tokens(trimmed.config.eos_token_id) == "<end>"
    assert after.tokenize(text) == before.tokenize(text)
    torch.testing.assert_close(
        trimmed(torch.tensor([after(text).input_ids]))[0], model(torch.tensor([before(text).input_ids]))[0]
    )
    assert after.unk_token_id not in after(STORY).input_ids


@torch.no_grad()
def test_a_real_model_keeps_its_logits_and_any_text_comes_back(real_model, tmp_path, llama):
    options = [real_model, "--method", "vocabulary", "--text", save_text(tmp_path, STORY), "--multiple", 64]
    run("prune", *options, "-o", tmp_path / "out")
    before, after = (AutoTokenizer.from_pretrained(each) for each in (real_model, tmp_path / "out"))
    assert len(after) % 64 == 0
    assert len(after) < 3000
    assert after.eos_token == before.eos_token
    if before.chat_template:
        chat = before.apply_chat_template(
            [{"role": "user", "content": TEXT[:40]}], tokenize=False, add_generation_prompt=True
        )
        assert after.tokenize(chat) == before.tokenize(chat)
    assert after.decode(after(ODD_TEXT).input_ids) == before.decode(before(ODD_TEXT).input_ids)
    old_ids = torch.tensor(before.convert_tokens_to_ids(after.convert_ids_to_tokens(list(range(len(after))))))
    ids = torch.tensor([after(TEXT[:200]).input_ids])
    assert old_ids[ids[0]].tolist() == before(TEXT[:200]).input_ids
    model, trimmed = (
        AutoModelForCausalLM.from_pretrained(each, dtype=torch.float32) for each in (real_model, tmp_path / "out")
    )
    assert trimmed.generation_config.eos_token_id == after.eos_token_id
    torch.testing.assert_close(trimmed(ids).logits, model(old_ids[ids]).logits[..., old_ids], rtol=1e-4, atol=1e-3)
    run("prune", *options, "-o", tmp_path / "m.gguf")
    assert ids_by_llama(llama, tmp_path / "m.gguf", ODD_TEXT) == after(ODD_TEXT).input_ids


@needs_engine
def test_a_trimmed_language_model_is_not_compared_by_the_old_ids(tmp_path):
    text, recipe = save_text(tmp_path, TEXT[:100]), tmp_path / "r.json"
    done = run("prune", SAMPLE, "--dry-run", "--method", "vocabulary", "--text", text, "--save-recipe", recipe)
    assert "not measured" in done.stdout
    assert "evaluate each alone" in run("eval", SAMPLE, "--recipe", recipe, status=1).stderr
