"""The command line, made from the declared settings."""

import argparse
from collections.abc import Sequence
from typing import Any, NoReturn

from clipmill.errors import RecipeError
from clipmill.recipe import Recipe, declarations, section_type
from clipmill.recipe.config import preset_names
from clipmill.recipe.fields import boolean
from pipelines.startup import import_beam

_LOCAL_RUNNERS = {"direct", "switchingdirect", "fnapi"}


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options, allow_abbrev=False)  # `--update` is Beam's, not short for ours

    def add_switch(self, flag: str, help: str) -> None:
        self.add_argument(flag, action="store_true", help=help)

    def error(self, message: str) -> NoReturn:
        raise RecipeError(message)


def recipe_parser(program: str, description: str) -> Parser:
    parser = Parser(
        prog=program,
        usage=f"{program} --input PATH --output FOLDER [flags]",
        description=description,
        epilog="Lists take repeats or commas. Beam's own flags are passed on to it.",
    )
    parser.add_argument("--config", metavar="FILE", help="a YAML file of these settings; flags win")
    parser.add_argument("--preset", metavar="NAME", help=f"a shipped config: {', '.join(preset_names())}")
    parser.add_argument(
        "--runner", metavar="NAME", default="DirectRunner", help="the Beam runner (default: %(default)s)"
    )
    groups: dict[str, Any] = {}
    for section, name, default, declared in declarations():
        if section not in groups:
            groups[section] = parser.add_argument_group(section_type(section).__doc__)
        shape: dict[str, Any] = {"nargs": "?", "const": "true"} if declared.parse is boolean else {}
        if declared.repeatable:
            shape = {"nargs": "+", "action": "extend"}
        note = f" (default: {written(default)})" if written(default) else ""
        groups[section].add_argument(
            f"--{name}", metavar=declared.metavar, help=declared.help + note, **shape
        )
    return parser


def written(default: object) -> str:
    """A default as it would be typed; empty where there is none."""
    if isinstance(default, tuple):
        return ",".join(default)
    return "" if default is None else str(default).lower()


def parse_recipe(settings: dict[str, Any], beam_flags: Sequence[str], runner: str) -> Recipe:
    if beam_flags:  # first, since a misspelt `--input` would otherwise be reported as a missing one
        if is_local(runner):
            import_beam()
        from pipelines.runners import check_beam_flags

        check_beam_flags(beam_flags, runner)
    return Recipe.parse(**settings)


def is_local(runner: str) -> bool:
    return runner.lower().removesuffix("runner") in _LOCAL_RUNNERS
