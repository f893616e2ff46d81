"""Trains a tiny denoiser on a dataset's latents. Stop it at any time: the same command goes on.

torchrun --nproc_per_node 2 examples/train.py DATASET --checkpoint run.pt --steps 1000
"""

import argparse
import os
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

from clipmill import open_dataset
from clipmill.loader import Latent, make_loader

parser = argparse.ArgumentParser()
parser.add_argument("dataset")
parser.add_argument("--checkpoint", type=Path, required=True)
parser.add_argument("--steps", type=int, default=1000)
parser.add_argument("--global_batch", type=int, default=4)
parser.add_argument("--workers", type=int, default=2)


def train(options: argparse.Namespace) -> None:
    dataset = open_dataset(options.dataset)
    loader = make_loader(
        dataset,
        batch_size=options.global_batch // dist.get_world_size(),
        num_workers=options.workers,
        members=["latent"],
        latent=Latent(normalise=True),
    )
    torch.manual_seed(0)
    channels = len(dataset[0]["latent"])
    model = DistributedDataParallel(torch.nn.Conv3d(channels, channels, 3, padding=1))
    optimizer = torch.optim.AdamW(model.parameters())
    parts: dict[str, Any] = {"model": model, "optimizer": optimizer, "loader": loader}

    step = 0
    if options.checkpoint.exists():
        saved = torch.load(options.checkpoint)
        step = saved["step"]
        for name, part in parts.items():
            part.load_state_dict(saved[name])

    while step < options.steps:
        for batch in loader:
            clean = batch["latent"]
            noise = torch.randn(clean.shape, generator=torch.Generator().manual_seed(int(batch["seed"][0])))
            loss = torch.nn.functional.mse_loss(model(clean + noise), noise)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            step += 1
            if dist.get_rank() == 0 and (step % 10 == 0 or step == options.steps):
                partial = options.checkpoint.with_suffix(".partial")
                torch.save({"step": step} | {name: p.state_dict() for name, p in parts.items()}, partial)
                os.replace(partial, options.checkpoint)
                print(f"step {step}, epoch {loader.epoch}, loss {loss.item():.4f}", flush=True)
            if step == options.steps:
                break
    loader.close()


if __name__ == "__main__":
    dist.init_process_group("gloo")
    train(parser.parse_args())
    dist.destroy_process_group()
