"""The package as users get it: installed outside the checkout, and tried as the manual says."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import version

import doc_pages
import pytest
from harness import REPOSITORY

_LEFT_OUT = shutil.ignore_patterns("__pycache__", "target", ".transform_assets", "*.duckdb*")
_SCHEDULED = """
import datetime, dagster, transform_assets
defs = transform_assets.load_definitions()
schedule = defs.get_repository_def().get_schedule_def("every_month")
tick = dagster.build_schedule_context(
    scheduled_execution_time=datetime.datetime(2024, 2, 1, 6, tzinfo=datetime.UTC),
    repository_def=defs.get_repository_def(),
)
(request,) = schedule.evaluate_tick(tick).run_requests
print(schedule.default_status.value, request.partition_key)
"""


def shell(command, folder, environment=None):
    path = os.pathsep.join([*([str(environment / "bin")] if environment else []), os.environ["PATH"]])
    env = {**os.environ, "PATH": path, "PYTHONPATH": ""}
    done = subprocess.run(command, shell=isinstance(command, str), cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
    return done.stdout


def uv(folder, *arguments):
    shell([sys.executable, "-m", "uv", "--quiet", *map(str, arguments)], folder)


def build_the_example(folder, environment):
    shop = shutil.copytree(REPOSITORY / "projects" / "shop", folder, ignore=_LEFT_OUT)
    assert re.search(r"Done\. PASS=[1-9]\d* WARN=0 ERROR=0 SKIP=0", shell("transform-assets build", shop, environment))


def follow_getting_started(folder, environment):
    """Type each `$` line and write each file, in the page's order. Gives the project and what was printed."""
    printed = {}
    for block in doc_pages.blocks("getting-started.md", "(?:console|sql|yaml)"):
        if named := re.match(r"(?:#|--) (\S+)\n", block):
            (folder / named[1]).write_text(block)
        for command in re.findall(r"^\$ (.+)", block, re.MULTILINE):
            if command.startswith("cd "):
                folder /= command.removeprefix("cd ")
            else:
                printed[command] = shell(command, folder, environment)
    return folder, printed


def test_installed_from_a_wheel_and_from_git(tmp_path):
    source, environment = tmp_path / "source", tmp_path / "environment"
    shutil.copytree(REPOSITORY / "transform_assets", source / "transform_assets", ignore=_LEFT_OUT)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(REPOSITORY / name, source)
    uv(source, "build", "--wheel", "--python", sys.executable, "--out-dir", tmp_path / "dist")
    uv(tmp_path, "venv", "--python", sys.executable, environment)
    uv(tmp_path, "pip", "install", "--python", environment, *(tmp_path / "dist").glob("*.whl"))
    build_the_example(tmp_path / "from_wheel", environment)

    project, printed = follow_getting_started(tmp_path, environment)
    (revenue,) = [text for command, text in printed.items() if "--inline" in command]
    assert re.search(r"2024-01-01\W+70\b", revenue)
    assert shell(["python", "-c", _SCHEDULED], project, environment).split() == ["RUNNING", "2024-01-01"]

    shell("git init -q && git add . && git -c user.name=test -c user.email=test@example.com commit -qm all", source)
    uv(tmp_path, "pip", "uninstall", "--python", environment, "transform-assets")
    uv(tmp_path, "pip", "install", "--python", environment, f"git+{source.as_uri()}")
    build_the_example(tmp_path / "from_git", environment)


def test_no_dagster_is_allowed_that_is_newer_than_the_one_under_test():
    dependencies = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["dependencies"]
    (allowed,) = [each for each in dependencies if each.startswith("dagster>")]
    assert allowed.endswith(f",<={version('dagster')}")


@pytest.mark.parametrize(
    "page", ["README.md", "CHANGELOG.md", *sorted(REPOSITORY.glob("docs/*.md"))], ids=os.path.basename
)
def test_the_links_of_the_manual_lead_somewhere(page):
    page = REPOSITORY / page
    for name, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if heading:
            titles = re.findall(r"^#+ (.+)", target.read_text(), re.MULTILINE)
            assert heading in {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}, name
