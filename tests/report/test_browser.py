"""The report in headless Chromium, which is driven over a pipe by the DevTools protocol."""

import json
import os
import shutil
import socket
import subprocess
from contextlib import contextmanager
from itertools import count

import pytest

from tests.report.pages import MARKUP

FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND"),
    *(["--no-sandbox"] if os.geteuid() == 0 else []),  # it does not start as root otherwise
]
PLAY_ALL = """(async () => {
    const videos = [...document.querySelectorAll("video")];
    for (const video of videos) {
        video.scrollIntoView();
        await new Promise((resolve, reject) => {
            video.ontimeupdate = () => video.currentTime > 0 && resolve();
            video.onerror = reject;
        });
    }
    return videos.map(video => video.videoWidth);
})()"""


class Tab:
    def __init__(self, pipe):
        self.events, self._pipe, self._numbers, self._unread, self._session = [], pipe, count(1), b"", {}
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **target)

    def call(self, method, **params):
        request = {"id": next(self._numbers), "method": method, "params": params, **self._session}
        self._pipe.sendall(json.dumps(request).encode() + b"\0")
        while (message := self._receive()).get("id") != request["id"]:
            self.events.append(message)
        return message["result"]

    def open(self, url):
        for domain in ("Page", "Network", "Log"):
            self.call(f"{domain}.enable")
        self.call("Page.navigate", url=url)
        while not self.seen("Page.loadEventFired"):
            self.events.append(self._receive())

    def evaluate(self, expression):
        answer = self.call("Runtime.evaluate", expression=expression, awaitPromise=True, returnByValue=True)
        assert "exceptionDetails" not in answer
        return answer["result"]["value"]

    def seen(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def _receive(self):
        while b"\0" not in self._unread:
            more = self._pipe.recv(2**20)
            assert more, "Chromium ended"
            self._unread += more
        message, _, self._unread = self._unread.partition(b"\0")
        return json.loads(message)


@contextmanager
def chromium(profile):
    program = os.environ.get("CHROMIUM") or shutil.which("chromium")
    assert program, "this test needs Chromium: install it, or name it in CHROMIUM"
    ours, theirs = socket.socketpair()
    ours.settimeout(120)
    # Chromium reads descriptor 3 and writes 4, and only a shell can number them.
    command = ["sh", "-c", 'exec "$@" 3<&0 4>&0', "sh", program, *FLAGS, "--remote-debugging-pipe"]
    with subprocess.Popen([*command, f"--user-data-dir={profile}"], stdin=theirs) as process, ours:
        theirs.close()
        try:
            yield Tab(ours)
        finally:
            process.terminate()


@pytest.mark.slow
def test_every_clip_plays_with_no_request_and_text_stays_text(page, tmp_path):
    (path := tmp_path / "report.html").write_text(page.html, encoding="utf-8")
    with chromium(tmp_path / "profile") as tab:
        tab.open(path.as_uri())
        assert tab.evaluate(PLAY_ALL) == [128] * 15
        assert tab.evaluate("document.title") == "clips · clipmill"
        assert f"slow {MARKUP}" in tab.evaluate(
            "[...document.querySelectorAll('.caption')].map(p => p.innerText)"
        )
        for width in (1400, 380):
            tab.call(
                "Emulation.setDeviceMetricsOverride",
                width=width,
                height=800,
                deviceScaleFactor=1,
                mobile=False,
            )
            assert tab.evaluate("document.documentElement.scrollWidth") <= width
        requested = [event["request"]["url"] for event in tab.seen("Network.requestWillBeSent")]
        assert [url for url in requested if not url.startswith("data:")] == [path.as_uri()]
        assert tab.seen("Log.entryAdded") == []
