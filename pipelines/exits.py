"""How a command ends: 0 done, 1 failed, 2 wrong usage. Only a bug gets a traceback."""

import os
import sys
from collections.abc import Callable

from clipmill.errors import NO_ROOM, ClipmillError, RecipeError


def exit_status(command: Callable[[], int | None]) -> int:
    try:
        return command() or 0
    except KeyboardInterrupt:
        print("\nStopped. The same command goes on from here.", file=sys.stderr, flush=True)
        os._exit(130)  # without waiting for threads that are in the middle of a download
    except BrokenPipeError:  # `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (ClipmillError, OSError) as error:
        print(f"clipmill: {error}{_advice(error)}", file=sys.stderr)
        return 2 if isinstance(error, RecipeError) else 1


def _advice(error: Exception) -> str:
    causes = (cause for cause in (error, error.__cause__) if isinstance(cause, OSError))
    is_full = any(cause.errno in NO_ROOM for cause in causes)
    return ". Make room: the same command then goes on from here" if is_full else ""
