"""A dataset as input, beside `cp`: `python -m benchmarks.datasets [--gigabytes N] [--samples N]`.

`--gigabytes` times a subset and a merge of that size. `--samples` times subsets of N and 10N tiny samples.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from benchmarks.videos import write_videos

_FRAMES_A_VIDEO, _FRAME_BYTES = 64, 320 * 180 * 3


def timed(command: Sequence[object]) -> tuple[float, int]:
    """Its seconds, and the peak bytes of its largest process."""
    os.sync()
    started = time.perf_counter()
    child = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed")
    return time.perf_counter() - started, 1024 * usage.ru_maxrss


def build(inputs: Sequence[Path], output: Path, *flags: str) -> tuple[float, int]:
    shutil.rmtree(output, ignore_errors=True)
    named = (f"--input={path}" for path in inputs)
    return timed([sys.executable, "-m", "pipelines.build", *named, f"--output={output}", *flags])


def copy(datasets: Sequence[Path], output: Path) -> float:
    """With `sync`, since a build has its shards on the disk when it ends."""
    shutil.rmtree(output, ignore_errors=True)
    output.mkdir()
    script = 'cp -r --reflink=never "$@" "$0" && sync "$0"/*/*.tar'
    return timed(["sh", "-c", script, output, *datasets])[0]


def time_bytes(gigabytes: float, folder: Path) -> None:
    write_videos(folder / "videos", round(gigabytes * 1e9 / _FRAMES_A_VIDEO / _FRAME_BYTES))
    whole, halves, output = folder / "whole", [folder / "early", folder / "late"], folder / "out"
    build([folder / "videos"], whole, "--frames=16", "--payload=npy")
    for half, condition in zip(halves, ("<", ">="), strict=True):
        build([whole], half, f"--where=start_seconds{condition}1")
    for name, inputs, flags in (("subset", [whole], ["--where=start_seconds>=0"]), ("merge", halves, [])):
        rounds = [
            (build(inputs, output, *flags)[0], copy(inputs, output), build(inputs, output, "--limit=1")[0])
            for _ in range(3)
        ]
        ours, peer, start = map(statistics.median, zip(*rounds, strict=True))
        print(f"{name}: {ours:.1f} s; cp {peer:.1f} s, start {start:.1f} s; {ours / (peer + start):.2f}x")


def time_samples(count: int, folder: Path) -> None:
    write_videos(folder / "videos", -(-10 * count // _FRAMES_A_VIDEO))
    build([folder / "videos"], folder / "whole", "--frames=1", "--size=16x16", "--payload=npy")
    for limit in (count, 10 * count):
        seconds, peak = build([folder / "whole"], folder / "out", f"--limit={limit}")
        print(f"{limit:,} samples: {seconds:.1f} s, at most {peak / 1e9:.2f} GB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=2)
    parser.add_argument("--samples", type=int, default=3000)
    options = parser.parse_args()
    for measure, amount in ((time_bytes, options.gigabytes), (time_samples, options.samples)):
        if amount:
            with tempfile.TemporaryDirectory() as folder:
                measure(amount, Path(folder))


if __name__ == "__main__":
    main()
