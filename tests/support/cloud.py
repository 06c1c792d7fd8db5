"""Cloud Storage on loopback: the emulator, and a gateway to it with tokens, pages and faults."""

import http.client
import json
import re
import socket
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, quote, unquote, urlsplit

from gcp_storage_emulator.server import create_server

LOOPBACK = "127.0.0.1"


def free_port():
    with socket.create_server((LOOPBACK, 0)) as probe:
        return probe.getsockname()[1]


class Bucket:
    """gs://bucket in an emulator of its own. `bucket / "name"` is a path for the program."""

    def __init__(self):
        port = free_port()
        self.host = f"{LOOPBACK}:{port}"
        self.server = create_server(LOOPBACK, port, in_memory=True, default_bucket="bucket")

    def __truediv__(self, name):
        return f"gs://bucket/{name}"

    def send(self, method, url, body=None, headers=None):
        connection = http.client.HTTPConnection(self.host, timeout=60)
        connection.request(method, url, body, headers or {})
        with connection.getresponse() as response:
            return Answer(response.status, response.read(), dict(response.headers))

    def read(self, name):
        answer = self.send("GET", f"/storage/v1/b/bucket/o/{quote(name, '')}?alt=media")
        assert answer.status == 200, name
        return answer.body

    def write(self, name, contents):
        url = f"/upload/storage/v1/b/bucket/o?uploadType=media&name={quote(name, '')}"
        assert self.send("POST", url, contents).status == 200

    def generation(self, name):
        answer = self.send("GET", f"/storage/v1/b/bucket/o/{quote(name, '')}")
        return json.loads(answer.body)["generation"] if answer.status == 200 else "0"

    def names(self):
        items = json.loads(self.send("GET", "/storage/v1/b/bucket/o").body)["items"]
        return [item["name"] for item in items]


@dataclass
class Call:
    method: str
    url: str
    headers: dict
    body: bytes

    def __str__(self):
        return f"{self.method} {self.url}"


@dataclass
class Answer:
    status: int
    body: bytes = b""
    headers: dict | None = None
    # The connection is cut after this many bytes of the body.
    cut_at: int | None = None


def as_json(status, **fields):
    return Answer(status, json.dumps(fields).encode())


def query_of(url):
    return {key: values[0] for key, values in parse_qs(urlsplit(url).query).items()}


class Gateway(ThreadingHTTPServer):
    """Gives out tokens, and passes the rest to a bucket. Lists come two entries to a page.

    It adds what the emulator lacks: a change may be conditional on the object's generation, which
    counts when the last byte comes, and with `write_limit` an object takes one change a second.
    """

    def __init__(self, bucket):
        super().__init__((LOOPBACK, 0), Handler)
        self.host = f"{LOOPBACK}:{self.server_port}"
        self.bucket, self.calls, self.faults = bucket, [], []
        self.tokens, self.token_life, self.demands_token = [], 3600, False
        self.closing = threading.Event()
        # The status for a change that comes too soon, and the names that got it.
        self.write_limit, self.limited = None, []
        self.sessions, self.changes, self.one_at_a_time = {}, {}, threading.Lock()

    def fail(self, pattern, *faults):
        """Each of the next calls that match gets one fault: an Answer, None for a cut connection,
        or a function from the call to one of those."""
        self.faults += [(pattern, fault) for fault in faults]

    def seen(self, pattern):
        return [call for call in self.calls if re.search(pattern, str(call))]

    def answer(self, call):
        self.calls.append(call)
        for i, (pattern, fault) in enumerate(self.faults):
            if re.search(pattern, str(call)):
                del self.faults[i]
                return fault(call) if callable(fault) else fault
        if call.method == "CONNECT":
            return Answer(403)
        if call.url.endswith("/token"):
            self.tokens.append(f"secret-token-{len(self.tokens)}")
            return as_json(200, access_token=self.tokens[-1], expires_in=self.token_life)
        if self.demands_token and call.headers.get("Authorization") != f"Bearer {self.tokens[-1]}":
            return Answer(401)
        return self.forward(call)

    def target(self, call):
        """The object that a call replaces or removes, if any, and the generation it demands."""
        url = urlsplit(call.url)
        query = query_of(call.url)
        if call.method == "DELETE" and "upload_id" not in query:
            return unquote(url.path.rpartition("/")[2]), query.get("ifGenerationMatch")
        ends = re.fullmatch(r"bytes \d+-(\d+)/(\d+)", call.headers.get("Content-Range", ""))
        if ends and int(ends[1]) + 1 == int(ends[2]):
            return self.sessions[query["upload_id"]]
        return None, None

    def forward(self, call):
        with self.one_at_a_time:
            name, demanded = self.target(call)
            times = self.changes.get(name, [])
            if demanded and demanded != self.bucket.generation(name):
                return Answer(412)
            if self.write_limit and times and time.monotonic() - times[-1] < 1:
                self.limited.append(name)
                return Answer(self.write_limit)
            answer = self.bucket.send(call.method, call.url, call.body, call.headers)
            if name and answer.status < 300:
                self.changes[name] = [*times, time.monotonic()]
            return self.amend(call, answer) if answer.status == 200 else answer

    def amend(self, call, answer):
        query = query_of(call.url)
        if query.get("uploadType") == "resumable" and call.method == "POST":
            session = query_of(answer.headers["Location"])["upload_id"]
            self.sessions[session] = query["name"], query.get("ifGenerationMatch")
        elif "delimiter" in query:
            return self.page_of(json.loads(answer.body), query)
        return answer

    def page_of(self, listing, query):
        page = {}
        entries = [(kind, entry) for kind in ("items", "prefixes") for entry in listing[kind]]
        start = int(query.get("pageToken", "a+b=0").removeprefix("a+b="))
        for kind, entry in entries[start : start + 2]:
            page.setdefault(kind, []).append(entry)
        if start + 2 < len(entries):
            page["nextPageToken"] = f"a+b={start + 2}"
        return as_json(200, **page)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        answer = self.server.answer(Call(self.command, self.path, dict(self.headers), body))
        self.close_connection = answer is None or answer.cut_at is not None
        if answer is None:
            return
        self.send_response_only(answer.status)
        for name, value in ((answer.headers or {}) | {"Content-Length": len(answer.body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(answer.body[: answer.cut_at])

    do_GET = do_POST = do_PUT = do_DELETE = do_CONNECT = serve
