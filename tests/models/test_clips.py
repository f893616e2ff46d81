"""The queue in front of the models: batching, back-pressure, devices and failures."""

import subprocess
import sys
import threading
from concurrent.futures import CancelledError, ThreadPoolExecutor, TimeoutError, wait
from pathlib import Path

import numpy as np
import pytest
import torch

from clipmill.errors import BuildError, RecipeError
from clipmill.latents import normalise
from clipmill.models import clips
from clipmill.models.captions import TextEncoder
from clipmill.models.clips import ClipEncoder, clip_encoder
from clipmill.models.devices import Device
from clipmill.rejections import Reason, Rejected
from tests.models import plugin
from tests.models.running import assert_close, describe, encode
from tests.models.tiny import as_video, random_clip, reference_latent

SCRIPTED = "tests.models.plugin:scripted"


def like_gpus(count=1, lanes=1):
    return [Device(torch.device("cpu", index), lanes, batches=True) for index in range(count)]


class Gate:
    """A model that holds its first batch until opened, so that a test decides what is queued behind it."""

    def __init__(self):
        self.entered, self.opened = threading.Event(), threading.Event()
        self.batches, self.then = [], lambda video: video

    def __call__(self, video):
        self.entered.set()
        assert self.opened.wait(30)
        self.batches.append((len(video), video.shape[2]))
        return self.then(video)

    def hold(self, encoder):
        first = encoder.submit(random_clip(1, 2, 2))
        assert self.entered.wait(30)
        return first

    def run(self, encoder, videos):
        self.hold(encoder)
        futures = [encoder.submit(pixels) for pixels in videos]
        self.opened.set()
        wait(futures, 30)
        return futures


@pytest.fixture
def gate(monkeypatch):
    gate = Gate()
    monkeypatch.setattr(plugin, "script", gate)
    monkeypatch.setattr(plugin, "loads", [])
    yield gate
    gate.opened.set()


def assert_each_got_its_own(futures, videos):
    for future, pixels in zip(futures, videos, strict=True):
        assert_close(future.result(0)["latent.npy"], as_video(pixels)[0])


def test_batches_have_one_shape_and_the_oldest_clip_goes_first(gate):
    videos = [random_clip(frames, 2, 2, seed) for seed, frames in enumerate([2, 3, 2, 2, 3, 2])]
    futures = gate.run(ClipEncoder(describe(SCRIPTED, vae_batch=3), like_gpus()), videos)
    assert gate.batches[1:] == [(3, 2), (2, 3), (1, 2)]
    assert_each_got_its_own(futures, videos)


def test_a_cpu_never_batches(gate):
    gate.run(ClipEncoder(describe(SCRIPTED, vae_batch=4)), [random_clip(2, 2, 2)] * 3)
    assert gate.batches[1:] == [(1, 2)] * 3


def test_running_out_of_memory_halves_the_batch_for_good(gate):
    def fits_two(video):
        if len(video) > 2:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return video

    gate.then, videos = fits_two, [random_clip(2, 2, 2, seed) for seed in range(12)]
    futures = gate.run(ClipEncoder(describe(SCRIPTED), like_gpus()), videos)
    assert [size for size, _ in gate.batches[1:]] == [8, 4, 2, 2, 2, 2, 2, 2]
    assert_each_got_its_own(futures, videos)


def test_one_clip_that_does_not_fit_stops_the_build_with_advice(monkeypatch):
    monkeypatch.setattr(plugin, "script", lambda video: torch.empty(2**60, dtype=torch.uint8))
    advice = r"out of memory on one clip of 5 frames at 64x32.*--size, or --spatial_tiling"
    with pytest.raises(BuildError, match=advice):
        encode(describe(SCRIPTED), random_clip(5))


@pytest.mark.parametrize(("dtype", "warnings"), [("auto", 0), ("bfloat16", 1), ("float16", 1)])
def test_a_16_bit_vae_on_a_cpu_brings_a_warning(gate, caplog, dtype, warnings):
    gate.run(ClipEncoder(describe(SCRIPTED, vae_dtype=dtype)), [random_clip(2, 2, 2)])
    assert caplog.text.count("as long as --vae_dtype float32") == warnings


@pytest.mark.parametrize("factor", [float("nan"), float("inf"), 1e6])
def test_a_non_finite_latent_rejects_only_its_own_clip(gate, factor):
    gate.then = lambda video: torch.where(video > 0.99, video * factor, video)
    dark, bright = np.zeros((2, 2, 2, 3), np.uint8), np.full((2, 2, 2, 3), 255, np.uint8)
    encoder = ClipEncoder(describe(SCRIPTED, latent_dtype="float16"), like_gpus())
    before, bad, after = gate.run(encoder, [dark, bright, dark])
    assert gate.batches[1:] == [(3, 2)]
    assert isinstance(bad.exception(), Rejected)
    assert bad.exception().reason == Reason.NON_FINITE_LATENT
    assert before.result()["latent.npy"].dtype == after.result()["latent.npy"].dtype == np.float16


def test_a_bug_in_the_model_reaches_the_caller_and_the_encoder_lives_on(monkeypatch):
    encoder = ClipEncoder(describe(SCRIPTED))
    with monkeypatch.context() as patch:
        patch.setattr(plugin, "script", lambda video: video.view(7))
        with pytest.raises(RuntimeError, match="shape"):
            encoder.submit(random_clip(1)).result(30)
    assert encoder.submit(random_clip(1)).result(30)["latent.npy"].shape == (3, 1, 32, 64)


@pytest.mark.parametrize(
    ("limit", "value"), [("QUEUED_CLIPS_PER_DEVICE", 2), ("QUEUED_BYTES_PER_DEVICE", 20)]
)
def test_submit_blocks_while_the_queue_is_full(gate, monkeypatch, limit, value):
    monkeypatch.setattr(clips, limit, value)
    encoder, pixels = ClipEncoder(describe(SCRIPTED)), random_clip(1, 2, 2)
    gate.hold(encoder)
    encoder.submit(pixels), encoder.submit(pixels)
    with ThreadPoolExecutor(1) as thread:
        blocked = thread.submit(encoder.submit, pixels)
        with pytest.raises(TimeoutError):
            blocked.result(0.1)
        gate.opened.set()
        assert_each_got_its_own([wait([blocked.result(30)]).done.pop()], [pixels])


def test_a_cancelled_clip_is_not_encoded(gate):
    encoder = ClipEncoder(describe(SCRIPTED))
    gate.hold(encoder)
    assert encoder.submit(random_clip(2)).cancel()
    gate.opened.set()
    assert encoder.submit(random_clip(4)).result(30)
    assert gate.batches == [(1, 1), (1, 4)]


def test_closing_frees_those_who_wait_for_room_or_for_a_result(gate, monkeypatch):
    monkeypatch.setattr(clips, "QUEUED_CLIPS_PER_DEVICE", 1)
    encoder, pixels = ClipEncoder(describe(SCRIPTED)), random_clip(1, 2, 2)
    gate.hold(encoder)
    queued = encoder.submit(pixels)
    with ThreadPoolExecutor(1) as thread:
        blocked = thread.submit(encoder.submit, pixels)
        encoder.close()
        assert isinstance(blocked.exception(30), CancelledError)
    assert queued.cancelled()


FAILS_WITH_A_QUEUE = """
import sys, threading, numpy
from clipmill.models.clips import clip_encoder
from tests.models import plugin, running
entered, opened = threading.Event(), threading.Event()
plugin.script = lambda video: (print("encoded"), entered.set(), opened.wait(20), opened.set(), video)[-1]
encoder = clip_encoder(running.describe("tests.models.plugin:scripted"))
futures = [encoder.submit(numpy.zeros((1, 2, 2, 3), "uint8")) for _ in range(5)]
futures[-1].add_done_callback(lambda _: opened.set())
entered.wait()
sys.exit(1)
"""


@pytest.mark.slow
def test_a_failed_process_exits_without_encoding_its_queue():
    command = [sys.executable, "-c", FAILS_WITH_A_QUEUE]
    run = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2], check=False)
    assert (run.returncode, run.stdout) == (1, "encoded\n")


def test_devices_work_at_once_with_one_model_each(gate):
    together = threading.Barrier(2, timeout=30)
    gate.opened.set()
    gate.then = lambda video: video + 0 * together.wait()
    encoder = ClipEncoder(describe(SCRIPTED, vae_batch=1), like_gpus(2))
    videos = [random_clip(1, 2, 2, seed) for seed in range(6)]
    futures = [encoder.submit(pixels) for pixels in videos]
    wait(futures, 30)
    assert_each_got_its_own(futures, videos)
    assert sorted(device.index for device in plugin.loads) == [0, 1]


@pytest.mark.parametrize(("kind", "frames"), [("wan", (1, 5)), ("hunyuan", (1, 5)), ("image", (1, 2))])
def test_many_threads_devices_and_lanes_give_each_clip_its_latent(saved, kind, frames):
    encoder = ClipEncoder(describe(saved(kind)), like_gpus(2, lanes=2))
    videos = [random_clip(frames[seed % 2], 16, 16, seed) for seed in range(16)]
    with ThreadPoolExecutor(8) as threads:
        futures = list(threads.map(encoder.submit, videos))
    for future, pixels in zip(futures, videos, strict=True):
        assert_close(future.result(30)["latent.npy"], reference_latent(kind, pixels))


def test_cpu_bytes_do_not_depend_on_company_or_on_the_arrays_layout(saved):
    models, videos = describe(saved("wan")), [random_clip(5, seed=seed) for seed in range(4)]
    with ThreadPoolExecutor(4) as threads:
        together = list(threads.map(lambda pixels: clip_encoder(models).submit(pixels).result(), videos))
    awkward = np.asfortranarray(videos[2])
    awkward.flags.writeable = False
    assert together[2]["latent.npy"].tobytes() == encode(models, awkward)["latent.npy"].tobytes()
    assert together[2]["latent.npy"].flags.c_contiguous
    assert clip_encoder(models) is clip_encoder(describe(saved("wan")))


def test_the_text_encoder_waits_for_the_vae_and_takes_its_place(gate, pipeline):
    models = describe(SCRIPTED, text_encoder=pipeline)
    encoder, text = ClipEncoder(models), TextEncoder(models)
    text.encode(["loaded first"])
    gate.hold(encoder)
    assert not text._replicas._loaded
    with ThreadPoolExecutor(1) as thread:
        embedding = thread.submit(text.encode, ["a cat"])
        with pytest.raises(TimeoutError):
            embedding.result(0.2)
        gate.opened.set()
        assert embedding.result(30)
    encoder.submit(random_clip(1)).result(30)
    assert len(plugin.loads) == 2


def test_illegal_clips_are_refused_at_once(saved):
    encoder = ClipEncoder(describe(saved("wan")))
    with pytest.raises(RecipeError, match="5 or 9"):
        encoder.submit(random_clip(8))
    with pytest.raises(RecipeError, match="multiples of 16"):
        encoder.submit(random_clip(5, 24, 32))
    with pytest.raises(ValueError, match="uint8"):
        encoder.submit(random_clip(5).astype(np.float32))


def test_a_users_encoder_brings_its_own_rules_and_constants():
    models, pixels = describe("tests.models.plugin:pooling"), np.full((4, 8, 8, 3), 255, np.uint8)
    assert (models.frame_step, models.frame_offset, models.size_multiple) == (2, 0, 4)
    latent = encode(models, pixels)["latent.npy"]
    assert np.array_equal(latent, np.ones((3, 2, 2, 2)))
    assert normalise(latent, models.to_json()["vae"])[:, 0, 0, 0].tolist() == [0, -2, -4]


def test_a_users_encoder_may_give_a_logvar_and_must_give_latents():
    members = encode(describe("tests.models.plugin:with_logvar", logvar=True), random_clip(1))
    assert np.array_equal(members["logvar.npy"], -members["latent.npy"])
    with pytest.raises(BuildError, match=r"must return a \(B, C, t, h, w\) tensor"):
        encode(describe("tests.models.plugin:misshapen"), random_clip(1))
