"""A small web server for tests, on loopback. It serves ranges, and misbehaves when told to."""

import os
import re
import socket
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

FAULTS = ("ignore-range", "shift-range", "cut-body", "stall-body", "no-answer", "hang-up")


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    headers: dict
    span: range | None


class Stored:
    """A file on disk. A server's files need only `size`, `tag` and `read`."""

    def __init__(self, path):
        self.path = path
        status = os.stat(path)
        self.size = status.st_size
        self.tag = f"{status.st_mtime_ns:x}-{status.st_size:x}"

    def read(self, span):
        with open(self.path, "rb") as file:
            return os.pread(file.fileno(), len(span), span.start)


class RangeServer(ThreadingHTTPServer):
    """Serves a folder while it is entered. A path-style S3 client can read from it too."""

    request_queue_size = 512
    block_on_close = False

    def __init__(self, folder=None, latency=0.0, port=0):
        super().__init__(("127.0.0.1", port), _Handler)
        self.folder = folder
        self.latency = latency
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.fault = lambda request: None
        """Returns None, an HTTP status, or one of FAULTS."""
        self.stopped = threading.Event()
        self.connections = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        if self.stopped.is_set():
            return
        self.stopped.set()
        self.shutdown()
        self.server_close()
        for connection in self.connections:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def find(self, path):
        """Return the file at a path, an address to redirect to, or None."""
        file = Path(self.folder, path.lstrip("/"))
        if ".." in file.parts or not file.is_file():
            return None
        return Stored(file)

    def bytes_asked(self, ending=""):
        return sum(len(r.span) for r in self.requests if r.span and r.path.endswith(ending))

    def handle_error(self, request, client_address):
        if not isinstance(sys.exc_info()[1], OSError):  # A client may leave at any time.
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def setup(self):
        super().setup()
        self.server.connections.append(self.connection)

    def log_message(self, *_):
        pass

    def do_GET(self):
        server = self.server
        request = self._request()
        server.requests.append(request)
        time.sleep(server.latency)
        fault = server.fault(request)
        if fault == "no-answer":
            server.stopped.wait()
        if fault in ("no-answer", "hang-up"):
            self.close_connection = True
            return
        file = server.find(request.path)
        if isinstance(fault, int) or file is None:
            self._answer(fault or 404, f"Sorry, no {self.path} for {self.headers}".encode())
        elif isinstance(file, str):
            self._answer(302, b"", Location=file)
        else:
            self._send_file(file, request.span, fault)

    do_HEAD = do_GET

    def _request(self):
        asked = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        span = range(int(asked[1]), int(asked[2]) + 1) if asked else None
        headers = {name.lower(): value for name, value in self.headers.items()}
        return Request(self.command, unquote(urlsplit(self.path).path), headers, span)

    def _send_file(self, file, span, fault):
        headers = {"ETag": f'"{file.tag}"', "Last-Modified": "Tue, 01 Oct 2024 00:00:00 GMT"}
        if span is None or fault == "ignore-range":
            status, span = 200, range(file.size)
        elif span.start >= file.size:
            self._answer(416, b"")
            return
        else:
            shift = 2 if fault == "shift-range" else 0
            status, span = 206, range(span.start + shift, min(span.stop + shift, file.size))
            headers["Content-Range"] = f"bytes {span.start}-{span.stop - 1}/{file.size}"
        self._send_head(status, len(span), headers)
        if self.command == "HEAD":
            return
        if fault in ("cut-body", "stall-body"):
            span = span[: len(span) // 2]
            self.close_connection = True
        for start in span[:: 2**20]:
            self.wfile.write(file.read(range(start, min(start + 2**20, span.stop))))
        if fault == "stall-body":
            self.server.stopped.wait()

    def _answer(self, status, body, **headers):
        self._send_head(status, len(body), headers)
        if self.command != "HEAD":
            self.wfile.write(body)

    def _send_head(self, status, length, headers):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": length}.items():
            self.send_header(name, str(value))
        self.end_headers()
