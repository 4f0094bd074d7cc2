"""Seeded property tests of the small parsers that we wrote: literal calls, blocks and SQL text."""

import random

import duckdb
import pytest
from jinja2 import TemplateSyntaxError

from transform_assets.core.errors import TemplateError
from transform_assets.sql import sqltext
from transform_assets.templating.jinja.blocks import read_macros, split_blocks
from transform_assets.templating.jinja.compiler import render, render_native
from transform_assets.templating.jinja.literal import literal_parts
from transform_assets.templating.jinja.sandbox import environment

NAMES = {"f": lambda *args, **kwargs: (args, kwargs), "x": 3, "p": {"g": lambda *args: len(args)}}
ATOMS = [
    *("1", "2.5", "true", "True", "none", "None", "x", "'a'", '"b"', "'it\\'s'", "'{{'", "'}}'", "'#'", "'a' 'b'"),
    *("'{# c #}'", "-1", "1 + 1", "'é'", "()", "'a\nb'", "1_0", "1e3"),
]


def expression(rng, depth=0):
    def several():
        return ", ".join(expression(rng, depth + 1) for _ in range(rng.randrange(3)))

    shape = rng.randrange(5) if depth < 3 else 4
    shape = 0 if depth == 0 and rng.random() < 0.8 else shape
    if shape == 0:
        return rng.choice([f"f({several()})", f"f(k={expression(rng, depth + 1)})", f"p.g({several()})"])
    if shape == 1:
        return f"[{several()}]"
    return f"{{'k': {expression(rng, depth + 1)}}}" if shape == 2 else rng.choice(ATOMS)


def template(rng):
    pieces = [
        lambda: f"{{{{{rng.choice(['', ' ', ' ', '- '])}{expression(rng)}{rng.choice([' ', ' ', chr(10), ' -'])}}}}}",
        lambda: rng.choice(["select 1 ", "\n", "  ", "{ }", "}}", "\r\n", "#}", "'{'"]),
        lambda: rng.choice(["{# note #}", "{#- note #}", "{# note -#}", "{# {{ f() }} #}", "{##}"]),
    ]
    return "{{ f() }}" + "".join(rng.choice(pieces)() for _ in range(rng.randrange(5)))


def test_the_shortcut_for_literal_calls_gives_what_jinja_gives():
    rng = random.Random(1)
    taken = 0
    for source in (template(rng) for _ in range(3000)):
        if literal_parts(source) is not None:
            taken += 1
            assert render(source, NAMES) == environment(False, False).from_string(source).render(NAMES), source
    assert taken > 500


@pytest.mark.parametrize(
    ("source", "value"),
    [
        ("{{ '5' | as_number }}", 5),
        ("{{ 'true' | as_bool }}", True),
        ("{{ (x == 4) | as_bool }}", False),
        ("{{ '[1, 2]' | as_native }}", [1, 2]),
        ("{{ x | as_text }}", "3"),
        ("{{ x }}", 3),
        ("{{ x }}{{ x }}", "33"),
    ],
)
def test_native_rendering_gives_values(source, value):
    assert render_native(source, NAMES) == value


def test_blocks_are_found_past_comments_strings_and_raw_text():
    text = (
        "{# {% macro hidden() %} #}\n"
        "{% macro a(x='%}') %}{% raw %}{% endmacro %}{% endraw %}{{ '{% endmacro %}' }}{% endmacro %}\n"
        "{%- test b(model) -%}it's{%- endtest -%}\n"
        "{% materialization c, adapter='duckdb' %}{% endmaterialization %}"
    )
    found = [(macro.name, macro.line) for macro in read_macros(text, "p", "f.sql")]
    assert found == [("a", 2), ("test_b", 3), ("materialization_c_duckdb", 4)]


def test_any_text_splits_as_jinja_reads_it_or_is_refused_with_its_line():
    rng = random.Random(2)
    words = ["{% macro m() %}", "{% endmacro %}", "{%", "%}", "{{", "}}", "{#", "#}", "'", '"', "\n", " x "]
    words += ["{% raw %}", "{% endraw %}", "{% macro n() %} x {% endmacro %}"] * 2
    agreed = 0
    for _ in range(4000):
        text = "".join(rng.choices(words, k=rng.randrange(8)))
        try:
            blocks = split_blocks(text, ["macro"], "f.sql")
        except TemplateError as error:
            assert error.path == "f.sql" and 1 <= error.line <= text.count("\n") + 1
            continue
        try:
            tree = environment(False, False).parse(text)
        except TemplateSyntaxError:
            continue
        assert [block.name for block in blocks] == [node.name for node in tree.body if hasattr(node, "name")], text
        agreed += bool(blocks)
    assert agreed > 100


def test_inlining_keeps_a_query_right_however_it_is_commented():
    rng = random.Random(3)
    gaps = [" ", "\n", " /* with; */ ", " -- with ';\n", " /* a /* nested */ b */ "]
    queries = [
        ["select", "n", "from", "e"],
        ["WITH", "own", "as", "(select n from e)", "select", "n", "from", "own"],
        ["with", "recursive", "r(n)", "as", "(select n from e union select n from r)", "select n from r"],
        ["(select n from e)"],
        ["select", "n", "from", "e", "where", "';' || $$;'$$ != E'\\';'"],
    ]
    with duckdb.connect() as connection:
        for _ in range(300):
            words = rng.choice(queries) + [";"] * rng.randrange(3)
            sql = "".join(rng.choice(gaps) + word for word in words) + rng.choice(gaps)
            inlined = sqltext.with_ctes(sqltext.without_terminator(sql), {"e": "select 7 as n -- seven"})
            assert connection.execute(f"select * from (\n{inlined}\n)").fetchall() == [(7,)], inlined


def test_any_text_is_tokenized_to_its_end():
    rng = random.Random(4)
    for _ in range(3000):
        sql = "".join(rng.choices(["'", '"', "/*", "*/", "--", "\n", ";", "$a$", "e'", "\\", "with", " "], k=9))
        assert sql.startswith(sqltext.without_terminator(sql))
        assert "e as (\nselect 1\n)" in sqltext.with_ctes(sql, {"e": "select 1"})


def test_a_filtered_parent_gets_an_alias_only_where_it_has_none():
    sql = 'from (q) join (q) b on true join (q) /* c */ as c using (x), (q) "d", (q)\nwhere true'
    assert sqltext.with_aliases(sql, {"(q)": "t"}) == (
        'from (q) as t join (q) b on true join (q) /* c */ as c using (x), (q) "d", (q) as t\nwhere true'
    )
