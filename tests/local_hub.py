"""A stand-in for the Hub on loopback: enough of its HTTP API to create, commit and download."""

import base64
import hashlib
import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlparse

TOKEN = "hf_local"
PAYMENT_REQUIRED = "This hardware requires a subscription. " * 6 + "See the pricing page."


class LocalHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repos, self.commits = {}, {}
        self.space_hardware = {"zero-a10g"}  # what a free account may request

    def add_repo(self, repo, files, private=False):
        sha = hashlib.sha1(repo.encode()).hexdigest()
        self.repos[repo], self.commits[sha] = {"private": private, "head": sha, "space": False}, files

    def files(self, repo, revision="main"):
        return self.commits[self.repos[repo]["head"] if revision == "main" else revision]


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, content, status=200, headers=None):
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    @property
    def authorized(self):
        return self.headers.get("Authorization") == f"Bearer {TOKEN}"

    def do_POST(self):
        hub, path, body = self.server, urlparse(self.path).path, self.rfile.read(int(self.headers["Content-Length"]))
        if not self.authorized:
            return self.answer({"error": "Invalid token"}, 401)
        if path == "/api/validate-yaml":
            return self.answer({})
        if path == "/api/repos/create":
            asked = json.loads(body)
            repo, prefix = f"{asked['organization']}/{asked['name']}", "spaces/" * (asked.get("type") == "space")
            if prefix and asked.get("hardware", "cpu-basic") not in hub.space_hardware:
                return self.answer({"error": PAYMENT_REQUIRED}, 402)
            private = asked.get("private") or asked.get("visibility") == "private"
            hub.repos.setdefault(repo, {"private": private, "head": "0" * 40, "space": bool(prefix)})
            hub.commits["0" * 40] = {}
            return self.answer({"url": f"{hub.url}/{prefix}{repo}"})
        repo, action = re.match(r"/api/\w+/([^/]+/[^/]+)/(\w+)", path).groups()
        if action == "preupload":
            modes = [
                {"path": f["path"], "uploadMode": "regular", "shouldIgnore": False} for f in json.loads(body)["files"]
            ]
            return self.answer({"files": modes})
        lines = [json.loads(line) for line in body.splitlines()]
        added = {x["value"]["path"]: base64.b64decode(x["value"]["content"]) for x in lines if x["key"] == "file"}
        deleted = {x["value"]["path"] for x in lines if x["key"] == "deletedFile"}
        retained = {name: content for name, content in hub.files(repo).items() if name not in deleted}
        hub.commits[sha := hashlib.sha1(body).hexdigest()] = retained | added
        hub.repos[repo]["head"] = sha
        return self.answer({"commitUrl": f"{hub.url}/{repo}/commit/{sha}", "commitOid": sha})

    def do_GET(self):
        pattern = r"(?:/api/models|/api/spaces)?/([^/]+/[^/]+)/(revision|tree|resolve)/([^/]+)/?(.*)"
        found = re.match(pattern, unquote(urlparse(self.path).path))
        repo, action, revision, name = found.groups() if found else [None] * 4
        if repo not in self.server.repos or (self.server.repos[repo]["private"] and not self.authorized):
            return self.answer({}, 404, {"X-Error-Code": "RepoNotFound"})
        sha = self.server.repos[repo]["head"] if revision == "main" else revision
        files = self.server.commits[sha]
        ids = {path: hashlib.sha1(content).hexdigest() for path, content in files.items()}
        if action == "revision":
            return self.answer({"id": repo, "sha": sha, "siblings": [{"rfilename": path} for path in files]})
        if action == "tree":
            return self.answer([{"type": "file", "path": p, "size": len(files[p]), "oid": ids[p]} for p in files])
        if name not in files:
            return self.answer({}, 404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": sha})
        return self.answer(files[name], headers={"X-Repo-Commit": sha, "ETag": f'"{ids[name]}"'})

    do_HEAD = do_GET
