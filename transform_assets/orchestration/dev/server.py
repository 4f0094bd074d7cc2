"""Dagster's web server and daemon for some projects, reloaded whenever a file of theirs is saved."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import requests
import yaml

from transform_assets.core.errors import ProjectError
from transform_assets.graph.graph import Graph
from transform_assets.graph.results import Listener
from transform_assets.orchestration.automation.alerts import UI_URL
from transform_assets.orchestration.code_location import check_definitions
from transform_assets.orchestration.dev import load_errors
from transform_assets.orchestration.dev.saved_files import SavedFiles
from transform_assets.orchestration.internals.processes import stoppable
from transform_assets.orchestration.runs import history

REQUEST = "TA_DEV_REQUEST"  # the variable through which the code location learns what to load
_FORWARDED_SETTINGS = ("profile", "target", "vars", "threads", "partial_parse", "version_check")
_POLL_SECONDS = 0.5
_RELOAD = "mutation($name: String!) { reloadRepositoryLocation(repositoryLocationName: $name) { __typename } }"
_LOAD_ERROR = """query($name: String!) { workspaceLocationEntryOrError(name: $name) {
    ... on WorkspaceLocationEntry { locationOrLoadError {
        ... on PythonError { message errorChain { error { message } } } } } } }"""


def serve(
    graph: Graph,
    select: Sequence[str],
    exclude: Sequence[str],
    definitions: Sequence[Path],
    host: str,
    port: int,
    listener: Listener,
    on_ready: Callable[[str], object],
) -> None:
    """Runs until it is interrupted. `definitions` are the user's Python files. `on_ready` gets the UI's address."""
    check_definitions(graph, partial(listener.message, "warning"))
    _require_free(host, port)
    url = f"http://{f'[{host}]' if ':' in host else host}:{port}"
    home = _home(graph, listener)
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        instance = stack.enter_context(history.open_instance(home))
        web = stack.enter_context(requests.Session())
        web.trust_env = False  # no proxy stands between us and our own server
        log = home / "dev.log"
        request = _request(graph, select, exclude, definitions)
        environment = {**os.environ, "DAGSTER_HOME": str(home), REQUEST: request, UI_URL: url}
        files = SavedFiles(graph, definitions)
        folder = Path(stack.enter_context(TemporaryDirectory()))
        server = stack.enter_context(_dagster_dev(host, port, environment, log, folder))
        ready, shown_error = False, ""
        while server.poll() is None:
            history.fail_abandoned_runs(instance)
            with suppress(requests.ConnectionError):
                if not ready:
                    ready = web.get(f"{url}/server_info").ok
                    if ready:
                        on_ready(url)
                else:
                    if was_saved := files.have_changed():
                        _ask(web, url, _RELOAD, history.DEV_LOCATION.name)
                    error = graph.mask(_load_error(web, url))  # the UI has a button that reloads, too
                    if was_saved or error != shown_error:
                        listener.message("error" if error else "info", error or "Reloaded the definitions.")
                    if error != shown_error:
                        (folder / load_errors.FILE).write_text(shown_error := error, encoding="utf-8")
                        _ask(web, url, _RELOAD, load_errors.LOCATION)
            time.sleep(_POLL_SECONDS)
        last_lines = graph.mask("\n".join(log.read_text(errors="replace").splitlines()[-5:]))
        raise ProjectError(f"Dagster has stopped:\n{last_lines}", hint=f"Its whole output is in {log}.")


def _require_free(host: str, port: int) -> None:
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such address"
        raise ProjectError(f"Cannot listen on {host}:{port}: {reason}.", hint="Choose another --port.") from None


def _home(graph: Graph, listener: Listener) -> Path:
    """The UI's and the daemon's runs report assets, so only the deployed target may use a shared instance."""
    if shared := history.shared_home():
        with history.open_instance(shared) as instance:
            not_deployed = history.why_not_deployed(instance, graph)
        if not not_deployed:
            return shared
        listener.message("info", f"{not_deployed} This UI shows the project's own history instead.")
    return history.project_home(graph)


def _request(graph: Graph, select: Sequence[str], exclude: Sequence[str], definitions: Sequence[Path]) -> str:
    settings = graph.first_project.settings
    paths = {name: getattr(settings, name) for name in ("working_dir", "profiles_dir", "target_path")}
    request = {
        "projects": [project.root.resolve() for project in graph.projects.values()],
        "settings": {name: getattr(settings, name) for name in _FORWARDED_SETTINGS},
        "paths": {name: path.resolve() for name, path in paths.items() if path},
        "started_in": Path.cwd(),
        "select": list(select),
        "exclude": list(exclude),
        "definitions": list(definitions),
    }
    return json.dumps(request, default=str)


@contextmanager
def _dagster_dev(
    host: str, port: int, environment: dict[str, str], log: Path, folder: Path
) -> Iterator[subprocess.Popen[bytes]]:
    with log.open("wb") as output:
        modules = {history.DEV_LOCATION.name: f"{__package__}.location", load_errors.LOCATION: load_errors.__name__}
        locations = [
            {"python_module": {"module_name": module, "location_name": name, "working_directory": str(folder)}}
            for name, module in modules.items()
        ]
        workspace = folder / "workspace.yaml"
        workspace.write_text(yaml.safe_dump({"load_from": locations}))
        command = [sys.executable, "-P", "-m", "dagster", "dev", "-w", str(workspace), "-h", host, "-p", str(port)]
        # A shell's background job starts with SIGINT ignored. Dagster's processes would inherit that, and never stop.
        before = {each: signal.signal(each, signal.default_int_handler) for each in (signal.SIGINT, signal.SIGTERM)}
        # It starts in an empty folder, or Dagster would load the .env there once, for all projects and over the shell.
        with stoppable(
            command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.STDOUT
        ) as server:
            try:
                yield server
            finally:
                for each, handler in before.items():
                    signal.signal(each, handler)


def _ask(web: requests.Session, url: str, query: str, location: str) -> Any:
    answer = web.post(f"{url}/graphql", json={"query": query, "variables": {"name": location}}).json()
    return next(iter(answer["data"].values()))


def _load_error(web: requests.Session, url: str) -> str:
    """Why the projects' code location did not load. Empty if it did."""
    failure = (_ask(web, url, _LOAD_ERROR, history.DEV_LOCATION.name) or {}).get("locationOrLoadError")
    if not failure:
        return ""
    cause = next((link["error"] for link in failure["errorChain"]), failure)
    return str(cause["message"].split(": ", 1)[-1].strip())
