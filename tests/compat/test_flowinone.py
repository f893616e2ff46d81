import io
import json
import tarfile
from collections import Counter
from itertools import islice
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import webdataset
from PIL import Image
from torch.utils.data import DataLoader

from clipmill import DatasetError, RecipeError
from clipmill.compat.flowinone import WebDatasetDataset
from clipmill.compat.pair_shards import centre_crop


def image(level, size=(12, 8), kind="PNG"):
    file = io.BytesIO()
    Image.new("RGB", size, (level,) * 3).save(file, kind)
    return file.getvalue()


def write_shard(path, samples):
    with webdataset.TarWriter(str(path), encoder=False) as shard:
        for number, sample in enumerate(samples):
            shard.write({"__key__": f"{number:08d}", **sample})
    return str(path)


def write_source(root, name, counts, indexed=False):
    """A sample's type names its source, shard and place."""
    for shard, count in enumerate(counts):
        kinds = (f"{name}{shard}.{n}".encode() for n in range(count))
        write_shard(
            root / f"{name}-{shard}.tar",
            [{"in.png": image(0), "out.png": image(255), "type": k} for k in kinds],
        )
    if indexed:
        listed = [{"url": f"{name}-{shard}.tar", "nsamples": count} for shard, count in enumerate(counts)]
        (root / f"{name}.json").write_text(json.dumps({"shardlist": listed}))
    return f"{root}/{name}-{{0..{len(counts) - 1}}}.tar"


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    root = tmp_path_factory.mktemp("shards")
    return [
        write_source(root, "a", [3, 3, 3, 2], True),
        write_source(root, "b", [3]),
        write_source(root, "c", [2, 2]),
    ]


def pairs(pattern, **options):
    return WebDatasetDataset(pattern, **{"resolution": 4, "shuffle_buffer": 5, "seed": 0, **options})


def once(pattern, **options):
    return pairs(pattern, resampled=False, enable_shuffle=False, **options)


def kinds(items):
    return [item[3].decode() for item in items]


def shares(names):
    return Counter(name[:1] for name in names)


def test_an_item_is_model_input_output_input_and_type(sources):
    dataset = once(sources[0])
    raw, output, source, kind = next(iter(dataset))
    assert (raw.dtype, raw.shape, kind) == (np.uint8, (8, 12, 3), b"a0.0")
    assert torch.equal(output, torch.ones(3, 4, 4))
    assert torch.equal(source, -torch.ones(3, 4, 4))
    assert output.dtype == torch.float32

    def processor(images, return_tensors):
        return SimpleNamespace(pixel_values=torch.zeros(1, 3, *images[0].size))

    dataset.set_vl_chat_processor(SimpleNamespace(image_processor=processor))
    dataset.set_device("meta")
    assert (next(iter(dataset))[0].shape, dataset.device.type) == ((3, 12, 8), "meta")


def test_the_crop_halves_and_then_takes_the_centre():
    columns = np.repeat(np.arange(7, dtype=np.uint8) * 30, 2)
    picture = Image.fromarray(np.tile(columns[None, :, None], (8, 1, 3)))
    assert centre_crop(picture, 4)[0, :, 0].tolist() == [30, 60, 90, 120]


def test_one_pass_gives_each_sample_once_whatever_the_estimate(sources):
    dataset = once(sources[1], estimated_samples_per_shard=10)
    assert (kinds(dataset), dataset.has_exact_size, dataset.num_samples) == (
        ["b0.0", "b0.1", "b0.2"],
        False,
        10,
    )


@pytest.mark.parametrize("source", [0, 1], ids=["enough shards", "one shard"])
def test_ranks_and_workers_share_the_samples(sources, source, monkeypatch):
    everything, found = kinds(once(sources[source])), []
    monkeypatch.setenv("WORLD_SIZE", "2")
    for rank in "01":
        monkeypatch.setenv("RANK", rank)
        dataset = once(sources[source])  # it is not told of the workers
        found.append(kinds(DataLoader(dataset, None, num_workers=2, multiprocessing_context="fork")))
        assert dataset.counts["pairs"] == len(found[-1]) > 0
        assert source or dataset.num_samples == len(found[-1])
    assert sorted(found[0] + found[1]) == everything
    assert kinds(once(sources[source], allow_shared_shards=True)) == everything


@pytest.mark.parametrize(("partial", "sizes"), [(True, [4, 4, 3]), (False, [4, 4])])
def test_batches_are_counted_exactly(sources, partial, sizes):
    dataset = once(sources[0], batch_size=4, partial=partial, num_workers=0)
    assert [len(batch[1]) for batch in dataset] == sizes
    assert (dataset.num_batches, dataset.num_samples) == (len(sizes), sum(sizes))


def test_a_resampled_epoch_is_this_ranks_share(sources, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("RANK", "1")
    batched = pairs(sources[2], estimated_samples_per_shard=10, batch_size=3, num_workers=3)
    assert (batched.num_batches, batched.num_samples, len(list(batched))) == (6, 18, 6)
    assert len(list(pairs(sources[0]))) == 6


def test_a_seed_repeats_a_run_and_epochs_differ(sources):
    def epochs(workers):
        torch.manual_seed(0)
        loader = DataLoader(pairs(sources[0]), None, num_workers=workers)
        return kinds(loader), kinds(loader)

    for workers in (0, 1):
        first, second = epochs(workers)
        assert first != second
        assert epochs(workers) == (first, second)


def test_sources_without_weights_alternate_until_all_end(sources):
    found = kinds(once(",".join(sources)))
    assert shares(found[:9]) == {"a": 3, "b": 3, "c": 3}
    assert len(found) == len(set(found)) == 18
    assert kinds(once(",".join(sources), force_simple_mode=True)) == sorted(found)


def test_weights_with_long_decimals_mix_exactly(sources):
    found = kinds(islice(pairs(", ".join(sources), sampling_weights=[0.7, 0.2, 0.1]), 100))
    assert shares(found) == {"a": 70, "b": 20, "c": 10}


def test_strict_batches_keep_their_quotas_and_starve_no_source(sources):
    pattern = ",".join(sources[:2])
    for raw, outputs, _, names in islice(pairs(pattern, sampling_weights=[0.7, 0.3], batch_size=10), 5):
        assert (raw.shape, outputs.shape, shares(names)) == (
            (10, 8, 12, 3),
            (10, 3, 4, 4),
            {b"a": 7, b"b": 3},
        )
    batches = islice(pairs(pattern, sampling_weights=[0.95, 0.05], batch_size=8), 10)
    assert shares(name for batch in batches for name in batch[3]) == {b"a": 76, b"b": 4}


def test_commas_inside_braces(sources):
    assert len(kinds(once(sources[0].replace("{0..3}", "{0,3}")))) == 5


def test_odd_samples_are_counted(tmp_path):
    samples = [
        {"in.jpg": image(255, (9, 9), "JPEG"), "broken.json": b"{"},
        {"in.png": image(0, kind="JPEG"), "in.jpg": image(255), "out.jpeg": image(255)},
        {"in.png": image(0), "output.png": image(255)},
        {"in.png": b"no image"},
        {"out.png": image(0)},
    ]
    shard = write_shard(tmp_path / "odd.tar", samples)
    dataset = once(shard, batch_size=2)
    ((raw, outputs, inputs, types),) = dataset
    assert ([one.shape for one in raw], types) == ([(9, 9, 3), (8, 12, 3)], [None, None])
    assert (outputs.mean((1, 2, 3)).tolist(), inputs.mean((1, 2, 3)).tolist()) == ([1, 1], [1, -1])
    assert dataset.counts == {"pairs": 1, "reconstructions": 1, "skipped": 3, "damaged_shards": 0}
    with pytest.raises(DatasetError, match=r"has output\.png"):
        list(once(shard, handler=webdataset.reraise_exception))


def test_useless_shards_end_in_an_error_not_a_loop(sources, tmp_path):
    with pytest.raises(DatasetError, match="6 of the 10 shards"):
        pairs(sources[0].replace("..3", "..9"))
    (tmp_path / "junk.tar").write_bytes(b"junk" * 200)
    with pytest.raises(DatasetError, match="no sample can be read"):
        list(pairs(str(tmp_path / "junk.tar")))
    with pytest.raises(DatasetError, match="in a row are unusable"):
        list(pairs(write_shard(tmp_path / "bad.tar", [{"in.png": b"x"}] * 50), handler=lambda _: True))


@pytest.mark.parametrize(
    "options",
    [
        {"sampling_weights": [1]},
        {"sampling_weights": [1, 0]},
        {"sampling_weights": [1, 1], "batch_size": 2, "resampled": False},
        {"batch_size": 0},
    ],
)
def test_wrong_arguments(sources, options):
    with pytest.raises(RecipeError, match=next(iter(options))):
        pairs(",".join(sources[:2]), **options)


@pytest.mark.parametrize("rest", [b"", b"x" * 100, b"x" * 2048], ids=["cut", "torn", "garbled"])
def test_a_pair_that_damage_splits_is_no_reconstruction(tmp_path, rest):
    shard = write_shard(tmp_path / "a.tar", [{"in.png": image(0), "out.png": image(255)}] * 3)
    with tarfile.open(shard) as tar:
        offset = tar.getmember("00000001.out.png").offset
    (tmp_path / "a.tar").write_bytes((tmp_path / "a.tar").read_bytes()[:offset] + rest)
    dataset = once(shard)
    assert len(list(dataset)) == 1
    assert dataset.counts == {"pairs": 1, "reconstructions": 0, "skipped": 0, "damaged_shards": 1}


def test_a_folder_is_no_pattern(tmp_path):
    with pytest.raises(RecipeError, match="name its shards"):
        pairs(str(tmp_path))


def test_the_trainer_reads_back_its_count_of_workers(sources):
    assert [pairs(sources[1], num_workers=count).num_workers for count in (None, 0, 3)] == [1, 0, 3]
