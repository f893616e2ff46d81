"""What Dataflow runs to start the template. It writes the job's graph and exits; the service then runs that."""

import os
import re
import sys

from pipelines import build
from pipelines.exits import exit_status


def main(arguments: list[str]) -> int:
    # A form field that is left blank comes as an empty flag.
    filled = [argument for argument in arguments if not re.fullmatch(r"--\w+=", argument)]
    # The workers run this same image, unless a parameter, which comes later, names another.
    image = [f"--sdk_container_image={name}"] if (name := os.environ.get("CLIPMILL_IMAGE")) else []
    return exit_status(lambda: build.run([*image, *filled], "the clipmill template"))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
