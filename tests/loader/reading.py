"""Small ways to look at what a loader gives."""

from pathlib import Path

import torch

from clipmill import open_dataset
from clipmill.dataset.index import column
from clipmill.loader import make_loader

SHAPES = [(5, 8, 8), (9, 8, 8), (5, 8, 16)] * 6 + [(5, 8, 8), (9, 8, 8)] * 4 + [(5, 8, 8)] * 7


def keys(batches):
    return [batch["key"] for batch in batches]


def flat(batches):
    return [key for batch in batches for key in batch["key"]]


def number(key):
    return int(key[1:])


def ranks(datasets, world_size, batch_size, **options):
    return [
        make_loader(datasets, batch_size, rank=r, world_size=world_size, **options) for r in range(world_size)
    ]


def global_keys(loaders):
    return [flat(step) for step in zip(*loaders, strict=True)]


def plainly(batches):
    """Batches in a form that `==` compares."""
    return [{name: v.tolist() if torch.is_tensor(v) else v for name, v in batch.items()} for batch in batches]


def damage(root, key, member="npy", at=-1):
    (row,) = (row for row in open_dataset(root).index.to_pylist() if row["key"] == key)
    path = Path(root, row["shard"])
    data = bytearray(path.read_bytes())
    data[row[column(member, "offset")] + at % row[column(member, "size")]] ^= 0xFF
    path.write_bytes(data)
