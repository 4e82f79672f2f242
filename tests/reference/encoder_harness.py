"""Tiny classifiers and embedding models, and pictures for them."""

import numpy as np
import torch
import transformers
from PIL import Image
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from transformers import AutoConfig, AutoModelForImageClassification, AutoModelForSequenceClassification

WORDS = [
    "the",
    "a",
    "night",
    "sky",
    "sea",
    "is",
    "was",
    "dark",
    "bright",
    "cold",
    ",",
    ".",
    ";",
    '"',
    "query",
    ":",
    "##s",
]
NAMES = {0: "bad", 1: "fair, middling", 2: "good"}


def randomized(model):
    """Libraries start norms and biases at values that would hide their omission."""
    torch.manual_seed(0)
    for name, tensor in model.state_dict().items():
        if name.endswith("running_var"):
            tensor.uniform_(0.5, 1.5)
        elif tensor.is_floating_point() and tensor.ndim > 1:
            tensor.normal_(std=1.2 / tensor[0].numel() ** 0.5)
        elif tensor.is_floating_point():
            tensor.normal_(mean=name.endswith("weight"), std=0.2)
    return model.eval()


def save_text_model(folder, family="bert", model_class=AutoModelForSequenceClassification, **settings):
    pieces = ["[CLS]", "[PAD]", "[SEP]", "[UNK]", "[MASK]", *WORDS]
    if "roberta" in family:
        tokenizer = Tokenizer(models.WordPiece({piece: id for id, piece in enumerate(pieces)}, unk_token="[UNK]"))
        tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
        tokenizer.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 0))
        saved = transformers.TokenizersBackend(tokenizer_object=tokenizer, pad_token="[PAD]", model_max_length=22)
    else:
        saved = transformers.BertTokenizer({piece: id for id, piece in enumerate(pieces)}, model_max_length=24)
    saved.save_pretrained(folder)
    sizes = {"vocab_size": len(pieces), "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
    sizes |= {"hidden_dim" if family == "distilbert" else "intermediate_size": 64, "max_position_embeddings": 24}
    config = AutoConfig.for_model(family, **sizes | {"pad_token_id": 1, "id2label": NAMES} | settings)
    model = randomized(model_class.from_config(config))
    model.save_pretrained(folder)
    return model, saved


def photograph(height, width, seed=0):
    coarse = np.random.default_rng(seed).integers(0, 256, (height // 4, width // 4, 3), np.uint8)
    return Image.fromarray(coarse).resize((width, height))


def save_picture_model(folder, family, processor, model_class=AutoModelForImageClassification, **settings):
    sizes = {
        "vit": {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 48}
        | {"image_size": 32, "patch_size": 8},
        "resnet": {"embedding_size": 8, "hidden_sizes": [16, 32, 32], "depths": [2, 1, 1]},
    }[family]
    model = randomized(model_class.from_config(AutoConfig.for_model(family, **sizes | settings, id2label=NAMES)))
    model.save_pretrained(folder)
    processor.save_pretrained(folder)

    def judge(picture):
        output = model(**processor(picture, return_tensors="pt"))
        return output.logits if "logits" in output else output.pooler_output.flatten(1)

    return judge
