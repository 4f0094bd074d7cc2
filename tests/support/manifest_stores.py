"""One loopback server that answers as a web server, S3, GCS, Azure Blob Storage and dbt Cloud do to a download."""

import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

CLOUD_TOKEN = "made-up-cloud-token"


class Store(BaseHTTPRequestHandler):
    """Serves `server.objects`, by `bucket/name`, and `server.runs`, a list of dbt Cloud runs."""

    def do_GET(self):
        url = urlsplit(self.path)
        path, query = unquote(url.path), dict(parse_qsl(url.query))
        if self.server.mishaps and (mishap := self.server.mishaps.pop(0)):
            return self.answer(*mishap)
        if path.startswith("/api/v2/accounts/7/runs/"):
            return self.dbt_cloud(path.removeprefix("/api/v2/accounts/7/runs/"), query)
        if gcs := re.fullmatch(r"/download/storage/v1/b/([^/]+)/o/(.+)", path):
            name = "/".join(gcs.groups())
        else:
            name = path.removeprefix("/azure-account").lstrip("/")
        if name.startswith("locked/"):
            return self.answer(403, b"<Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>")
        if name not in self.server.objects:
            body = b"<Error><Code>NoSuchKey</Code><Message>Not found</Message></Error>"
            return self.answer(404, body, {"x-ms-error-code": "BlobNotFound"})
        body = self.server.objects[name]
        if "x-ms-range" in self.headers:
            whole = {"Content-Range": f"bytes 0-{len(body) - 1}/{len(body)}", "x-ms-blob-type": "BlockBlob"}
            return self.answer(206, body, whole)
        return self.answer(200, body)

    do_HEAD = do_GET

    def dbt_cloud(self, path, query):
        if self.headers["Authorization"] != f"Bearer {CLOUD_TOKEN}":
            return self.answer(401, b'{"status": {"code": 401, "user_message": "Invalid token."}, "data": null}')
        if not path:
            wanted = {key: int(query[key]) for key in ("job_definition_id", "status") if key in query}
            runs = [run for run in self.server.runs if wanted.items() <= run.items()]
            order = query.get("order_by", "id")
            runs.sort(key=lambda run: run[order.lstrip("-")], reverse=order.startswith("-"))
            return self.answer(200, json.dumps({"data": runs[: int(query.get("limit", 100))]}).encode())
        body = self.server.objects.get(f"runs/{path}" + (f"?step={query['step']}" if "step" in query else ""))
        return self.answer(200 if body else 404, body or b"{}")

    def answer(self, status, body, headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def running_store():
    with ThreadingHTTPServer(("127.0.0.1", 0), Store) as server:
        server.objects, server.runs, server.url = {}, [], f"http://127.0.0.1:{server.server_port}"
        server.mishaps = []  # the next answers, as status, body and perhaps headers; None for a proper one
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        yield server
        server.shutdown()


def client_environment(url, empty_folder):
    """Points each cloud's client at the server, with made-up credentials, and keeps it from looking for real ones."""
    return {
        "AWS_ENDPOINT_URL": url,
        "AWS_ENDPOINT_URL_S3": url,
        "AWS_ACCESS_KEY_ID": "made-up",
        "AWS_SECRET_ACCESS_KEY": "made-up",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": str(empty_folder / "aws-config"),
        "AWS_SHARED_CREDENTIALS_FILE": str(empty_folder / "aws-credentials"),
        "STORAGE_EMULATOR_HOST": url,
        "NO_GCE_CHECK": "true",
        "GCSFS_NO_TELEMETRY": "1",
        "AZURE_STORAGE_CONNECTION_STRING": (
            f"DefaultEndpointsProtocol=http;AccountName=azure-account;AccountKey=bWFkZS11cA==;"
            f"BlobEndpoint={url}/azure-account"
        ),
        "DBT_CLOUD_API_TOKEN": CLOUD_TOKEN,
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
    }
