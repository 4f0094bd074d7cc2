"""`ta dev` in a process of its own, and a browser to look at it."""

import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest
import requests
from playwright.sync_api import sync_playwright
from postgres_server import free_port
from waiting import PATIENCE


def ta_process(*arguments, folder, **options):
    return subprocess.Popen([sys.executable, "-m", "transform_assets", *map(str, arguments)], cwd=folder, **options)


class DevServer:
    def __init__(self, url, console):
        self.url = url
        self.console = console

    def query(self, text, **variables):
        with requests.Session() as web:
            web.trust_env = False
            answer = web.post(f"{self.url}/graphql", json={"query": text, "variables": variables}).json()
        assert "errors" not in answer, answer
        return answer["data"]


@contextmanager
def dev_server(folder, *arguments):
    port = free_port()
    piped = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with ta_process("dev", "--port", port, *arguments, folder=folder, **piped) as process:
        try:
            assert any("The Dagster UI is at" in line for line in process.stdout), "`ta dev` ended"
            yield DevServer(f"http://127.0.0.1:{port}", process.stdout)
        finally:
            process.terminate()


@contextmanager
def browser_page(server):
    """A page of headless Chromium that can reach nothing but the server."""
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if program is None:
        pytest.skip("Chromium was not found")
    with sync_playwright() as playwright:
        loopback_only = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        browser = playwright.chromium.launch(executable_path=program, args=loopback_only)
        page = browser.new_page(base_url=server.url, viewport={"width": 1600, "height": 900})
        page.set_default_timeout(PATIENCE * 1000)
        yield page
        browser.close()
