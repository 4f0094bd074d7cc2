"""Packages in git repositories, fetched with the user's own git and its credentials."""

import re
import subprocess
from pathlib import Path

from transform_assets.graph.errors import ProjectError
from transform_assets.loading.deps.archives import unpack

_AZURE = "git@ssh.dev.azure.com:v3/{}"
_PROVIDERS = {
    "github": "git@github.com:{}.git",
    "gitlab": "git@gitlab.com:{}.git",
    "ado": _AZURE,
    "azure_devops": _AZURE,
}


def private_url(name: str, provider: str | None) -> str:
    if (provider or "github") not in _PROVIDERS:
        raise ProjectError(f"The provider is one of {', '.join(_PROVIDERS)}, not '{provider}'.")
    return _PROVIDERS[provider or "github"].format(name)


def export(url: str, revision: str, start: Path, folder: Path) -> str:
    """Put the files of a revision into the folder, and give its commit. A relative url is read from `start`."""
    if url.startswith("-") or not re.fullmatch(r"[^-+\s:][^\s:]*", revision):
        raise ProjectError("The address or the revision is not valid.", hint="Neither may start with '-'.")
    repository = folder.with_name(f"{folder.name}.git")

    def git(*arguments: str) -> str:
        command = ["git", "-c", "protocol.ext.allow=never", f"--git-dir={repository}", *arguments]
        try:
            done = subprocess.run(command, cwd=start, capture_output=True, text=True, errors="replace")
        except FileNotFoundError:
            raise ProjectError("git is not installed.", hint="Install it, or use a hub or tarball package.") from None
        if done.returncode:
            raise ProjectError(f"git {arguments[0]} failed: {done.stderr.strip()}")
        return done.stdout.strip()

    git("init", "--bare")
    try:
        git("fetch", "--depth=1", "--", url, revision)
        commit = git("rev-parse", "FETCH_HEAD^{commit}")
    except ProjectError:  # A server finds no shortened commit id, and some give out no single commit.
        git("fetch", "--tags", "--", url, "+refs/heads/*:refs/remotes/origin/*")
        try:
            commit = git("rev-parse", "--verify", f"{revision}^{{commit}}")
        except ProjectError:
            raise ProjectError(f"There is no branch, tag or commit '{revision}'.") from None
    # Going through an archive puts the files under the same rules as a download's, links included.
    (repository / "info").mkdir(exist_ok=True)
    (repository / "info" / "attributes").write_text("* -export-ignore -export-subst\n")
    git("archive", f"--output={repository / 'files.tar'}", commit)
    with (repository / "files.tar").open("rb") as file:
        unpack(file, folder)
    return commit
