"""A web server of files held in memory."""

import re
import zlib
from pathlib import Path
from urllib.parse import quote

from tests.servers.loopback import Loopback, Response


class WebServer(Loopback):
    def __init__(self):
        super().__init__()
        self.reset()

    def reset(self):
        super().reset()
        self.files = {}
        self.ranges = True  # False: ignore Range
        self.etags = True
        self.lengths = True  # False: send no Content-Length

    def put(self, name, content):
        """Serves bytes, or a file's bytes, and returns their URL. Any query is ignored."""
        self.files[f"/{name}"] = content if isinstance(content, bytes) else Path(content).read_bytes()
        return f"{self.url}/{quote(name)}"

    def put_folder(self, name, folder):
        for path in Path(folder).rglob("*"):
            if path.is_file():
                self.put(f"{name}/{path.relative_to(folder).as_posix()}", path)
        return f"{self.url}/{quote(name)}"

    def answer(self, request):
        if request.method != "GET":  # as for a signed URL
            return Response(403)
        if (content := self.files.get(request.path)) is None:
            return Response(404)
        headers = {"ETag": f'"{zlib.crc32(content):x}"'} if self.etags else {}
        wanted = re.fullmatch(r"bytes=(\d+)-(\d*)", request.headers["Range"] or "")
        if not (wanted and self.ranges):
            return Response(200, content, headers, self.lengths)
        start, stop = int(wanted[1]), min(int(wanted[2] or len(content)) + 1, len(content))
        if start >= len(content):
            return Response(416, b"out of range", headers | {"Content-Range": f"bytes */{len(content)}"})
        headers["Content-Range"] = f"bytes {start}-{stop - 1}/{len(content)}"
        return Response(206, content[start:stop], headers, self.lengths)
