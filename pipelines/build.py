"""`python -m pipelines.build`: videos in, a committed dataset out."""

import sys
from collections.abc import Sequence

from pipelines.exits import exit_status
from pipelines.flags import parse_recipe, recipe_parser

DESCRIPTION = "Build a dataset from videos, or bring one up to date."


def run(arguments: Sequence[str], program: str = "python -m pipelines.build") -> None:
    parsed, beam_flags = recipe_parser(program, DESCRIPTION).parse_known_args(arguments)
    settings = vars(parsed)
    runner = settings.pop("runner")
    recipe = parse_recipe(settings, beam_flags, runner)

    from pipelines.launch import launch  # after parsing, so that help and usage errors come at once

    launch(recipe, runner, beam_flags)


if __name__ == "__main__":
    sys.exit(exit_status(lambda: run(sys.argv[1:])))
