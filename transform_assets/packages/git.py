"""Packages in git repositories, fetched with the user's own git and its credentials."""

import os
import re
import subprocess
from pathlib import Path

from transform_assets.core.errors import ProjectError

_AZURE = "git@ssh.dev.azure.com:v3/{}"
_PROVIDERS = {
    "github": "git@github.com:{}.git",
    "gitlab": "git@gitlab.com:{}.git",
    "ado": _AZURE,
    "azure_devops": _AZURE,
}
# Inside a git hook these point at the user's own repository, which a checkout must not touch.
_OF_ANOTHER_REPOSITORY = frozenset(
    {"GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_SHALLOW_FILE"}
)
_LINK_MODE = "120000"


def private_url(name: str, provider: str | None) -> str:
    if (provider or "github") not in _PROVIDERS:
        raise ProjectError(f"The provider is one of {', '.join(_PROVIDERS)}, not '{provider}'.")
    return _PROVIDERS[provider or "github"].format(name)


def check_out(url: str, revision: str, subdirectory: str, start: Path, folder: Path) -> str:
    """Put the files of a revision into the folder, and give its commit. A relative url is read from `start`."""
    if url.startswith("-") or not re.fullmatch(r"[^-+\s:][^\s:]*", revision):
        raise ProjectError("The address or the revision is not valid.", hint="Neither may start with '-'.")
    is_local = any(os.path.exists(start / f"{url}{end}") for end in ("", ".git"))  # noqa: PTH110 - never raises
    remote = (start / url).resolve() if is_local else url
    # Git LFS finds its server through the remote. As an option, a token in the address is written to no file.
    options = ["-c", "protocol.ext.allow=never", "-c", f"remote.origin.url={remote}", "--literal-pathspecs"]
    env = {name: value for name, value in os.environ.items() if name not in _OF_ANOTHER_REPOSITORY}
    env |= {"GIT_DIR": f"{folder}.git", "GIT_WORK_TREE": str(folder)}

    def git(*arguments: str) -> str:
        command = ["git", *options, *arguments]
        try:
            done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, errors="replace")
        except FileNotFoundError:
            raise ProjectError("git is not installed.", hint="Install it, or use a hub or tarball package.") from None
        if done.returncode:
            raise ProjectError(f"git {arguments[0]} failed: {done.stderr.strip()}")
        return done.stdout.strip()

    git("init")
    try:
        git("fetch", "--depth=1", "--", "origin", revision)
        commit = git("rev-parse", "FETCH_HEAD^{commit}")
    except ProjectError:  # A server finds no shortened commit id, and some give out no single commit.
        git("fetch", "--tags", "--", "origin", "+refs/heads/*:refs/remotes/origin/*")
        try:
            commit = git("rev-parse", "--verify", f"{revision}^{{commit}}")
        except ProjectError:
            raise ProjectError(f"There is no branch, tag or commit '{revision}'.") from None
    git("reset", "--quiet", commit, "--")
    # The rest of the repository may be large, and is needed only where a link may lead into it.
    modes = {line.split()[0] for line in git("ls-files", "--stage", "--", subdirectory).splitlines()}
    git("restore", "--", subdirectory if modes and _LINK_MODE not in modes else ".")
    return commit
