"""Runs a job's staged graph as Dataflow would: with no launcher, and with the staged wheel if there is one.

Arguments: the graph's file, then the wheel's. It prints the counters as JSON.
"""

import json
import sys
import tempfile
import zipfile
from collections import Counter
from pathlib import Path


def run(graph):
    from pipelines.startup import import_beam

    import_beam()
    from apache_beam.options.pipeline_options import PipelineOptions
    from apache_beam.portability import python_urns
    from apache_beam.portability.api import beam_runner_api_pb2
    from apache_beam.runners.portability.fn_api_runner import FnApiRunner

    pipeline = beam_runner_api_pb2.Pipeline.FromString(graph.read_bytes())
    for environment in pipeline.components.environments.values():
        environment.urn, environment.payload = python_urns.EMBEDDED_PYTHON, b""
        del environment.dependencies[:]
    counts = Counter()
    for counter in (
        FnApiRunner().run_via_runner_api(pipeline, PipelineOptions([])).metrics().query()["counters"]
    ):
        counts[counter.key.metric.name] += counter.result
    return counts


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as installed:
        for wheel in sys.argv[2:]:
            zipfile.ZipFile(wheel).extractall(installed)
            sys.path.insert(0, installed)
        counts = run(Path(sys.argv[1]))
        for name in ("clipmill", "transforms", "pipelines"):
            assert sys.modules[name].__file__.startswith(installed) == bool(sys.argv[2:])
        print(json.dumps(counts))
