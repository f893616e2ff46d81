"""A user's own scorer."""

import inspect
import pkgutil
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from clipmill.errors import RecipeError
from clipmill.hashing import checksum


@cache
def load_scorer(name: str) -> Callable[[Any], float]:
    try:
        scorer: Callable[[Any], float] = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise RecipeError(f"--scorer {name}: {error}. Is its folder on PYTHONPATH?") from None
    if not callable(scorer):
        raise RecipeError(f"--scorer {name} is not callable")
    return scorer


def scorer_identity(name: str) -> str:
    """Covers the text of its module, so that an edit there scores the clips again."""
    load_scorer(name)
    source = inspect.getfile(pkgutil.resolve_name(name.partition(":")[0]))
    return f"{name} {checksum(Path(source).read_bytes())}"
