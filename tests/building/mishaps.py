"""Stand-ins for the calls that run in worker processes. They live apart so that a child imports no Beam."""

import os
import signal
from dataclasses import replace
from pathlib import Path

from clipmill.building import jobs


def on_a_full_disk(segment):
    return jobs.render_segment(replace(segment, packs=dict.fromkeys(segment.packs, Path("/dev/full"))))


def treacherous_probe(path, by_decoding):
    if "b.mp4" in path:
        os.kill(os.getpid(), signal.SIGSEGV)
    return jobs.probe_file(path, by_decoding)


def treacherous_render(segment):
    if "c.mp4" in segment.path:
        os.kill(os.getpid(), signal.SIGSTOP)
    return jobs.render_segment(segment)
