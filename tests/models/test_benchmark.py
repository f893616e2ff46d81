import subprocess
import sys
from pathlib import Path

import pytest

# On a CPU without instructions for bfloat16, torch's convolutions take a hundred times as long as in float32.
# These stand-ins are quick on any CPU and as exact: like torch's, they add up in float32 and round once.
WITHOUT_BEAM_OR_PYAV = """
import runpy, sys
from torch.nn import functional

def through_float32(convolve):
    def widened(x, weight, bias=None, *more, **named):
        bias = None if bias is None else bias.float()
        return convolve(x.float(), weight.float(), bias, *more, **named).to(x.dtype)
    return widened

functional.conv2d, functional.conv3d = map(through_float32, (functional.conv2d, functional.conv3d))
sys.modules.update(apache_beam=None, av=None)
runpy.run_module("benchmarks.vae", run_name="__main__")
"""


@pytest.mark.slow
def test_the_benchmark_runs_and_full_size_models_stay_within_the_error_bound():
    flags = ["--device=cpu", "--clip=9x64x64", "--dtype=bfloat16", "--compile=off", "--clips=1"]
    command = [sys.executable, "-c", WITHOUT_BEAM_OR_PYAV, *flags]
    table = subprocess.check_output(command, text=True, cwd=Path(__file__).parents[2])
    ratios = [float(row.split("|")[-2]) for row in table.splitlines() if "clipmill" in row]
    assert len(ratios) == 2
    assert all(0 < ratio <= 1.25 for ratio in ratios)
