"""A Hub on loopback that serves one folder as acme/model, and redirects downloads to a second server."""

import json
import re
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

COMMIT = "c" * 40
PAGE = 3


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: "Server"

    def log_message(self, format: str, *args: object) -> None:
        pass

    def answer(self, status: int, body: bytes = b"", **headers: str) -> None:
        self.send_response(status)
        for name, value in ({"Content_Length": str(len(body))} | headers).items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.server.sent += len(body)
        self.wfile.write(body)

    def do_GET(self) -> None:
        self.server.requests.append((self.path, self.headers.get("Authorization")))
        if not self.server.interfere(self):
            self.serve(unquote(urlsplit(self.path).path))

    do_HEAD = do_GET

    def serve(self, path: str) -> None:
        if path.startswith("/signed/"):
            self.send_range(self.server.folder / path.removeprefix("/signed/"))
        elif path.startswith(f"/acme/model/resolve/{COMMIT}/"):
            self.answer(302, Location=f"{self.server.storage}/signed/{self.path.split(COMMIT)[1][1:]}?signature=secret")
        elif path.startswith("/api/models/acme/model/revision/"):
            is_known = path.split("/revision/")[1] in ("main", "refs/pr/7", COMMIT)
            self.answer(200 if is_known else 404, json.dumps({"sha": COMMIT}).encode(), X_Error_Code="RevisionNotFound")
        elif path == f"/api/models/acme/model/tree/{COMMIT}":
            self.send_page(int(parse_qs(urlsplit(self.path).query).get("cursor", ["0"])[0]))
        else:
            self.answer(401, X_Error_Code="RepoNotFound")

    def send_page(self, first: int) -> None:
        folder = self.server.folder
        entries = [
            {
                "type": "file" if path.is_file() else "directory",
                "path": str(path.relative_to(folder)),
                "size": path.stat().st_size,
                "oid": "0",
            }
            for path in sorted(folder.rglob("*"))
        ]
        link = f'<{self.server.url}{urlsplit(self.path).path}?cursor={first + PAGE}>; rel="next"'
        self.answer(
            200, json.dumps(entries[first : first + PAGE]).encode(), Link=link if first + PAGE < len(entries) else ""
        )

    def send_range(self, path: Path) -> None:
        first, last = map(int, re.findall(r"\d+", self.headers["Range"]))
        with path.open("rb") as file:
            file.seek(first)
            self.answer(206, file.read(last + 1 - first), Content_Range=f"bytes {first}-{last}/{path.stat().st_size}")


class Server(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, folder: Path, storage: str = "") -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder, self.storage, self.url = folder, storage, f"http://127.0.0.1:{self.server_port}"
        self.requests: list[tuple[str, str | None]] = []
        self.sent = 0
        # May answer a request in the server's place, and tells whether it did.
        self.interfere: Callable[[Handler], bool] = lambda _: False
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, request: object, client_address: object) -> None:
        """A client hangs up on an answer that it does not want."""
