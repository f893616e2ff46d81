"""Runs the launcher so that it can be stopped."""

import shlex
import subprocess
from collections import deque
from collections.abc import Callable
from typing import Any

from airflow.providers.apache.beam.hooks.beam import BeamHook, beam_options_to_args

from clipmill import storage
from clipmill.errors import BuildError

_GRACE_SECONDS = 60  # for the launcher to cancel its job
_REPORTED_LINES = 10


class StoppableBeamHook(BeamHook):
    """The provider's hook keeps no handle on its process, and stalls when that fills the pipe not being read."""

    _process: "subprocess.Popen[str] | None" = None
    _is_stopped = False

    def stop(self) -> None:
        self._is_stopped = True
        if self._process:
            self._process.terminate()

    def _start_pipeline(
        self,
        variables: dict[str, Any],
        command_prefix: list[str],
        process_line_callback: Callable[[str], None] | None = None,
        **_: Any,
    ) -> None:
        if self._is_stopped:
            raise BuildError("the task was stopped")
        command = [*command_prefix, f"--runner={self.runner}", *beam_options_to_args(variables)]
        self.log.info("Running %s", shlex.join(map(_without_credentials, command)))
        last_lines: deque[str] = deque(maxlen=_REPORTED_LINES)
        self._process = process = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
        )
        try:
            for line in process.stdout or ():
                self.log.info("%s", line.rstrip())
                last_lines.append(line)
                if process_line_callback:
                    process_line_callback(line)
            process.wait()
        finally:
            _end(process)  # it still runs if the task timed out
        if process.returncode:
            raise BuildError(f"the build ended with status {process.returncode}:\n{''.join(last_lines)}")


def _end(process: "subprocess.Popen[str]") -> None:
    process.terminate()
    try:
        process.communicate(timeout=_GRACE_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()


def _without_credentials(argument: str) -> str:
    flag, equals, value = argument.partition("=")
    return flag + equals + storage.redact(value)
