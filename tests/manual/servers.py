"""Servers for the manual's code to talk to. Each listens on a loopback port that it was given."""

import json
import os
import re
import signal
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


@contextmanager
def background(script, directory):
    """Starts a script that does not end by itself, and ends all that it started."""
    path = f"{Path(os.environ['AIRSL_WASM_BIN']).parent}:{os.environ['PATH']}"
    with subprocess.Popen(
        ["timeout", "300", "bash", "-euc", script],
        cwd=directory,
        env={**os.environ, "PATH": path},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            yield process
        finally:
            os.killpg(process.pid, signal.SIGKILL)


def start_service(script, directory):
    """The manual's ports may be in use, so the service chooses its own and names it on stderr."""
    script, ports = re.subn(r"--listen 127\.0\.0\.1:\d+", "--listen 127.0.0.1:0", script)
    assert ports
    return background(f"exec 2>&1\n{script}", directory)


def address_of(service):
    return wait_for(service, r"^listening on (\S+)")


def wait_for(process, pattern):
    """Reads a process's output up to a line that matches, and gives the pattern's group."""
    before = ""
    for line in process.stdout:
        if found := re.search(pattern, line):
            return found[1]
        before += line
    raise AssertionError(before)


@contextmanager
def json_server(answer):
    """Gives the URL of a server that replies with `answer(path, headers, body)`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            reply = answer(self.path, self.headers, json.loads(sent or "null"))
            body = b"" if reply is None else json.dumps(reply).encode()
            self.send_response(202 if reply is None else 200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_POST

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
