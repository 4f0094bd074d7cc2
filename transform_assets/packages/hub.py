"""dbt's package hub: which versions a package has, what each needs, and where its archive lies."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import IO, Any, NamedTuple

from transform_assets.core.downloads import DownloadError, TransientError, download
from transform_assets.core.errors import ProjectError, Warn, did_you_mean
from transform_assets.graph.project import DBT_VERSION
from transform_assets.project.config.package_specs import Spec
from transform_assets.project.config.version_ranges import Version, parse_range, parse_version, satisfies

_DEFAULT_URL = "https://hub.getdbt.com/"


class Release(NamedTuple):
    version: str
    name: str  # of its dbt project
    packages: Any
    tarball: str


class Hub:
    def __init__(self, env: Mapping[str, str], warn: Warn, *, version_check: bool):
        self._url = (env.get("DBT_PACKAGE_HUB_URL") or _DEFAULT_URL).rstrip("/")
        self._warn = warn
        self._version_check = version_check
        self._versions: dict[str, dict[str, Any]] = {}

    def choose(self, specs: Sequence[Spec]) -> Release:
        """The newest release that all these entries for one package allow."""
        bounds = [bound for spec in specs for bound in parse_range(spec.values["version"])]
        asked = any(spec.values.get("install_prerelease") or spec.values.get("install-prerelease") for spec in specs)
        prereleases = asked or any(not bound.version.is_release for bound in bounds)
        entries = self._entries(specs[0].location)
        known = {key: text for key, text in _ordered(entries) if key.is_release or prereleases}
        fitting = [text for key, text in known.items() if all(bound.allows(key) for bound in bounds)]
        for text in reversed(fitting):
            needed = entries[text].get("require_dbt_version")
            if not (self._version_check and needed) or _allows_our_dbt_version(needed):
                match entries[text]:
                    case {"name": str(name), "downloads": {"tarball": str(tarball)}}:
                        return Release(text, name, entries[text].get("packages"), tarball)
                raise ProjectError(f"The hub gives no name or no download for version {text}.")
        wanted = " and ".join(dict.fromkeys(f"{spec.values['version']} ({spec.file})" for spec in specs))
        if fitting:
            hint = "Choose a later version, or pass --no-version-check."
            raise ProjectError(f"No version within {wanted} supports dbt {DBT_VERSION}.", hint=hint)
        raise ProjectError(f"No version fits {wanted}.", hint=f"The newest are {', '.join([*known.values()][-8:])}.")

    def _entries(self, package: str) -> dict[str, Any]:
        if package not in self._versions:
            if package.count("/") != 1:
                raise ProjectError("A hub package is named with its owner.", hint="Write one like dbt-labs/dbt_utils.")
            try:
                listing = download(f"{self._url}/api/v1/{package}.json", _listing)
            except DownloadError as error:
                if error.status not in (403, 404):
                    raise
                raise ProjectError("The hub has no such package.", hint=self._suggest(package)) from None
            if listing.get("redirectnamespace") or listing.get("redirectname"):
                owner, name = package.split("/")
                moved = f"{listing.get('redirectnamespace') or owner}/{listing.get('redirectname') or name}"
                self._warn("PackageRedirectDeprecation", f"The package {package} is now called {moved}.")
            self._versions[package] = listing["versions"]
        return self._versions[package]

    def _suggest(self, package: str) -> str | None:
        with suppress(ProjectError, ValueError, TypeError):
            return did_you_mean(package, map(str, download(f"{self._url}/api/v1/index.json", json.load)))
        return None


def _listing(answer: IO[bytes]) -> dict[str, Any]:
    with suppress(ValueError):
        match json.load(answer):
            case {"versions": dict()} as listing:
                return dict(listing)
    raise TransientError("The answer is not that of a package hub.", hint="Check DBT_PACKAGE_HUB_URL.")


def _ordered(entries: Mapping[str, Any]) -> list[tuple[Version, str]]:
    versions = []
    for text in entries:
        with suppress(ProjectError):  # not a semantic version, so no range could name it
            versions.append((parse_version(text), text))
    return sorted(versions)


def _allows_our_dbt_version(requirement: Any) -> bool:
    with suppress(ProjectError):
        return satisfies(DBT_VERSION, requirement)
    return False
