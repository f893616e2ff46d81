"""What `--audio` adds to a build: `python -m benchmarks.sound [FOLDER]`.

The job is one 81-frame clip at 16 fps and 832x480 from each copy of the folder's MP4 files. Each gets stereo pink
noise as its sound, since a silent track would cost nothing to decode and to store.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.peers import CORES
from benchmarks.videos import sources_in, write_copies

_JOB = "--fps 16 --frames 81 --max_clips 1 --size 832x480"
_NOISE = (
    "anoisesrc=color=pink:amplitude=0.3:seed=1[a];anoisesrc=color=pink:amplitude=0.3:seed=2[b];[a][b]amerge"
)


def with_noise(source: Path, target: Path, rate: int) -> Path:
    writing = f"-map 0:v:0 -map 1:a -c:v copy -c:a aac -b:a 160k -ac 2 -ar {rate} -shortest".split()
    reading = ["-i", f"file:{source}", "-f", "lavfi", "-i", _NOISE]
    subprocess.run(["ffmpeg", "-nostdin", "-v", "error", *reading, *writing, f"file:{target}"], check=True)
    return target


def time_build(folder: Path, *flags: str) -> tuple[float, float]:
    """Seconds on the clock, and of CPU in the command and its children."""
    with tempfile.TemporaryDirectory() as output:
        command = [sys.executable, "-m", "pipelines.build", f"--input={folder}", f"--output={output}"]
        started, before = time.perf_counter(), _children_seconds()
        if (
            done := subprocess.run([*command, *_JOB.split(), *flags], capture_output=True, text=True)
        ).returncode:
            sys.exit(done.stderr)
        return time.perf_counter() - started, _children_seconds() - before


def _children_seconds() -> float:
    return os.times().children_user + os.times().children_system


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="MP4 files; by default a generated 720p clip")
    parser.add_argument("--videos", type=int, default=16 * CORES)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--rate", type=int, default=48_000, help="of the sources; another one is resampled")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        found = sources_in(options.folder, Path(scratch))
        sources = [with_noise(path, Path(scratch, f"{n}.mp4"), options.rate) for n, path in enumerate(found)]
        write_copies(sources, options.videos, folder := Path(scratch, "videos"))
        rounds = [(time_build(folder), time_build(folder, "--audio")) for _ in range(options.rounds)]
    print(f"{options.videos} videos on {CORES} cores; medians of {options.rounds} rounds")
    for place, clock in enumerate(("wall", "CPU")):
        without = statistics.median(mute[place] for mute, _ in rounds)
        added = statistics.median(heard[place] / mute[place] - 1 for mute, heard in rounds)
        print(f"{clock:5}{without:6.1f} s without sound; --audio adds {added:.1%}")


if __name__ == "__main__":
    main()
