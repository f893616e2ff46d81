"""A user's own scorer."""

import numpy as np
from numpy.typing import NDArray

from clipmill.callables import import_callable, module_files
from clipmill.errors import RecipeError
from clipmill.hashing import checksum


def scorer_identity(name: str) -> str:
    """Covers the text of its module, so that an edit there scores the clips again."""
    return " ".join([name, *(checksum(file.read_bytes()) for file in module_files(name))])


def run_scorer(name: str, frames: NDArray[np.uint8]) -> float:
    score = import_callable(name)(frames)
    try:
        return float(score)
    except (TypeError, ValueError, RuntimeError):
        raise RecipeError(f"--scorer {name} must return one number, not a {type(score).__name__}") from None
