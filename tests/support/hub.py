"""A stand-in for the Hugging Face Hub, on loopback, that serves folders as repos."""

import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

PAGE_FILES = 2
SIGNATURE = "c2lnbmVk"


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repos = {}
        self.gated = {}
        """For a gated repo, the token that opens it."""
        self.outage = None
        """A status to answer everything with."""
        self.outage_headers = {}
        self.renamed = {}
        """From a repo's old name to its new one."""
        self.storage = None
        """Another Hub, to which requests for weights are redirected with a signature."""
        self.listed_files = None
        """How many files a repo's description names, if not all."""
        self.tokens = []
        """The Authorization header of each request."""
        self.truncated = set()
        self.downloads = []
        """The files that were fetched whole."""
        self.before_download = lambda name: None

    def publish(self, repo, folder):
        """A new commit on main."""
        files = {path.name: path.read_bytes() for path in folder.iterdir()}
        commit = hashlib.sha1(b"".join(files.values())).hexdigest()
        self.repos.setdefault(repo, {}).update({commit: (commit, files), "main": (commit, files)})
        return commit


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path, _, query = self.path.partition("?")
        self.server.tokens.append(self.headers["Authorization"])
        info = re.fullmatch(r"/api/models/([^/]+/[^/]+)(?:/(?:revision|tree)/([^/]+))?", path)
        file = re.fullmatch(r"/([^/]+/[^/]+)/resolve/([^/]+)/(.+)", path)
        repo, revision = (info or file).group(1, 2) if info or file else (None, None)
        if self.server.outage:
            return self._send(self.server.outage, headers=self.server.outage_headers)
        if new_name := self.server.renamed.get(repo):
            return self._send(307, headers={"Location": self.path.replace(repo, new_name, 1)})
        if repo not in self.server.repos:
            return self._send(401)  # as the Hub answers a caller with no token
        if (revision or "main") not in self.server.repos[repo]:
            return self._send(404, headers={"X-Error-Code": "RevisionNotFound"})
        commit, files = self.server.repos[repo][revision or "main"]
        if info and "/tree/" in path:
            return self._send_page(path, list(files), int(parse_qs(query).get("cursor", [0])[0]))
        if info:
            siblings = [{"rfilename": name} for name in files][: self.server.listed_files]
            body = json.dumps({"id": repo, "sha": commit, "siblings": siblings})
            return self._send(200, body.encode())
        token = self.server.gated.get(repo)
        if token and self.headers["Authorization"] != f"Bearer {token}":
            return self._send(401, headers={"X-Error-Code": "GatedRepo"})
        if self.server.storage and file[3].endswith(".safetensors"):
            return self._send_to_storage(path, files[file[3]], commit)
        return self._send_file(file[3], files[file[3]], commit)

    do_HEAD = do_GET

    def _send_page(self, path, names, start):
        end = start + PAGE_FILES
        entries = [{"type": "file", "path": n, "size": 0, "oid": ""} for n in names[start:end]]
        more = {"Link": f'<{self.server.url}{path}?cursor={end}>; rel="next"'}
        return self._send(200, json.dumps(entries).encode(), more if names[end:] else None)

    def _send_to_storage(self, path, data, commit):
        headers = {
            "Location": f"{self.server.storage.url}{path}?Signature={SIGNATURE}",
            "X-Repo-Commit": commit,
            "X-Linked-Etag": f'"{hashlib.sha256(data).hexdigest()}"',
            "X-Linked-Size": len(data),
        }
        return self._send(302, headers=headers)

    def _send_file(self, name, data, commit):
        headers = {"X-Repo-Commit": commit, "ETag": f'"{hashlib.sha256(data).hexdigest()}"'}
        if span := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers["Range"] or ""):
            start, end = int(span[1]), min(int(span[2] or len(data)) + 1, len(data))
            headers["Content-Range"] = f"bytes {start}-{end - 1}/{len(data)}"
            return self._send(206, data[start:end], headers)
        if self.command == "GET":
            self.server.before_download(name)
            self.server.downloads.append(name)
            data = data[: len(data) // 2] if name in self.server.truncated else data
        return self._send(200, data, headers)

    def _send(self, status, body=b"", headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def serving():
    with Hub() as hub:
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        yield hub
        hub.shutdown()


@contextmanager
def running_hub(monkeypatch, cache):
    """The Hub of this process and of its children, with an empty cache."""
    from huggingface_hub import constants

    with serving() as hub:
        template = hub.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", hub.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(cache))
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.setenv("HF_HUB_CACHE", str(cache))
        monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
        yield hub
