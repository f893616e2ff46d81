"""An install, as a user makes it, builds from anywhere and needs no torch."""

import shutil
import subprocess
import sys
import venv

import pytest

import clipmill
from tests.builds import ROOT, clips_shown
from tests.videos import numbered_video


def call(*command, cwd):
    return subprocess.run(
        list(map(str, command)), cwd=cwd, check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def checkout(folder):
    """The working tree's own files, as a repository."""
    for name in call("git", "ls-files", "-z", cwd=ROOT).split("\0")[:-1]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    for words in ("init", "add .", "-c user.name=test -c user.email=test@example.invalid commit -m all"):
        call("git", *words.split(), cwd=folder)
    return folder


@pytest.mark.slow
def test_a_wheel_and_a_git_url_each_build_outside_the_checkout(tmp_path):
    source, bin = checkout(tmp_path / "source"), tmp_path / "an env/bin"
    call(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, cwd=source)
    venv.create(bin.parent, with_pip=True)
    video = numbered_video(tmp_path / "a.mp4", 40)
    for number, target in enumerate([*tmp_path.glob("*.whl"), f"git+{source.as_uri()}"]):
        call(bin / "pip", "uninstall", "--yes", "clipmill", cwd=tmp_path)
        call(bin / "pip", "install", target, cwd=tmp_path)
        flags = ["--input", video, "--output", f"out{number}", "--preset=wan", "--size=48"]
        call(bin / "python", "-m", "pipelines.build", "--runner=DirectRunner", *flags, cwd=tmp_path)
        assert "1 sample" in call(bin / "clipmill", "info", f"out{number}", cwd=tmp_path)
        assert clips_shown(clipmill.open_dataset(tmp_path / f"out{number}"))["a.mp4"][0][:4] == [0, 1, 3, 5]
    assert number == 1
    assert "torch" not in call(bin / "pip", "list", cwd=tmp_path)
