"""`ta deps` and `ta clean`, against a local hub and local git repositories."""

import gzip
import io
import itertools
import json
import subprocess
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import every_key
import pytest
import yaml

from transform_assets.core import downloads
from transform_assets.packages import archives
from transform_assets.project.config.version_ranges import parse_version, satisfies


def archive(files, links=None):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as tar:
        for name, target in (links or {}).items():
            member = tarfile.TarInfo(name)
            member.type, member.linkname = tarfile.SYMTYPE, target
            tar.addfile(member)
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text.encode())
            tar.addfile(member, io.BytesIO(text.encode()))
    return content.getvalue()


def package_files(name, version):
    return {"dbt_project.yml": f"name: {name}", "macros/v.sql": f"{{% macro v() %}}{version}{{% endmacro %}}"}


class Hub(HTTPServer):
    """Answers as dbt's hub does: an index, a listing for each package, and archives at other addresses."""

    def __init__(self):
        self.pages, self.listings, self.mishaps = {}, {}, {}
        hub = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                page = hub.pages.get(self.path)
                status = 404 if page is None else 200
                if hub.mishaps.get(self.path):
                    status, page = hub.mishaps[self.path].pop()(page)
                self.send_response(status)
                self.end_headers()
                self.wfile.write(page or b"")

            def log_message(self, *_):
                pass

        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"

    def publish(self, name, version, needs=None, dbt=None, **listing):
        entry = self.listings.setdefault(name, {"name": name, "namespace": "acme", "versions": {}})
        entry.update(listing, latest=version)
        entry["versions"][version] = {
            "id": f"acme/{name}/{version}",
            "name": name,
            "version": version,
            "packages": [{"package": f"acme/{key}", "version": value} for key, value in (needs or {}).items()],
            "require_dbt_version": dbt or [],
            "downloads": {"tarball": f"{self.url}/{name}/{version}", "format": "tgz", "sha1": ""},
        }
        files = package_files(name, version)
        self.pages[f"/{name}/{version}"] = archive({f"{name}-{version}/{path}": files[path] for path in files})
        self.pages[f"/api/v1/acme/{name}.json"] = json.dumps(entry).encode()
        self.pages["/api/v1/index.json"] = json.dumps([f"acme/{each}" for each in self.listings]).encode()


@pytest.fixture(autouse=True)
def hub(monkeypatch):
    with Hub() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("DBT_PACKAGE_HUB_URL", f"{server.url}/")
        monkeypatch.setattr(downloads, "PAUSES", [0] * len(downloads.PAUSES))
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file")
        yield server
        server.shutdown()


def commit(folder, files, tag=None, links=None):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    for name, target in (links or {}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).symlink_to(target)
    git = ["git", "-C", folder, "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for step in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "Change"], *([["tag", tag]] if tag else [])):
        subprocess.run([*git, *step], check=True, capture_output=True)
    return subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()


def deps(project, *entries, flags="", **options):
    return project.write({"packages.yml": yaml.safe_dump({"packages": list(entries)})}).ta(f"deps {flags}", **options)


def installed(project):
    """Each installed package's version, as its macro tells it."""
    files = project.root.glob("dbt_packages/*/macros/v.sql")
    return {file.parent.parent.name: file.read_text().split("%}")[1].split("{%")[0] for file in files}


def lock(project):
    return yaml.safe_load((project.root / "package-lock.yml").read_text())


def test_the_newest_version_that_everyone_allows_is_installed_and_usable(duck, hub):
    for version in ("1.2.0", "1.9.0", "1.10.0", "1.11.0", "2.0.0"):
        hub.publish("base", version)
    hub.publish("kit", "0.1.0", needs={"base": [">=1.0.0", "<1.11.0"]})
    hub.publish("kit", "0.2.0-b1")
    hub.publish("kit", "0.3.0", dbt=[">=1.0.0", "<1.5.0"])
    deps(duck, {"package": "acme/base", "version": ">=1.0.0"}, {"package": "acme/kit", "version": ">=0.1.0"})
    assert installed(duck) == {"base": "1.10.0", "kit": "0.1.0"}
    assert duck.ta("compile -q --inline '{{ base.v() }}'").output == "1.10.0\n"

    deps(duck, {"package": "acme/kit", "version": ">=0.1.0", "install_prerelease": True})
    assert installed(duck) == {"kit": "0.2.0-b1"}
    deps(duck, {"package": "acme/kit", "version": ">=0.1.0"}, flags="--no-version-check")
    assert installed(duck) == {"kit": "0.3.0"}


def test_the_lock_holds_until_an_upgrade_or_an_edit(duck, hub):
    entry = {"package": "acme/kit", "version": [">=1.0.0", "<2.0.0"]}
    hub.publish("kit", "1.0.0")
    deps(duck, entry, flags="--lock")
    assert installed(duck) == {}
    assert lock(duck) == {
        "packages": [{"name": "kit", "package": "acme/kit", "version": "1.0.0"}],
        "sha1_hash": "ee8d03b6e840d6750169788e08adb84d125d5ea0",  # what dbt computes for this entry
    }
    hub.publish("kit", "1.1.0")
    duck.ta("deps")
    assert installed(duck) == {"kit": "1.0.0"}
    duck.ta("deps --upgrade")
    assert installed(duck) == {"kit": "1.1.0"}
    deps(duck, entry | {"version": "1.0.0"})
    assert installed(duck) == {"kit": "1.0.0"}


def test_a_failure_leaves_the_installed_packages_and_the_lock(duck, hub):
    hub.publish("base", "1.0.0")
    hub.publish("base", "2.0.0")
    hub.publish("kit", "1.0.0", needs={"base": "2.0.0"})
    base = {"package": "acme/base", "version": "1.0.0"}
    deps(duck, base)
    before = lock(duck)
    conflict = deps(duck, base, {"package": "acme/kit", "version": "1.0.0"}, exit=2).output
    assert "1.0.0 (packages.yml) and 2.0.0 (acme/kit 1.0.0)" in conflict
    assert "Did you mean 'acme/base'" in deps(duck, base | {"package": "acme/bass"}, exit=2).output
    hub.pages["/base/2.0.0"] = hub.pages["/base/2.0.0"][:60]
    assert "not a whole tar archive" in deps(duck, base | {"version": "2.0.0"}, exit=2).output
    assert (installed(duck), lock(duck)) == ({"base": "1.0.0"}, before)


MISHAPS = {
    "unavailable": lambda page: (503, b""),
    "timed out": lambda page: (408, b""),
    "null": lambda page: (200, b"null"),
    "empty": lambda page: (200, b""),
    "cut": lambda page: (200, page[:-4]),
    "wrong checksum": lambda page: (200, page[:-8] + bytes(8)),
}


@pytest.mark.parametrize("mishap", MISHAPS)
def test_a_passing_failure_is_tried_again(duck, hub, mishap):
    hub.publish("kit", "1.0.0")
    hub.mishaps = {path: [MISHAPS[mishap]] * 5 for path in ("/api/v1/acme/kit.json", "/kit/1.0.0")}
    deps(duck, {"package": "acme/kit", "version": "1.0.0"})
    assert installed(duck) == {"kit": "1.0.0"}
    assert not any(hub.mishaps.values())


def test_an_archive_that_is_cut_between_two_files_is_not_installed(duck, hub):
    hub.pages["/kit.tar"] = gzip.decompress(archive(package_files("kit", "one")))[:1024]
    assert "not a whole tar" in deps(duck, {"tarball": f"{hub.url}/kit.tar", "name": "kit"}, exit=2).output


def test_a_renamed_package_is_told(duck, hub):
    hub.publish("kit", "1.0.0", redirectnamespace="newco")
    assert "now called newco/kit" in deps(duck, {"package": "acme/kit", "version": "1.0.0"}).output
    assert installed(duck) == {"kit": "1.0.0"}


def test_git_by_tag_commit_branch_and_subdirectory(duck, tmp_path_factory):
    repository = tmp_path_factory.mktemp("repository")
    first = commit(repository, package_files("kit", "one"), tag="v1")
    inner = {f"inner/{path}": text for path, text in package_files("inner", "two").items()}
    second = commit(repository, package_files("kit", "two") | inner, tag="1.10")
    for revision in ("v1", first, first[:9]):
        deps(duck, {"git": str(repository), "revision": revision})
        assert (installed(duck), lock(duck)["packages"][0]["revision"]) == ({"kit": "one"}, first)
    duck.write({"packages.yml": f"packages: [{{git: '{repository}', revision: 1.10}}]"}).ta("deps")
    assert installed(duck) == {"kit": "two"}
    assert "follows HEAD" in deps(duck, {"git": str(repository), "subdirectory": "inner"}).output
    assert (installed(duck), lock(duck)["packages"][0]["revision"]) == ({"inner": "two"}, second)
    commit(repository, {"inner/macros/v.sql": "{% macro v() %}three{% endmacro %}"})
    duck.ta("deps")
    assert installed(duck) == {"inner": "two"}
    assert "no branch, tag or commit 'v9'" in deps(duck, {"git": str(repository), "revision": "v9"}, exit=2).output
    assert "outside" in deps(duck, {"git": str(repository), "subdirectory": "../.."}, exit=2).output


def test_a_git_package_is_as_a_checkout_gives_it(duck, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path_factory.mktemp("home") / "gitconfig"))
    subprocess.run(["git", "lfs", "install", "--skip-repo"], cwd=duck.root, check=True, capture_output=True)
    repository = tmp_path_factory.mktemp("repository")
    attributes = "*.csv filter=lfs -text\nv.sql export-ignore export-subst\n"
    files = package_files("kit", "$Format:%H$") | {"seeds/s.csv": "a\n1\n"}
    commit(repository, {f"in/{path}": files[path] for path in files} | {".gitattributes": attributes}, tag="v1")
    for address in (repository.as_uri(), f"../{repository.name}"):
        deps(duck, {"git": address, "revision": "v1", "subdirectory": "in"})
        assert {path: (duck.root / "dbt_packages/kit" / path).read_text() for path in files} == files
    assert "seeds/s.csv is kept in Git LFS" in duck.ta("deps", env={"GIT_LFS_SKIP_SMUDGE": "1"}, exit=2).output
    assert (duck.root / "dbt_packages/kit/seeds/s.csv").read_text() == "a\n1\n"


def test_deps_in_a_git_hook_leaves_the_users_index_alone(duck, tmp_path_factory):
    repository = tmp_path_factory.mktemp("repository")
    commit(repository, package_files("kit", "one"), tag="v1")
    commit(duck.root, {})
    index = duck.root / ".git/index"
    before = index.read_bytes()
    env = {"GIT_INDEX_FILE": str(index), "GIT_DIR": str(index.parent), "GIT_WORK_TREE": str(duck.root)}
    deps(duck, {"git": str(repository), "revision": "v1"}, env=env)
    assert (installed(duck), index.read_bytes()) == ({"kit": "one"}, before)


@pytest.fixture(params=["git", "tarball", "hub"])
def offer(request, hub, tmp_path_factory):
    """Publishes files and links, of which those under `kit/` are the package, and gives its entry."""

    def publish(files, links):
        if request.param == "git":
            repository = tmp_path_factory.mktemp("repository")
            commit(repository, files, "v1", links)
            return {"git": str(repository), "revision": "v1", "subdirectory": "kit"}
        hub.publish("kit", "1.0.0")
        hub.pages["/kit/1.0.0"] = archive(files, links)
        if request.param == "hub":
            return {"package": "acme/kit", "version": "1.0.0"}
        return {"tarball": f"{hub.url}/kit/1.0.0", "name": "kit"}

    return publish


def test_links_in_a_package_lead_where_they_did(duck, offer):
    files = {
        "kit/dbt_project.yml": "name: kit",
        "kit/src/v.sql": "{% macro v() %}linked{% endmacro %}",
        "kit/models/v2/a.sql": "select 1",
        "common/b.sql": "select 2",
    }
    links = {
        "kit/macros": "../kit/src",
        "kit/models/latest": "v2",  # dbt does not look into it, so `a` is there once
        "kit/models/b.sql": "../../common/b.sql",
        "kit/models/c.sql": "b.sql",
        "kit/trial/dbt_packages/kit": "../..",
        "kit/up": "..",
        "kit/loop": "loop",
        "kit/dangling": "nothing",
    }
    deps(duck, offer(files, links))
    assert duck.ta("ls -q --resource-type model --output name").output.split() == ["a", "b", "c"]
    assert duck.ta("compile -q --inline '{{ kit.v() }}'").output == "linked\n"


def test_a_link_out_of_a_package_is_left_out_or_refused_if_it_would_be_read(duck, offer):
    duck.write({"private/keys.csv": "key\nabc"})
    files, private = {"kit/dbt_project.yml": "name: kit"}, str(duck.root / "private")
    assert "venv is a link that leads out" in deps(duck, offer(files, {"kit/venv": private})).output
    assert [file.name for file in (duck.root / "dbt_packages/kit").iterdir()] == ["dbt_project.yml"]
    for links in ({"kit/seeds": private}, {"kit/seeds/keys.csv": f"{private}/keys.csv"}):
        assert "is a link that leads out" in deps(duck, offer(files, links), exit=2).output


def test_deps_deletes_no_project_behind_a_link(duck, hub):
    hub.publish("kit", "1.0.0")
    duck.write({"work/other/dbt_project.yml": "name: other"})
    (duck.root / "dbt_packages").symlink_to("work")
    assert "is a link" in deps(duck, {"package": "acme/kit", "version": "1.0.0"}, exit=2).output
    assert (duck.root / "work/other/dbt_project.yml").exists()


def test_a_private_package_is_fetched_with_the_users_git_settings(duck, tmp_path_factory):
    host = tmp_path_factory.mktemp("host")
    commit(host / "acme" / "kit.git", package_files("kit", "one"), tag="v1")
    env = {
        "GIT_CONFIG_COUNT": "1",
        "GIT_CONFIG_KEY_0": f"url.{host}/.insteadOf",
        "GIT_CONFIG_VALUE_0": "git@gitlab.com:",
    }
    deps(duck, {"private": "acme/kit", "provider": "gitlab", "revision": "v1"}, env=env)
    duck.ta("deps", env=env)
    assert installed(duck) == {"kit": "one"}


def test_no_field_reaches_git_as_an_option(duck):
    for entry in ({"git": "--version"}, {"git": str(duck.root), "revision": "--all"}):
        assert "Neither may start with '-'" in deps(duck, entry, exit=2).output


def test_local_packages_bring_their_own_and_need_no_profile(duck, hub):
    hub.publish("base", "1.0.0")
    for name in ("kit", "tool"):
        duck.write({f"vendor/{name}/{path}": text for path, text in package_files(name, "here").items()})
    duck.write({"vendor/kit/packages.yml": "packages: [{package: acme/base, version: 1.0.0}, {local: ../tool}]"})
    (duck.root / "profiles.yml").unlink()
    for _ in range(2):
        duck.write({"dependencies.yml": "packages: [{local: vendor/kit}]"}).ta("deps")
        assert installed(duck) == {"kit": "here", "base": "1.0.0", "tool": "here"}
    duck.write({"vendor/kit/macros/v.sql": "{% macro v() %}edited{% endmacro %}"})
    assert installed(duck)["kit"] == "edited"


def test_deps_never_deletes_the_users_own_files(duck):
    duck.write({f"dbt_packages/kit/{path}": text for path, text in package_files("kit", "only copy").items()})
    deps(duck.write({"dbt_packages/notes.txt": "mine"}), {"local": "dbt_packages/kit"})
    assert installed(duck) == {"kit": "only copy"}
    assert (duck.root / "dbt_packages/notes.txt").exists()
    duck.write({"dbt_project.yml": "name: shop\npackages-install-path: ."})
    assert "project's own files" in duck.ta("deps", exit=2).output


def test_a_token_in_an_address_is_neither_printed_nor_locked(duck, hub):
    hub.pages["/plum-4711/kit.tgz"] = archive({"kit/dbt_project.yml": "name: kit"})
    entry = {"tarball": hub.url + "/{{ env_var('DBT_ENV_SECRET_TOKEN') }}/kit.tgz", "name": "kit"}
    output = deps(duck, entry, env={"DBT_ENV_SECRET_TOKEN": "plum-4711"}).output
    assert (duck.root / "dbt_packages/kit/dbt_project.yml").exists()
    assert lock(duck)["packages"] == [entry]
    output += duck.ta("deps", env={"DBT_ENV_SECRET_TOKEN": "plum-wrong"}, exit=2).output
    assert "404" in output
    assert "plum" not in output
    deps(duck, entry | {"tarball": f"{hub.url}/plum-4711/kit.tgz"}, env={"DBT_ENV_SECRET_TOKEN": "plum-4711"})
    assert "plum" not in str(lock(duck))


def test_nothing_is_unpacked_outside_the_packages_folder(duck, hub, tmp_path_factory, monkeypatch):
    outside = tmp_path_factory.mktemp("outside")
    entry = {"tarball": f"{hub.url}/kit.tgz", "name": "kit"}
    for name in (f"{outside}/stray", f"kit/{'../' * 20}{outside}/stray"):
        hub.pages["/kit.tgz"] = archive({"kit/dbt_project.yml": "name: kit", name: "x"})
        assert "outside its folder" in deps(duck, entry, exit=2).output
    files = {"kit/dbt_project.yml": "name: kit", "kit/door/stray": "x"}
    hub.pages["/kit.tgz"] = archive(files, links={"kit/door": str(outside)})
    assert "outside its folder" in deps(duck, entry, exit=2).output
    hub.pages["/kit.tgz"] = archive(files, links={"kit/copy.yml": "dbt_project.yml"})
    assert "cannot be a package's name" in deps(duck, entry | {"name": "../kit"}, exit=2).output
    deps(duck, entry)
    assert (duck.root / "dbt_packages/kit/copy.yml").read_text() == "name: kit"
    assert list(outside.iterdir()) == []
    monkeypatch.setattr(archives, "MAX_FILES", 2)
    assert "beyond the limit" in duck.ta("deps", exit=2).output


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("packages: [{package: acme/kit}]", "needs a `version`"),
        ("packages: [{package: acme/kit, verison: 1.0.0}]", "Did you mean 'version'"),
        ("packages: [{package: kit, version: 1.0.0}]", "with its owner"),
        ("packages: [{package: acme/kit, version: latest}]", "'latest' is not a version"),
        ("packages: [acme/kit]", "list of mappings"),
        ("package: [{local: kit}]", "no `packages` key"),
        ("packages: [{local: nowhere}]", "no dbt_project.yml"),
        ("packages: [{local: .}]", "that of this project"),
    ],
)
def test_a_wrong_entry_is_explained(duck, text, says):
    output = duck.write({"packages.yml": text}).ta("deps", exit=2).output
    assert "packages.yml: " in output
    assert says in output


def test_any_wrong_value_gives_an_installation_or_an_error_that_names_the_file(duck, hub, tmp_path_factory):
    repository = tmp_path_factory.mktemp("repository")
    commit(repository, {f"inner/{path}": text for path, text in package_files("inner", "one").items()}, tag="v1")
    hub.publish("kit", "1.0.0")
    entries = [
        {"package": "acme/kit", "version": [">=1.0.0"], "install_prerelease": False},
        {"git": str(repository), "revision": "v1", "subdirectory": "inner", "warn-unpinned": False},
        {"tarball": f"{hub.url}/kit/1.0.0", "name": "kit"},
        {"local": str(repository / "inner")},
    ]
    for entry in entries:
        files = {"packages.yml": {"packages": [entry]}}
        for key, value in itertools.product(entry, (every_key.REMOVED, True, 1.5, "x y", "a\0b", [[1]], {1: 2})):
            every_key.lay_out(duck.root, every_key.changed(("packages.yml", "packages", 0, key), value, files))
            outcome = duck.ta("deps --upgrade", exit=None)
            assert outcome.code == 0 or "Error: packages.yml" in outcome.output, (key, value, outcome.output)


def test_add_package_keeps_the_files_comments(duck, hub):
    for name, version in (("base", "1.0.0"), ("base", "2.0.0"), ("kit", "1.0.0")):
        hub.publish(name, version)
    file = duck.root / "packages.yml"
    file.write_text("# ours\npackages:\n  - package: acme/base\n    version: 1.0.0  # tried\n# the end\n")
    duck.ta("deps --add-package acme/kit@1.0.0")
    duck.ta("deps --add-package acme/base@2.0.0")
    duck.ta("deps --add-package acme/absent@1.0.0", exit=2)
    assert file.read_text() == (
        "# ours\npackages:\n  - package: acme/base\n    version: 2.0.0  # tried\n"
        "  - package: acme/kit\n    version: 1.0.0\n# the end\n"
    )
    assert installed(duck) == {"base": "2.0.0", "kit": "1.0.0"}


def test_versions_are_ordered_as_semantic_versioning_says():
    ordered = ["0.9.0", "1.0.0-2", "1.0.0-10", "1.0.0-a", "1.0.0-a.1", "1.0.0b1", "1.0.0", "1.0.10"]
    assert sorted(ordered[4:] + ordered[:4], key=parse_version) == ordered
    assert satisfies("1.12.8", ">=1.0.0, <2.0.0")
    assert not satisfies("1.12.8", [">=1.0.0", "<1.12.8"])


def test_clean_deletes_its_targets_and_follows_no_link(duck, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside")
    (outside / "kept").touch()
    (duck.root / "linked").symlink_to(outside)
    duck.write({"dbt_project.yml": "name: shop\nclean-targets: [target, linked, absent]", "target/a/b": ""}).ta("clean")
    assert not (duck.root / "target").exists()
    assert not (duck.root / "linked").is_symlink()
    assert (outside / "kept").exists()


@pytest.mark.parametrize("target", ["../outside", "linked/kept", ".", "models", "models/staging", "x/../.git"])
def test_clean_refuses_what_is_outside_or_the_projects_own(duck, target):
    duck.write(
        {
            "inner/dbt_project.yml": f"name: inner\nclean-targets: [target, {target}]",
            "inner/target/a": "",
            "inner/models/staging/a.sql": "select 1",
            "outside/kept": "",
        }
    )
    (duck.root / "inner/linked").symlink_to(duck.root / "outside")
    assert "nothing was deleted" in duck.ta("clean", folder="inner", exit=2).output
    assert all((duck.root / name).exists() for name in ("inner/target/a", "inner/models/staging/a.sql", "outside/kept"))


@pytest.mark.parametrize(("limited", "says"), [(downloads, "is larger than the limit"), (archives, "beyond the limit")])
def test_a_package_that_is_too_large_is_not_installed(duck, hub, monkeypatch, limited, says):
    hub.pages["/kit.tgz"] = archive({"kit/dbt_project.yml": "name: kit"})
    monkeypatch.setattr(limited, "MAX_BYTES", 8)
    assert says in deps(duck, {"tarball": f"{hub.url}/kit.tgz", "name": "kit"}, exit=2).output
    assert not (duck.root / "dbt_packages/kit").exists()
