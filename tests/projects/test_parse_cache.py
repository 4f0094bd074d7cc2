"""A cached load gives what a cold one gives."""

import pickle
import random
import zlib

import pytest

from transform_assets.artifacts.manifest import graph_dict
from transform_assets.core.errors import ProjectError
from transform_assets.project.parsing import rendering


@pytest.fixture
def cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("TA_CACHE_DIR", str(folder))
    return folder


@pytest.fixture
def parsed(duck, cache, monkeypatch):
    """Loads the project, and gives the names of the nodes whose code had to be parsed for that."""
    names, parse_code = set(), rendering.parse_code

    def noting(templates, node):
        names.add(node.name)
        return parse_code(templates, node)

    def load(**settings):
        names.clear()
        duck.load(**settings)
        return set(names)

    monkeypatch.setattr(rendering, "parse_code", noting)
    return load


def aliased(expression):
    return f"{{{{ config(alias={expression}) }}}} select 1"


def test_only_what_has_changed_is_parsed_again(duck, parsed, monkeypatch):
    duck.write({"models/a.sql": aliased("'a'"), "models/b.sql": aliased("env_var('ALIAS', 'b')")})
    assert parsed() == {"a", "b"}
    assert parsed() == set()
    duck.write({"models/a.sql": aliased("'z'")})
    assert parsed() == {"a"}
    monkeypatch.setenv("UNREAD", "1")
    assert parsed() == set()
    monkeypatch.setenv("ALIAS", "c")
    assert parsed() == {"b"}
    assert parsed(partial_parse=False) == {"a", "b"}


def test_another_version_of_this_program_parses_anew(duck, parsed, monkeypatch):
    duck.write({"models/a.sql": aliased("'a'")})
    parsed()
    monkeypatch.setattr("transform_assets.core.cache._code_version", lambda: b"another version.")
    assert parsed() == {"a"}


@pytest.mark.parametrize(
    "reading",
    [
        "run_started_at",
        "modules.datetime.datetime.now()",
        "invocation_id",
        "flags.WHICH",
        "adapter.config.args.which",
        "today()",
    ],
)
def test_a_node_that_reads_the_clock_or_the_invocation_is_not_kept(duck, parsed, reading):
    today = "{% macro today() %}{{ modules.datetime.date.today() }}{% endmacro %}"
    duck.write({"macros/today.sql": today, "models/a.sql": aliased(f"'a' ~ {reading}")})
    parsed()
    assert parsed() == {"a"}


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[: len(b) // 2], lambda b: b[:-9] + b"x" + b[-8:]])
def test_a_damaged_cache_is_rebuilt(duck, parsed, cache, damage):
    duck.write({"models/a.sql": f"{{% for n in [1] %}}{aliased('1 ~ 2')}{{% endfor %}}"})
    parsed()
    for file in filter(lambda path: path.is_file(), cache.rglob("*")):
        file.write_bytes(damage(file.read_bytes()))
    assert parsed() == {"a"}
    assert parsed() == set()
    assert duck.load().nodes["model.shop.a"].alias == "12"


def test_a_cache_that_cannot_be_written_stops_nothing(duck, monkeypatch):
    monkeypatch.setenv("TA_CACHE_DIR", str(duck.root / "dbt_project.yml" / "cache"))
    duck.write({"models/a.sql": "{% if true %}select 'unwritten'{% endif %}"}).ta("compile")


def test_no_cache_lies_in_the_project_and_none_can_run_code(duck, parsed, cache):
    class Trap:
        def __reduce__(self):
            return open, (str(duck.root / "written"), "w")

    duck.write({"models/a.sql": aliased("'a'"), "target/partial_parse.msgpack": b"left by dbt"})
    before = set(duck.root.rglob("*"))
    parsed()
    [file] = (cache / "parse").iterdir()
    version, entries = file.read_bytes()[:16], pickle.loads(file.read_bytes()[20:])
    for body in (pickle.dumps(Trap()), pickle.dumps(dict.fromkeys(entries, pickle.dumps(Trap())))):
        file.write_bytes(version + zlib.crc32(body).to_bytes(4) + body)
        assert parsed() == {"a"}
    assert set(duck.root.rglob("*")) == before


def model(*choices):
    return [None, "select 1", *(f"{choice} select 1" for choice in choices)]


# Each file, variable or setting, with what it may hold. None stands for nothing.
CHOICES = {
    "models/a.sql": model("{{ config(tags=tag()) }}", "{{ config(alias=var('v', 'x')) }}", "{{ kit.note() }}"),
    "models/b.sql": model(
        "{% if env_var('E', '') == '1' %}{{ ref('base') }}{% endif %}",
        "{% if var.has_var('v') %}{{ source('raw', 't') }}{% endif %}",
        "{{ config(meta={'in': this.schema, 'as': model.config.materialized, 'on': target.name}) }}",
    ),
    "models/sub/c.sql": model("{{ config(tags=adapter.dispatch('tag', 'kit')()) }}", "{{ exceptions.warn('look') }}"),
    "models/c.sql": [None, None, None, "{{ config(tags=model.fqn) }} select 1"],
    "models/m.yml": [
        None,
        'models: [{name: base, description: "{{ doc(\'d\') }}", config: {post_hook: "{{ tag() }}"}}]',
        "models: [{name: base, config: {tags: \"{{ env_var('E', 'e') }}\"}, data_tests: [own]}]",
        "models: [{name: base, data_tests: [{own: {arguments: {level: \"{{ var('v', 'x') }}\"}}}]}]",
    ],
    "models/d.md": [f"{{% docs d %}}{text}{{% enddocs %}}" for text in ("One.", "Two.")],
    "macros/tag.sql": [
        f"{{% macro tag() %}}{{{{ return({value}) }}}}{{% endmacro %}}"
        for value in ("'one'", "'two'", "env_var('E', 'e')", "var('v', 'x')")
    ],
    "macros/override.sql": [None, "{% macro default__tag() %}ours{% endmacro %}"],
    "macros/own.sql": [
        f"{{% test own(model, level='l') %}}{{{{ config(tags={tags}) }}}}{{% endtest %}}" for tags in ("level", "tag()")
    ],
    "dbt_packages/kit/macros/kit.sql": [
        f"{{% macro default__tag() %}}{word}{{% endmacro %}}{{% macro note() %}}{call}{{% endmacro %}}"
        for word, call in (("kit", ""), ("other", "{{ ref('base') }}"))
    ],
    "dbt_project.yml": [
        f"name: shop\nprofile: shop\n{more}"
        for more in (
            *("", "vars: {v: p}", "vars: {shop: {v: q}}", "on-run-end: \"{{ ref('base') if env_var('E', '') }}\""),
            "models: {+materialized: \"{{ 'table' if env_var('E', '') else 'view' }}\"}",
            "dispatch: [{macro_namespace: kit, search_order: [kit]}]",
        )
    ],
    "E": [None, "1", "2"],
    "vars": [{}, {"v": "y"}, {"v": "z"}],
    "target": ["dev", "dev", "prod"],
    "schema": ["one", "two"],
}


def outcome(duck, **settings):
    try:
        project = duck.load(**settings).projects["shop"]
    except ProjectError as error:
        return str(error)
    shapes = graph_dict(project)
    for section in shapes.values():
        for shape in section.values():
            shape.pop("created_at", None)
    return (
        shapes,
        project.warnings,
        {key: (node.uses.vars_read, node.uses.env_read) for key, node in project.nodes.items()},
    )


def test_after_random_edits_a_cached_load_equals_a_cold_one(duck, cache, monkeypatch):
    rng, settings, loaded = random.Random(1), {}, 0
    duck.write({"models/base.sql": "select 1", "dbt_packages/kit/dbt_project.yml": "name: kit"})
    for step, name in enumerate([*CHOICES, *rng.choices([*CHOICES], k=200)]):
        value = rng.choice(CHOICES[name])
        if name in ("vars", "target"):
            settings[name] = value
        elif name == "schema":
            duck.set_profile(schema=value)
        elif name == "E":
            monkeypatch.delenv(name, raising=False) if value is None else monkeypatch.setenv(name, value)
        else:
            (duck.root / name).unlink(missing_ok=True) if value is None else duck.write({name: value})
        cached = outcome(duck, **settings)
        assert cached == outcome(duck, partial_parse=False, **settings), (step, name, value)
        loaded += not isinstance(cached, str)
    assert loaded > 150
