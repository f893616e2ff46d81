"""Writes metadata.json from the declared settings: `make template-metadata`."""

import json
from pathlib import Path

from clipmill.recipe import declarations
from clipmill.recipe.config import preset_names
from pipelines.flags import written

FILE = Path(__file__).with_name("metadata.json")

_REQUIRED = {"input": "^(gs|s3|https?)://.+$", "output": "^(gs|s3)://.+$"}
_NOT_SETTINGS = {
    "config": "a YAML file of these settings, in a bucket; the other parameters win",
    "preset": f"a shipped config: {', '.join(preset_names())}",
    "sdk_container_image": "the workers' image; by default the template's own",
    "dataflow_service_options": "one of Dataflow's service options, like worker_accelerator=...",
    "disk_size_gb": "each worker's disk, which holds the image and the videos being read",
}


def metadata() -> dict[str, object]:
    settings = {
        name: declared.help + (f" (default: {written(default)})" if written(default) else "")
        for _, name, default, declared in declarations()
    }
    return {
        "name": "clipmill",
        "description": "Turns folders and manifests of videos into a training dataset, or brings one up to date.",
        "streaming": False,
        "parameters": [_parameter(name, help) for name, help in (settings | _NOT_SETTINGS).items()],
    }


def _parameter(name: str, help: str) -> dict[str, object]:
    rule = {"regexes": [_REQUIRED[name]]} if name in _REQUIRED else {"isOptional": True}
    return {"name": name, "label": name.replace("_", " ").capitalize(), "helpText": help, **rule}


if __name__ == "__main__":
    FILE.write_text(json.dumps(metadata(), indent=1) + "\n")
