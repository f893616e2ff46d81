import random
from collections import Counter
from fractions import Fraction

import numpy as np
import pytest

from clipmill import RecipeError
from clipmill.loader import Video, make_loader
from clipmill.loader.shares import apportion, quotas
from tests.loader.reading import flat, keys, ranks
from tests.loader.synthetic import TEXT_ENCODER, VAE, numbered, write_dataset, write_numbered


@pytest.fixture(scope="module")
def others(tmp_path_factory):
    return [write_numbered(tmp_path_factory.mktemp(name), 12, name) for name in "xy"]


def shares(batch):
    return Counter(key[0] for key in batch["key"])


@pytest.mark.parametrize("seed", range(30))
def test_shares_add_up_never_fall_and_stay_near_the_weights(seed):
    rng = random.Random(seed)
    weights = [Fraction(10 ** rng.uniform(-4, 1)) for _ in range(rng.randint(1, 12))]
    exact = np.array([float(weight / sum(weights)) for weight in weights])
    totals = np.arange(2000) + rng.choice([0, 10**9])
    found = apportion(totals, weights)
    assert (found.sum(axis=1) == totals).all()
    assert (np.diff(found, axis=0) >= 0).all()
    assert abs(found - np.outer(totals, exact)).max() < (1 if len(weights) <= 3 else 2)
    batches = quotas(range(500), size := rng.randint(1, 64), weights)
    assert (batches.sum(axis=1) == size).all()
    assert (batches >= np.floor(size * exact)).all()
    assert abs(batches.sum(axis=0) - 500 * size * exact).max() < 2


def test_alternating_is_exact_and_each_dataset_makes_whole_passes(plain, others):
    loader = make_loader({plain: 0.7, others[0]: 0.2, others[1]: 0.1}, 1)
    seen = [key for _ in range(3) for key in flat(loader)]
    for start in range(0, 140, 10):
        assert Counter(key[0] for key in seen[start : start + 10]) == {"a": 7, "x": 2, "y": 1}
    for name, size in (("a", 23), ("x", 12)):
        own = [key for key in seen if key[0] == name]
        assert len(set(own[:size])) == len(set(own[size : 2 * size])) == size


def test_a_list_is_weighted_by_size(plain, others):
    loader = make_loader([plain, others[0]], 1)
    assert [len(set(flat(loader))) for _ in range(2)] == [35, 35]


def test_a_list_repeats_nothing_to_make_up_for_samples_that_are_left_out(plain, bucketed):
    with pytest.warns(UserWarning, match="never read"):
        loader = make_loader([plain, bucketed], 11)
    for _ in range(6):
        assert Counter(key[0] for key in set(flat(loader))) == {"a": 22, "b": 11}


def test_only_the_ratio_of_weights_counts_however_extreme(plain, others):
    assert keys(make_loader({plain: 3, others[0]: 1}, 2)) == keys(
        make_loader({plain: 0.75, others[0]: 0.25}, 2)
    )
    assert {key[0] for key in flat(make_loader({plain: 1e300, others[0]: 1e-300}, 2))} == {"a"}


def test_strict_batches_are_in_proportion_on_every_rank(plain, others):
    for loader in ranks({plain: 0.75, others[0]: 0.25}, 2, 4, mixing="strict"):
        batches = list(loader)
        assert [shares(batch) for batch in batches] == [{"a": 3, "x": 1}] * 4
        assert batches[0]["dataset"].tolist() == [int(key[0] == "x") for key in batches[0]["key"]]


def test_remainders_carry_over_across_batches_buckets_and_epochs(bucketed, tmp_path):
    rare = write_numbered(tmp_path, [(5, 8, 8), (9, 8, 8), (5, 8, 16)] * 3, "r")
    loader = make_loader({bucketed: 0.95, rare: 0.05}, 8, mixing="strict", steps_per_epoch=3)
    counts = [shares(batch)["r"] for _ in range(10) for batch in loader]
    assert set(counts) == {0, 1}
    assert np.cumsum(counts)[4::5].tolist() == [2, 4, 6, 8, 10, 12]


def test_strict_mixing_needs_a_common_bucket(plain, long):
    with pytest.raises(RecipeError, match=r"every dataset has.*5x8x8.*30x8x16.*alternate"):
        make_loader({plain: 1, long: 1}, 2, mixing="strict")
    video = Video(frames=4, size=(4, 4))
    batch = next(iter(make_loader({plain: 1, long: 1}, 2, mixing="strict", members=["video"], video=video)))
    assert (shares(batch), batch["video"].shape) == ({"a": 1, "c": 1}, (2, 4, 4, 4, 3))


def test_buckets_that_strict_mixing_cannot_use_are_counted(plain, bucketed):
    with pytest.warns(UserWarning, match="16 of 33 samples are never read.*another dataset lacks"):
        loader = make_loader({plain: 1, bucketed: 1}, 4, mixing="strict")
    assert loader.left_out == 56 - len(set(flat(loader))) >= 16


@pytest.mark.parametrize("weight", [0, -1, float("nan"), float("inf"), "1"])
def test_weights_must_be_positive_numbers(plain, long, weight):
    with pytest.raises(RecipeError, match="above 0"):
        make_loader({plain: 1, long: weight})


def test_datasets_of_other_models_or_classes_are_pointed_out(plain, tmp_path):
    def other(name, **record):
        return [plain, write_dataset(tmp_path / name, [numbered(0)], **record)]

    with pytest.warns(UserWarning, match="different weights for --vae"):
        make_loader(other("vae", vae=VAE | {"weights_sha256": "other"}))
    with pytest.warns(UserWarning, match="--label_map"):
        make_loader(other("classes", classes=["z", "y"]))
    with pytest.raises(RecipeError, match="differ in width"):
        make_loader(other("text", text_encoder=TEXT_ENCODER | {"dim": 8}))
