"""A user's own scorer."""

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
    source = getattr(pkgutil.resolve_name(name.partition(":")[0]), "__file__", None)
    return f"{name} {source and checksum(Path(source).read_bytes())}"


def run_scorer(name: str, frames: Any) -> float:
    score = load_scorer(name)(frames)
    try:
        return float(score)
    except (TypeError, ValueError, RuntimeError):
        raise RecipeError(f"--scorer {name} must return one number, not a {type(score).__name__}") from None
