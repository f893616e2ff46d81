"""Stand-ins for Cloud Storage and S3: an emulator each, behind a proxy that can misbehave."""

import json
import logging
import threading
import uuid
from contextlib import closing, contextmanager
from functools import partial
from http.client import HTTPConnection
from http.server import HTTPServer
from urllib.parse import parse_qs, quote

from tests.servers.loopback import Loopback, Response, serving

_HOP_HEADERS = {"connection", "transfer-encoding", "expect"}


class Proxy(Loopback):
    def __init__(self, upstream_port):
        super().__init__()
        self._upstream_port = upstream_port
        self._one_at_a_time = threading.Lock()  # makes a precondition and its write one step

    def answer(self, request):
        with self._one_at_a_time:
            return self.relay(request)

    def relay(self, request):
        return self.upstream(request.method, request.target, request.body, request.headers)

    def upstream(self, method, target, body=None, headers=None):
        """Asks the emulator itself, unrecorded."""
        with closing(HTTPConnection("127.0.0.1", self._upstream_port, timeout=60)) as connection:
            connection.request(method, target, body, _end_to_end((headers or {}).items()))
            reply = connection.getresponse()
            return Response(reply.status, reply.read(), _end_to_end(reply.getheaders()))


class S3Server(Proxy):
    """moto enforces If-None-Match by itself, on single and on multipart uploads."""

    def new_bucket(self):
        name = f"test-{uuid.uuid4().hex[:12]}"
        assert self.upstream("PUT", f"/{name}").status == 200
        return f"s3://{name}"

    def is_download(self, request):
        return super().is_download(request) and "list-type" not in request.query

    def put_marker(self, uri):
        assert self.upstream("PUT", quote(uri.removeprefix("s3:/")), b"").status == 200

    def unfinished_uploads(self, bucket):
        return self.upstream("GET", f"{bucket.removeprefix('s3:/')}?uploads").body.count(b"<Upload>")


class GcsServer(Proxy):
    """Adds what the emulator lacks: ifGenerationMatch, paged listings, 416 and generation headers."""

    def __init__(self, upstream_port):
        super().__init__(upstream_port)
        self._markers = []  # the emulator cannot hold a name that ends in a slash
        self._uploads = {}  # the object's name, by the id of its resumable upload

    def new_bucket(self):
        name = f"test-{uuid.uuid4().hex[:12]}"
        body, headers = json.dumps({"name": name}), {"Content-Type": "application/json"}
        assert self.upstream("POST", "/storage/v1/b", body, headers).status == 200
        return f"gs://{name}"

    def is_download(self, request):
        return request.query.get("alt") == "media"

    def put_marker(self, uri):
        bucket, _, name = uri.removeprefix("gs://").partition("/")
        self._markers.append((f"/storage/v1/b/{bucket}/o", {"name": name, "size": "0", "generation": "1"}))

    def relay(self, request):
        if request.path.startswith("/upload/"):
            return self._upload(request)
        response = super().relay(request)
        if response.status < 300 and self.is_download(request):
            return self._download(request, response)
        if (
            response.status == 200
            and request.method == "GET"
            and request.target.partition("?")[0].endswith("/o")
        ):
            return self._page(request, response)
        return response

    def _generation(self, object_path):
        response = self.upstream("GET", object_path)
        return json.loads(response.body)["generation"] if response.status == 200 else "0"

    def _upload(self, request):
        objects = request.path.removeprefix("/upload")
        if self.upstream("GET", objects.removesuffix("/o")).status == 404:
            return Response(404, b"The specified bucket does not exist.")
        name = self._uploads.get(request.query.get("upload_id")) or _uploaded_name(request)
        # The session's URL repeats the query, so the condition is checked again for the last chunk.
        wanted = request.query.get("ifGenerationMatch")
        if wanted is not None and wanted != str(self._generation(f"{objects}/{quote(name, safe='')}")):
            return Response(412, b"At least one of the pre-conditions you specified did not hold.")
        response = super().relay(request)
        if location := response.headers.get("Location"):
            self._uploads[parse_qs(location)["upload_id"][0]] = name
        return response

    def _download(self, request, response):
        if response.status == 206 and not response.body:
            return Response(416, b"Request range not satisfiable")
        object_path = request.target.partition("?")[0].removeprefix("/download")
        response.headers["X-Goog-Generation"] = self._generation(object_path)
        return response

    def _page(self, request, response):
        query, listing = request.query, json.loads(response.body)
        markers = [item for path, item in self._markers if path == request.path]
        items = [*listing["items"], *(m for m in markers if m["name"].startswith(query.get("prefix", "")))]
        rest = sorted((i for i in items if i["name"] > query.get("pageToken", "")), key=lambda i: i["name"])
        listing["items"] = rest[: int(query.get("maxResults", 1000))]
        if len(listing["items"]) < len(rest):
            listing["nextPageToken"] = listing["items"][-1]["name"]
        return Response(200, json.dumps(listing).encode(), {"Content-Type": "application/json"})


def _uploaded_name(request):
    if "name" in request.query:
        return request.query["name"]
    start = request.body.index(b"{")  # the metadata is the body, or its first part
    return json.JSONDecoder().raw_decode(request.body[start : start + 8192].decode("latin-1"))[0]["name"]


def _end_to_end(headers):
    return {name.title(): value for name, value in headers if name.lower() not in _HOP_HEADERS}


@contextmanager
def running_gcs():
    from gcp_storage_emulator.server import RequestHandler
    from gcp_storage_emulator.storage import Storage

    logging.getLogger("gcp_storage_emulator").setLevel(logging.ERROR)
    emulator = HTTPServer(("127.0.0.1", 0), partial(RequestHandler, Storage(use_memory_fs=True)))
    proxy = GcsServer(emulator.server_port)
    with serving(emulator), serving(proxy.httpd):
        yield proxy


@contextmanager
def running_s3():
    from moto.moto_server.werkzeug_app import create_backend_app
    from werkzeug.serving import make_server

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    emulator = make_server("127.0.0.1", 0, create_backend_app("s3"), threaded=True)
    proxy = S3Server(emulator.server_port)
    with serving(emulator), serving(proxy.httpd):
        yield proxy
