"""Following a job that runs elsewhere: its end, its counts, and its errors as if they were raised here."""

import logging
import re
import signal
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import apache_beam as beam
from apache_beam.metrics import MetricsFilter
from apache_beam.options.pipeline_options import PipelineOptions

from clipmill import errors
from clipmill.errors import BuildError, ClipmillError, RecipeError
from pipelines.runners import Graph
from transforms.wiring import METRICS_NAMESPACE

# A runner hands back a worker's traceback as text, inside its own. Beam's suffix marks where a message ends.
_OUR_ERROR = re.compile(
    r"clipmill\.errors\.(\w+): ((?:(?!clipmill\.errors\.).)*?) \[while running '", re.DOTALL
)
_JAVA_FRAMES = re.compile(r"^\t(at |\.\.\. \d+ more).*\n?", re.MULTILINE)


def assemble(graph: Graph, options: PipelineOptions) -> beam.Pipeline:
    try:
        pipeline = beam.Pipeline(options=options)
    except ValueError as error:
        raise RecipeError(" ".join(str(error).split())) from None
    graph(pipeline)
    return pipeline


def counts_of(result: Any) -> Counter[str]:
    counts: Counter[str] = Counter()
    for counter in result.metrics().query(MetricsFilter().with_namespace(METRICS_NAMESPACE))["counters"]:
        counts[counter.key.metric.name] += counter.result
    return counts


def failure(report: str) -> ClipmillError:
    """The error that a worker raised on purpose or, failing that, all that the runner said."""
    if ours := _OUR_ERROR.search(report):
        error: ClipmillError = getattr(errors, ours[1], BuildError)(ours[2])
        return error
    return BuildError(f"the job failed: {_JAVA_FRAMES.sub('', report).strip()}")


@contextmanager
def relayed_errors() -> Iterator[None]:
    """Shows Beam's warnings, but not its tracebacks of an error that `failure` will put in a line."""
    root, handler = logging.getLogger(), logging.StreamHandler()
    handler.addFilter(lambda record: "clipmill.errors." not in handler.format(record))
    handler.setLevel(logging.WARNING)
    if not root.handlers:
        root.addHandler(handler)
    try:
        yield
    finally:
        root.removeHandler(handler)


@contextmanager
def interruptible() -> Iterator[None]:
    """SIGTERM acts as Ctrl-C does. It goes by way of SIGINT, on which Beam also ends its job server."""
    handlers: dict[signal.Signals, Any] = {
        signal.SIGINT: signal.default_int_handler,
        signal.SIGTERM: lambda *_: signal.raise_signal(signal.SIGINT),
    }
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number, handler in handlers.items():
                stack.callback(signal.signal, number, signal.signal(number, handler))
        yield
