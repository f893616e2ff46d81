"""Running a graph on Flink, Dataflow or another portable runner."""

from collections import Counter
from collections.abc import Sequence

import apache_beam as beam
from apache_beam.metrics import MetricsFilter
from apache_beam.options.pipeline_options import PipelineOptions

from clipmill.building.build import Build
from clipmill.errors import RecipeError
from pipelines.runners import Graph
from transforms.wiring import METRICS_NAMESPACE


def run_on_cluster(graph: Graph, build: Build, runner: str, flags: Sequence[str]) -> Counter[str] | None:
    """The job's counts, or None if it was only handed over."""
    options = PipelineOptions([*flags, f"--runner={runner}"])
    try:
        pipeline = beam.Pipeline(options=options)
    except ValueError as error:
        raise RecipeError(str(error).splitlines()[0]) from None
    graph(pipeline)
    result = pipeline.run()
    if options.get_all_options()["template_location"]:
        return None
    result.wait_until_finish()
    counts: Counter[str] = Counter()
    for counter in result.metrics().query(MetricsFilter().with_namespace(METRICS_NAMESPACE))["counters"]:
        counts[counter.key.metric.name] += counter.result
    return counts
