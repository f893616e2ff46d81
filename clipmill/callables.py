"""A user's own code, named as `module:callable`."""

import pkgutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from clipmill.errors import RecipeError


def import_callable(name: str) -> Callable[..., Any]:
    try:
        found: Callable[..., Any] = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise RecipeError(f"cannot import {name}: {error}. Is its folder on PYTHONPATH?") from error
    if not callable(found):
        raise RecipeError(f"{name} is not callable")
    return found


def module_files(name: str) -> list[Path]:
    """The file of its module, if that has one. An edit there may change its results."""
    import_callable(name)
    source = getattr(pkgutil.resolve_name(name.partition(":")[0]), "__file__", None)
    return [Path(source)] if source else []
