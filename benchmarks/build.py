"""The whole build beside its peers: `python -m benchmarks.build [FOLDER]`.

The job is 16-frame clips at 8 fps and 256x256, from copies of the folder's MP4 files. Each peer has one process
a core and keeps nothing, so only clipmill pays for probing, hashing, shards and the index.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

FPS, FRAMES, SIDE = 8, 16, 256
CORES = len(os.sched_getaffinity(0))

_FFMPEG_OUTPUTS = {
    "npy": "-pix_fmt rgb24 -f rawvideo -",
    "mp4": f"-c:v libx264 -preset veryfast -crf 18 -g {FRAMES} -threads 1 -f null -",
}


def bare_decode(path: Path) -> None:
    import av

    with av.open(str(path)) as container:
        container.streams.video[0].codec_context.thread_count = 1
        for _ in container.decode(video=0):
            pass


def ffmpeg(payload: str, path: Path) -> None:
    filters = f"fps={FPS},crop='min(iw,ih)':'min(iw,ih)',scale={SIDE}:{SIDE}"
    reading = ["ffmpeg", "-nostdin", "-v", "error", "-threads", "1", "-i", f"file:{path}", "-an"]
    writing = f"-filter_threads 1 -vf {filters} {_FFMPEG_OUTPUTS[payload]}".split()
    subprocess.run([*reading, *writing], stdout=subprocess.DEVNULL, check=True)


def decord_clips(path: Path, **size: int) -> Any:
    import decord

    reader = decord.VideoReader(str(path), num_threads=1, **size)
    step = reader.get_avg_fps() / FPS
    wanted = [int(number * step) for number in range(int(len(reader) / step))]
    for start in range(0, len(wanted) - FRAMES + 1, FRAMES):
        yield reader.get_batch(wanted[start : start + FRAMES]).asnumpy()


def decord_scaler(path: Path) -> None:
    """As most scripts do it, which squeezes the picture where it should crop."""
    list(decord_clips(path, width=SIDE, height=SIDE))


def decord_torch(path: Path) -> None:
    import torch

    torch.set_num_threads(1)
    for clip in decord_clips(path):
        side = min(clip.shape[1:3])
        top, left = (clip.shape[1] - side) // 2, (clip.shape[2] - side) // 2
        square = torch.from_numpy(clip).permute(0, 3, 1, 2)[..., top : top + side, left : left + side]
        torch.nn.functional.interpolate(square, (SIDE, SIDE), mode="bilinear", antialias=True)


def run_peer(job: Callable[[Path], None], folder: Path) -> None:
    with get_context("spawn").Pool(CORES) as pool:
        pool.map(job, sorted(folder.iterdir()), chunksize=1)


def run_clipmill(payload: str, folder: Path) -> None:
    flags = f"--fps={FPS} --frames={FRAMES} --size={SIDE}x{SIDE} --payload={payload}".split()
    with tempfile.TemporaryDirectory() as output:
        command = [sys.executable, "-m", "pipelines.build", f"--input={folder}", f"--output={output}", *flags]
        subprocess.run(command, capture_output=True, check=True)


CONTENDERS: dict[str, Callable[[Path], None]] = {
    "clipmill, npy": partial(run_clipmill, "npy"),
    "bare decode": partial(run_peer, bare_decode),
    "ffmpeg, raw RGB": partial(run_peer, partial(ffmpeg, "npy")),
    "decord, its own scaler": partial(run_peer, decord_scaler),
    "decord, torch resize": partial(run_peer, decord_torch),
    "clipmill, mp4": partial(run_clipmill, "mp4"),
    "ffmpeg, H.264": partial(run_peer, partial(ffmpeg, "mp4")),
}


def make_copies(sources: list[Path], count: int, folder: Path) -> None:
    """Each gets its own bytes, or clipmill would decode only the first."""
    for number in range(count):
        copy = shutil.copyfile(sources[number % len(sources)], folder / f"{number:05d}.mp4")
        with open(copy, "ab") as file:
            file.write(b"\0\0\0\x10free" + number.to_bytes(8))


def make_source(path: Path) -> Path:
    pattern = ["-f", "lavfi", "-i", "testsrc2=size=1280x720:duration=10:rate=30,noise=alls=8:allf=t"]
    subprocess.run(["ffmpeg", "-nostdin", "-v", "error", *pattern, "-b:v", "2M", str(path)], check=True)
    return path


def measure(folder: Path, rounds: int) -> dict[str, list[float]]:
    seconds: dict[str, list[float]] = {name: [] for name in CONTENDERS}
    for _ in range(rounds):
        for name, run in CONTENDERS.items():
            started = time.perf_counter()
            run(folder)
            seconds[name].append(time.perf_counter() - started)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="MP4 files; by default a generated 720p clip")
    parser.add_argument("--videos", type=int, default=48 * CORES)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if not shutil.which("ffmpeg"):
        parser.error("the ffmpeg program is one of the peers: put it on PATH")
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryDirectory() as copies:
        sources = (
            sorted(options.folder.glob("*.mp4")) if options.folder else [make_source(Path(scratch, "a.mp4"))]
        )
        if not sources:
            parser.error(f"{options.folder} holds no .mp4 file")
        make_copies(sources, options.videos, Path(copies))
        seconds = measure(Path(copies), options.rounds)
    print(f"{options.videos} videos on {CORES} cores; medians of {options.rounds} rounds")
    for name, times in seconds.items():
        ours = seconds["clipmill, mp4" if "H.264" in name else "clipmill, npy"]
        ratio = statistics.median(a / b for a, b in zip(ours, times, strict=True))
        print(
            f"{name:24}{statistics.median(times):6.1f} s"
            + ("" if "clipmill" in name else f"   clipmill takes {ratio:.2f}x")
        )


if __name__ == "__main__":
    main()
