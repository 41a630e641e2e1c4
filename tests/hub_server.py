"""As much of the Hugging Face Hub's protocol as its own client needs to publish and download, on loopback."""

import base64
import hashlib
import json
import re
from dataclasses import dataclass, field
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

TOKEN = "hf_" + "t" * 34
_REPO = r"([\w.-]+/[\w.-]+?)"


@dataclass
class Repo:
    private: bool
    gated: bool = False
    commits: dict[str, dict[str, bytes]] = field(default_factory=dict)

    @property
    def files(self):
        return self.commits[self.head]

    @property
    def head(self):
        return next(reversed(self.commits), None)


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repos, self.large_files, self.requests = {}, {}, []
        self.user_agents = set()
        self.down = False
        self.faults = {}
        """For a request that holds a key: a function to call with the handler in place of the route, and the route."""


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def serve(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.logged_in = self.headers.get("Authorization") == f"Bearer {TOKEN}"
        request = f"{self.command} {self.path.partition('?')[0]}"
        self.server.requests.append(request)
        self.server.user_agents.add(self.headers.get("User-Agent"))
        if self.server.down:
            return None  # the connection closes with no answer
        if self.command in ("POST", "DELETE") and not self.logged_in:
            return self.answer(401, {"error": "Invalid username or password."})
        for pattern, route in {
            "POST /api/repos/create": self.create,
            "DELETE /api/repos/delete": self.delete,
            "POST /api/validate-yaml": lambda: self.answer(200, {}),
            f"POST /api/models/{_REPO}/preupload/main": self.preupload,
            f"POST /api/models/{_REPO}/commit/main": self.commit,
            rf"POST /{_REPO}\.git/info/lfs/objects/batch": self.batch,
            r"PUT /large/(\w+)": self.put,
            f"GET /api/models/{_REPO}": self.info,
            f"(?:GET|HEAD) /{_REPO}/resolve/([^/]+)/(.+)": self.resolve,
        }.items():
            if found := re.fullmatch(pattern, request):
                usual = partial(route, *map(unquote, found.groups()))
                fault = next((fault for part, fault in self.server.faults.items() if part in request), None)
                return fault(self, usual) if fault else usual()
        return self.answer(404)

    do_DELETE = do_GET = do_HEAD = do_POST = do_PUT = serve  # noqa: N815

    def answer(self, status, content=b"", headers=()):
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in [("Content-Length", len(content)), *dict(headers).items()]:
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    def create(self):
        asked = json.loads(self.body)
        name = f"{asked['organization']}/{asked['name']}"
        status = 409 if name in self.server.repos else 200
        self.server.repos.setdefault(name, Repo(asked.get("private") or asked.get("visibility") == "private"))
        self.answer(status, {"url": f"{self.server.url}/{name}"})

    def delete(self):
        asked = json.loads(self.body)
        del self.server.repos[f"{asked['organization']}/{asked['name']}"]
        self.answer(200)

    def info(self, name):
        if repo := self.visible(name):
            files = [{"rfilename": path} for path in [".gitattributes", *(repo.files if repo.commits else ())]]
            self.answer(200, {"id": name, "private": repo.private, "siblings": files})

    def preupload(self, name):
        paths = [file["path"] for file in json.loads(self.body)["files"]]
        modes = ["lfs" if path.endswith(".safetensors") else "regular" for path in paths]
        files = [
            {"path": path, "uploadMode": mode, "shouldIgnore": False} for path, mode in zip(paths, modes, strict=True)
        ]
        self.answer(200, {"files": files})

    def batch(self, name):
        objects = json.loads(self.body)["objects"]
        for each in objects:
            each["actions"] = {"upload": {"href": f"{self.server.url}/large/{each['oid']}"}}
        self.answer(200, {"transfer": "basic", "objects": objects})

    def put(self, digest):
        self.server.large_files[digest] = self.body
        self.answer(200 if hashlib.sha256(self.body).hexdigest() == digest else 400)

    def commit(self, name):
        repo = self.server.repos[name]
        files = dict(repo.files) if repo.commits else {}
        for line in map(json.loads, self.body.splitlines()):
            if line["key"] == "file":
                files[line["value"]["path"]] = base64.b64decode(line["value"]["content"])
            elif line["key"] == "lfsFile":
                files[line["value"]["path"]] = self.server.large_files[line["value"]["oid"]]
        commit = hashlib.sha1(self.body + str(repo.head).encode()).hexdigest()
        repo.commits[commit] = files
        self.answer(200, {"commitOid": commit, "commitUrl": f"{self.server.url}/{name}/commit/{commit}"})

    def visible(self, name):
        repo = self.server.repos.get(name)
        if repo is None or (repo.private and not self.logged_in):
            return self.answer(404 if self.logged_in else 401, headers={"X-Error-Code": "RepoNotFound"})
        return repo

    def resolve(self, name, revision, path):
        if not (repo := self.visible(name)):
            return None
        commit = repo.head if revision == "main" else revision
        if repo.gated:
            return self.answer(403, headers={"X-Error-Code": "GatedRepo"})
        if commit not in repo.commits:
            return self.answer(404, headers={"X-Error-Code": "RevisionNotFound"})
        if (content := repo.commits[commit].get(path)) is None:
            return self.answer(404, headers={"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
        return self.answer(200, content, {"X-Repo-Commit": commit, "ETag": f'"{hashlib.sha256(content).hexdigest()}"'})
