"""Paths made from columns, like `{split}/{id}.webm`. `{n:06d}` pads a number; `{label:_}` joins words."""

import re

from clipmill.errors import RecipeError
from clipmill.manifests.records import Fields, as_name, column_name

_PLACEHOLDER = re.compile(r"\{([^{}:]+)(?::(?:0(\d{1,2})d?|(_)))?\}")


def template_columns(template: str) -> list[str]:
    columns = [column_name(match[1]) for match in _PLACEHOLDER.finditer(template)]
    if not columns or re.search("[{}]", _PLACEHOLDER.sub("", template)):
        raise RecipeError("--path_template must name columns in braces, like {id}.webm or {id:06d}.mp4")
    return columns


def fill(template: str, fields: Fields) -> str | None:
    """None where a cell that the template needs is empty."""
    try:
        return _PLACEHOLDER.sub(lambda match: _formatted(match, fields), template)
    except KeyError:
        return None


def _formatted(placeholder: re.Match[str], fields: Fields) -> str:
    name, digits, joiner = placeholder.groups()
    text = as_name(fields.get(column_name(name)))
    if not text:
        raise KeyError(name)
    if digits:
        return re.sub(r"[.,]0+$", "", text).zfill(int(digits))
    return text.replace(" ", joiner) if joiner else text
