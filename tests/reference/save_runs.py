"""Trains a step on four real ranks, and saves it as DeepSpeed and FSDP do. Both patch PyTorch, so this is a program.

usage: save_runs.py FOLDER
"""

import os
import sys
from pathlib import Path

os.environ |= {"DS_ACCELERATOR": "cpu", "GLOO_SOCKET_IFNAME": "lo", "WORLD_SIZE": "4"}

import deepspeed
import torch
from deepspeed.utils.zero_to_fp32 import get_fp32_state_dict_from_zero_checkpoint
from torch import distributed
from torch.distributed._shard import shard_parameter
from torch.distributed._shard.sharding_spec import ChunkShardingSpec
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import parallel
from transformers import LlamaConfig, LlamaForCausalLM

ROOT = Path(sys.argv[1])
# Sizes that four does not divide.
CONFIG = LlamaConfig(
    hidden_size=18,
    intermediate_size=22,
    num_hidden_layers=1,
    num_attention_heads=1,
    vocab_size=31,
    tie_word_embeddings=True,
)


def new_model():
    torch.manual_seed(0)
    model = LlamaForCausalLM(CONFIG)
    for values in model.parameters():
        values.data.normal_(std=0.2)
    return model


def save_zero(stage):
    model = new_model()
    model.model.layers[0].mlp.up_proj.requires_grad_(False)
    model.register_buffer("seen", torch.arange(3.0))
    groups = [
        {"params": [each for each in model.parameters() if each.requires_grad and each.ndim == rank]} for rank in (1, 2)
    ]
    settings = {"stage": stage, "sub_group_size": 200, "reduce_bucket_size": 10_000, "allgather_bucket_size": 10_000}
    config = {"train_micro_batch_size_per_gpu": 1, "zero_optimization": settings, "bf16": {"enabled": True}}
    engine = deepspeed.initialize(model=model, optimizer=torch.optim.AdamW(groups), config=config)[0]
    tokens = torch.arange(9)[None]
    engine.backward(engine(input_ids=tokens, labels=tokens).loss)
    engine.step()
    engine.save_checkpoint(ROOT / f"zero{stage}")
    engine.save_checkpoint(ROOT / f"trained{stage}", exclude_frozen_parameters=True)


def save_fsdp(name, rank):
    model = new_model()
    model.register_parameter("few", torch.nn.Parameter(torch.arange(6.0).view(2, 3)))
    mesh = distributed.init_device_mesh(
        "cpu", (4,) if name == "fsdp" else (2, 2), mesh_dim_names=("a", "b")[: 1 if name == "fsdp" else 2]
    )
    if name == "tensor parallel":
        plan = {"up_proj": parallel.ColwiseParallel(), "down_proj": parallel.RowwiseParallel()}
        parallel.parallelize_module(model.model.layers[0].mlp, mesh["b"], plan)
    if name == "sharded tensor":
        shard_parameter(
            model.model.layers[0].mlp.up_proj, "weight", ChunkShardingSpec(1, [f"rank:{each}/cpu" for each in range(4)])
        )
    else:
        fully_shard(model, mesh=mesh["a"] if name == "tensor parallel" else mesh)
    (ROOT / name).mkdir(exist_ok=True)
    torch.save(
        model.state_dict(),
        ROOT / name / (f"model_world_size_4_rank_{rank}.pt" if name == "fsdp" else f"state-rank{rank:02}.pt"),
    )


def work(rank):
    os.environ |= {"RANK": str(rank), "LOCAL_RANK": str(rank)}
    torch.set_num_threads(1)
    distributed.init_process_group("gloo", init_method=(ROOT / "meeting").as_uri(), rank=rank, world_size=4)
    for name in ("fsdp", "hybrid", "tensor parallel", "sharded tensor"):
        save_fsdp(name, rank)
    for stage in (1, 2, 3):
        save_zero(stage)
    distributed.barrier()


if __name__ == "__main__":
    deepspeed.ops.__compatible_ops__.clear()  # It would compile an operator otherwise.
    torch.multiprocessing.start_processes(work, (), 4, start_method="fork")
    CONFIG.save_pretrained(ROOT / "fsdp/huggingface")
    torch.save(new_model().state_dict() | {"few": torch.arange(6.0).view(2, 3)}, ROOT / "fsdp.pt")
    for stage in (1, 2, 3):
        CONFIG.save_pretrained(ROOT / f"zero{stage}")
        torch.save(get_fp32_state_dict_from_zero_checkpoint(ROOT / f"zero{stage}"), ROOT / f"zero{stage}.pt")
