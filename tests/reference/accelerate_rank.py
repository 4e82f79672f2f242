"""One of two processes that pad with accelerate: RANK FOLDER."""

import os
import sys
from pathlib import Path

import torch
from accelerate import PartialState
from accelerate.utils import pad_across_processes

rank, folder = int(sys.argv[1]), Path(sys.argv[2])
os.environ |= {"RANK": str(rank), "LOCAL_RANK": str(rank), "WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2"}
os.environ |= {"GLOO_SOCKET_IFNAME": "lo", "MASTER_ADDR": "127.0.0.1", "OMP_NUM_THREADS": "1"}
torch.distributed.init_process_group("gloo", init_method=(folder / "store").as_uri(), rank=rank, world_size=2)
assert PartialState(cpu=True).num_processes == 2
cases = torch.load(folder / "cases.pt")
torch.save([pad_across_processes(case["tensors"][rank], **case["options"]) for case in cases], folder / f"{rank}.pt")
torch.distributed.destroy_process_group()
