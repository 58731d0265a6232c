"""Servers on loopback for the trackers' real clients to talk to."""

import base64
import json
import socket
from collections import defaultdict
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import parse_qsl, urlsplit


def neptune_token(address):
    content = {"api_address": address, "api_url": address, "api_key": "made-up"}
    return base64.b64encode(json.dumps(content).encode()).decode()


@contextmanager
def silent(*, listens):
    """Yield the address of a server that never answers or, unless it listens, refuses."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        if listens:
            held.listen(50)
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@contextmanager
def serving(answer):
    """`answer(url, headers, body)` returns a status and what to send as JSON."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, content = answer(self.path, self.headers, body)
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(content).encode())

        do_POST = do_CONNECT = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class NeptuneServer:
    """As much of the API as the client calls to write a run, by the client's source."""

    def __init__(self):
        self.runs = defaultdict(dict)
        self.refuses = None

    def __call__(self, url, headers, body):
        name, query = urlsplit(url).path.rpartition("/")[2], dict(parse_qsl(urlsplit(url).query))
        address = f"http://{headers['Host']}"
        claims = json.dumps({"exp": 2**33, "azp": "client", "iss": address}).encode()
        access = f"e30.{base64.urlsafe_b64encode(claims).decode().rstrip('=')}.c2ln"
        fixed = {
            "swagger.json": _swagger(headers["Host"]),
            "getClientConfig": {"apiUrl": address, "applicationUrl": address, "pyLibVersions": {}},
            "exchangeApiToken": {"accessToken": access, "refreshToken": access},
            "token": {"access_token": access, "refresh_token": access, "token_type": "Bearer"},
            "getProject": {"id": "1", "name": "p", "organizationName": "w", "projectKey": "P", "version": 2},
        }
        if name in fixed:
            return 200, fixed[name]
        if name == "createExperiment":
            ids = dict.fromkeys(("id", "shortId"), json.loads(body)["customId"])
            return 200, ids | {"type": "run", "organizationName": "w", "projectName": "p", "trashed": False}
        if name == "getExperimentAttributes":
            fields = self.runs[query["experimentId"]].items()
            return 200, {"attributes": [{"name": path, "type": kind} for path, (kind, _) in fields]}
        if name == "executeOperations":
            errors = [self._apply(self.runs[query["experimentId"]], **one) for one in json.loads(body)]
            return 200, [{"errorDescription": error} for error in errors if error]
        if name == "fileAtomUpload":
            if query["attribute"] == self.refuses:
                return 200, {"errors": [{"errorDescription": "no room"}]}
            self.runs[query["experimentIdentifier"]][query["attribute"]] = ("file", body)
        return (404, {}) if name == "signal" else (200, {"errors": []})

    def _apply(self, run, path, **operation):
        ((name, content),) = operation.items()
        if name == "deleteAttribute":
            del run[path]
        elif name == "logFloats":
            if path in run:
                return "steps must increase"
            run[path] = ("floatSeries", {entry["step"]: entry["value"] for entry in content["entries"]})
        elif name == "insertStrings":
            run[path] = ("stringSet", run.get(path, ("", set()))[1] | set(content["values"]))
        else:
            run[path] = (name.removeprefix("assign").lower(), content["value"])
        return None


def _swagger(host):
    def parameters(place, *names):
        return [{"name": name, "in": place, "type": "string"} for name in names]

    def body(name):
        return [{"name": name, "in": "body", "schema": {}}]

    token = parameters("header", "X-Neptune-Api-Token")
    uploads = [
        f"file{kind}{step}"
        for kind in ("Atom", "Set")
        for step in ("Upload", "MultipartUploadStart", "MultipartUploadPart", "MultipartUploadFinish")
    ]
    operations = {
        "getClientConfig": token + parameters("query", "alpha"),
        "exchangeApiToken": token,
        "getProject": parameters("query", "projectIdentifier"),
        "createExperiment": body("experimentCreationParams") + parameters("header", "X-Neptune-CliVersion"),
        "getExperimentAttributes": parameters("query", "experimentId"),
        "executeOperations": parameters("query", "experimentId") + body("operations"),
        "ping": parameters("query", "experimentId"),
    } | {name: [] for name in uploads}
    model, models = {"$ref": "#/definitions/Any"}, {"type": "array", "items": {"$ref": "#/definitions/Any"}}
    paths = {
        f"/{name}": {
            "post": {
                "tags": ["api"],
                "operationId": name,
                "parameters": takes,
                "responses": {"200": {"schema": models if name == "executeOperations" else model}},
            }
        }
        for name, takes in operations.items()
    }
    anything = {"type": "object", "properties": {"attributes": models}}
    return {"swagger": "2.0", "host": host, "paths": paths, "definitions": {"Any": anything}}
