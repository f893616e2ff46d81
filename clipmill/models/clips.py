"""Encodes clips as they arrive from many threads, in batches of one shape, on every local device."""

import threading
from collections.abc import Sequence
from concurrent.futures import CancelledError, Future
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from clipmill.models.clip_models import Arrays, ClipModels
from clipmill.models.devices import BatchLimit, Device, Replicas, local_devices, one_per_process
from clipmill.models.spec import Models
from clipmill.rejections import Reason, Rejected

BATCH_PIXELS = 2**23  # enough to fill a GPU; beyond it, a batch only costs memory
MAX_BATCH = 8
QUEUED_BYTES_PER_DEVICE = 2**28
QUEUED_CLIPS_PER_DEVICE = 32


@dataclass(frozen=True, eq=False)
class _QueuedClip:
    pixels: NDArray[np.uint8]
    result: "Future[Arrays]"


class ClipEncoder:
    """Each lane of each device has a thread. The models are loaded when the first clip arrives."""

    def __init__(self, models: Models, devices: Sequence[Device] | None = None) -> None:
        self._models = models
        self._devices = devices or local_devices(models)
        self._replicas = Replicas(partial(ClipModels, models))
        self._limits: dict[tuple[Device, tuple[int, ...]], BatchLimit] = {}
        self._waiting: list[_QueuedClip] = []
        self._is_closed = False
        self._queue_changed = threading.Condition()
        # Python joins threads before `atexit` runs, so a failed build would first encode its whole queue.
        threading._register_atexit(self.close)  # type: ignore[attr-defined]
        for device in self._devices:
            for _ in range(device.lanes):
                threading.Thread(target=self._serve, args=[device], name="clipmill-encode").start()

    def submit(self, pixels: NDArray[np.uint8]) -> "Future[Arrays]":
        """Queues a (T, H, W, 3) clip without copying it, and blocks while the queue is full.

        The future fails with `Rejected` for a fault of this clip; any other error is the build's.
        """
        self._check(pixels)
        job = _QueuedClip(pixels, Future())
        with self._queue_changed:
            self._queue_changed.wait_for(self._has_room)
            if self._is_closed:
                raise CancelledError
            self._waiting.append(job)
            self._queue_changed.notify_all()
        return job.result

    def close(self) -> None:
        """Cancels the queued clips, and all that come later."""
        with self._queue_changed:
            self._is_closed = True
            abandoned, self._waiting = self._waiting, []
            self._queue_changed.notify_all()
        for job in abandoned:
            job.result.cancel()
            job.result.set_running_or_notify_cancel()  # wakes `concurrent.futures.wait`

    def _check(self, pixels: NDArray[np.uint8]) -> None:
        if pixels.dtype != np.uint8 or pixels.ndim != 4 or pixels.shape[3] != 3 or not pixels.size:
            raise ValueError(
                f"expected uint8 pixels of shape (T, H, W, 3), got {pixels.dtype} {pixels.shape}"
            )
        frames, height, width, _ = pixels.shape
        self._models.check_frames(frames)
        self._models.check_size(width, height)

    def _has_room(self) -> bool:
        clips = len(self._waiting) / len(self._devices)
        size_bytes = sum(job.pixels.nbytes for job in self._waiting) / len(self._devices)
        under_limits = clips < QUEUED_CLIPS_PER_DEVICE and size_bytes < QUEUED_BYTES_PER_DEVICE
        return under_limits or clips < (self._models.settings.vae_batch or 1)

    def _serve(self, device: Device) -> None:
        while not self._is_closed:
            self._encode(self._take_batch(device), device)

    def _take_batch(self, device: Device) -> list[_QueuedClip]:
        """The oldest clip, and others of its shape."""
        with self._queue_changed:
            self._queue_changed.wait_for(lambda: self._waiting or self._is_closed)
            alike = [job for job in self._waiting if job.pixels.shape == self._waiting[0].pixels.shape]
            jobs = alike and alike[: self._limit(device, alike[0].pixels.shape).size]
            self._waiting = [job for job in self._waiting if job not in jobs]
            self._queue_changed.notify_all()
        return [job for job in jobs if job.result.set_running_or_notify_cancel()]

    def _encode(self, jobs: list[_QueuedClip], device: Device) -> None:
        def on_device(clips: Sequence[NDArray[np.uint8]]) -> list[Arrays]:
            return self._replicas.run(device, lambda models: models.encode(clips))

        clips = [job.pixels for job in jobs]
        try:
            results = self._limit(device, clips[0].shape).run(clips, on_device) if clips else []
        except BaseException as error:  # noqa: BLE001 (it is raised again in whoever waits for these clips)
            for job in jobs:
                job.result.set_exception(error)
        else:
            for job, members in zip(jobs, results, strict=True):
                _deliver(members, job.result)

    def _limit(self, device: Device, shape: tuple[int, ...]) -> BatchLimit:
        frames, height, width, _ = shape
        filling = min(max(BATCH_PIXELS // (frames * height * width), 1), MAX_BATCH)
        size = (self._models.settings.vae_batch or filling) if device.batches else 1
        halving = "" if device.place.type == "cpu" else "a 16-bit --vae_dtype, "  # far too slow on most CPUs
        advice = (
            f"{device.place} ran out of memory on one clip of {frames} frames at {width}x{height}: "
            f"use fewer --frames, a smaller --size, {halving}or --spatial_tiling (which changes the latents)"
        )
        return self._limits.setdefault((device, shape), BatchLimit(size, advice))


def _deliver(members: Arrays, result: "Future[Arrays]") -> None:
    for member, values in members.items():
        if not np.isfinite(values).all():
            detail = f"{member} has NaN or infinity: try float32 as --vae_dtype and --latent_dtype"
            result.set_exception(Rejected(Reason.NON_FINITE_LATENT, detail))
            return
    result.set_result(members)


clip_encoder = one_per_process(ClipEncoder)
