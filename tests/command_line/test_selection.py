"""--select, --exclude and selectors.yml."""

import random
from pathlib import Path
from types import SimpleNamespace

import pytest

from transform_assets.core.errors import ProjectError
from transform_assets.graph.graph import Graph
from transform_assets.graph.nodes import Kind, Node, SourceTable
from transform_assets.graph.selection import INDIRECT_MODES, select

FILES = {
    "dbt_project.yml": """
        name: shop
        profile: shop
        models: {shop: {staging: {+tags: [early]}, marts: {+materialized: table}}}
    """,
    "packages.yml": "packages: [{local: kit}]",
    "dbt_packages/kit/dbt_project.yml": "name: kit",
    "dbt_packages/kit/models/calendar.sql": "select 1 as day",
    "seeds/codes.csv": "id\n1\n",
    "analyses/idea.sql": "select * from {{ ref('orders') }}",
    "models/staging/stg_orders.sql": "select * from {{ source('raw', 't') }}",
    "models/staging/stg_codes.sql": "select * from {{ ref('codes') }}",
    "models/marts/orders.sql": "select * from {{ ref('stg_orders') }}, {{ ref('stg_codes') }}",
    "models/marts/totals_v1.sql": "select * from {{ ref('orders') }}",
    "models/marts/totals_v2.sql": "select * from {{ ref('orders') }}",
    "models/marts/totals_v10.sql": "select * from {{ ref('orders') }}",
    "tests/balanced.sql": "select * from {{ ref('orders') }}, {{ ref('stg_orders') }}",
    "models/properties.yml": """
        groups: [{name: finance, owner: {name: Finance}}]
        exposures: [{name: board, type: dashboard, owner: {name: Finance}, depends_on: ["ref('totals')"]}]
        unit_tests: [{name: keeps_rows, model: stg_codes, given: [], expect: {rows: []}}]
        models:
          - name: orders
            config: {group: finance, access: public, meta: {tier: 1, audited: true}}
            columns: [{name: id, data_tests: [{unique: {config: {severity: warn}}}]}]
          - {name: totals, latest_version: 2, versions: [{v: 1}, {v: 2}, {v: 10}]}
    """,
    "selectors.yml": """
        selectors:
          - name: inputs
            definition:
              union:
                - {method: fqn, value: orders, parents: true, parents_depth: 1, indirect_selection: empty}
                - exclude: [stg_codes]
          - {name: shorthand, definition: {resource_type: seed}}
          - name: late_inputs
            definition: {intersection: [{method: selector, value: inputs}, "config.materialized:table"]}
          - {name: loop, definition: "selector:loop"}
          - {name: broken, definition: {method: tag}}
    """,
}
TOTALS = "totals.v1 totals.v2 totals.v10"

# With --indirect-selection empty, so that each line shows what its method matches.
METHODS = {
    "orders": "orders",
    "staging": "stg_orders stg_codes",
    "shop.staging.stg_orders": "stg_orders",
    "stg_*": "stg_orders stg_codes keeps_rows",
    "shop.marts.t*": TOTALS,
    "totals": TOTALS,
    "totals.v1 totals_v2": "totals.v1 totals.v2",
    "models/staging": "stg_orders stg_codes",
    "./models/staging/": "stg_orders stg_codes",
    "'models\\staging'": "stg_orders stg_codes",
    "path:models/*/orders.sql": "orders",
    "path:models/properties.yml,resource_type:model": f"orders {TOTALS}",
    "orders.sql file:codes": "orders codes",
    "tag:ear*,resource_type:model": "stg_orders stg_codes",
    "group:finance": "orders",
    "access:public": "orders",
    "source:raw source:shop.raw.t": "raw.t",
    "source:raw.t+1": "raw.t stg_orders",
    "package:kit": "calendar",
    "package:this,resource_type:seed": "codes",
    "config.materialized:table": f"orders {TOTALS}",
    "config.meta.tier:1,config.meta.audited:true": "orders",
    "config.severity:WARN": "unique_orders_id",
    "test_name:uni*": "unique_orders_id",
    "test_type:singular": "balanced",
    "test_type:data": "balanced unique_orders_id",
    "test_type:unit": "keeps_rows",
    "unit_test:keeps_*": "keeps_rows",
    "version:latest": "totals.v2",
    "version:old": "totals.v1",
    "version:prerelease": "totals.v10",
    "1+exposure:board": "board totals.v2",
    "@codes,resource_type:source": "raw.t",
    "selector:inputs": "orders stg_orders",
    "selector:short*": "codes",
}


def names(project, arguments):
    return sorted(project.ta(f"ls --quiet --output name {arguments}").output.split())


def test_each_method_matches_what_dbt_matches(duck):
    duck.write(FILES)
    found = {terms: names(duck, f"--indirect-selection empty -s {terms}") for terms in METHODS}
    assert found == {terms: sorted(expected.split()) for terms, expected in METHODS.items()}


def test_tests_follow_their_parents_by_mode(duck):
    duck.write(FILES)
    tests = "--resource-type test --indirect-selection"
    assert names(duck, f"-s stg_orders {tests} eager") == ["balanced"]
    assert names(duck, f"-s orders {tests} cautious") == ["unique_orders_id"]
    assert names(duck, f"-s orders stg_orders {tests} cautious") == ["balanced", "unique_orders_id"]
    assert names(duck, f"-s orders {tests} buildable") == ["balanced", "unique_orders_id"]
    assert names(duck, f"-s stg_orders {tests} buildable") == []
    assert names(duck, f"-s orders --exclude stg_orders {tests} eager") == ["unique_orders_id"]


def test_named_selectors(duck):
    duck.write(FILES)
    assert names(duck, "--selector inputs") == ["orders", "stg_orders"]
    assert names(duck, "--selector late_inputs") == ["orders"]
    assert "Did you mean 'inputs'" in duck.ta("ls --selector input", exit=2).output
    assert "through itself" in duck.ta("ls --selector loop", exit=2).output
    assert "selectors.yml: Selector 'broken'" in duck.ta("ls --selector broken", exit=2).output


def test_the_default_selector_holds_only_without_another_selection(duck):
    duck.write(FILES | {"selectors.yml": "selectors: [{name: few, default: true, definition: codes}]"})
    assert names(duck, "") == ["codes"]
    assert names(duck, "-s calendar") == ["calendar"]
    assert "calendar" in names(duck, "--exclude codes")


@pytest.mark.parametrize(
    ("terms", "says"),
    [
        ("tags:early", "Did you mean 'tag'"),
        ("@orders+", "drop '+'"),
        ("orders, codes", "names nothing"),
        ("test_type:slow", "generic"),
        ("state:modified", "--state"),
        ("source:a.b.c.d", "too many parts"),
    ],
)
def test_a_wrong_selection_is_explained(duck, terms, says):
    assert says in duck.write(FILES).ta(f"ls -s {terms}", exit=2).output


def test_a_term_that_matches_nothing_is_a_warning(duck):
    duck.write(FILES)
    assert "'ordrs+' matches no enabled node. Did you mean 'orders'?" in duck.ta("ls -s ordrs+ codes").output
    duck.ta("ls -s ordrs codes --warn-error", exit=2)
    duck.ta("ls -s ordrs codes --warn-error-options '{error: all, warn: [NoNodesForSelectionCriteria]}'")


def random_graph(rng):
    nodes = {}

    def add(name, kind, parents):
        nodes[name] = Node(
            unique_id=name,
            kind=kind,
            name=name,
            package="p",
            project="p",
            fqn=["p", name],
            path=name,
            original_file_path=name,
            depends_on=parents,
            tags=rng.sample(["x", "y"], rng.randint(0, 2)),
            source=SourceTable(source_name="raw") if kind is Kind.SOURCE else None,
        )

    add("s", Kind.SOURCE, [])
    for number in range(rng.randint(2, 9)):
        add(f"m{number}", Kind.MODEL, rng.sample(sorted(nodes), rng.randint(0, min(2, len(nodes)))))
    relations = sorted(nodes)
    for number in range(rng.randint(0, 6)):
        add(f"t{number}", Kind.TEST, rng.sample(relations, rng.randint(1, 2)))
    return Graph([SimpleNamespace(name="p", nodes=nodes, selectors={}, root=Path(__file__).parent)])


class Reference:
    """The rules of selection, written for one node at a time with no regard for speed."""

    def __init__(self, graph, mode):
        self.nodes, self.mode = graph.nodes, mode

    def is_above(self, upper, lower, depth):
        parents = self.nodes[lower].depends_on if depth else []
        return any(parent == upper or self.is_above(upper, parent, depth - 1) for parent in parents)

    def with_ancestors(self, keys):
        return {n for n in self.nodes if n in keys or any(self.is_above(n, key, 99) for key in keys)}

    def term(self, before, value, after):
        hits = [n for n, node in self.nodes.items() if value in (n, *(f"tag:{tag}" for tag in node.tags))]
        up = {"": 0, "@": 0, "+": 99, "1+": 1, "2+": 2}[before]
        down = 99 if before == "@" else {"": 0, "+": 99, "+1": 1, "+2": 2}[after]
        chosen = {n for n in self.nodes for h in hits if n == h or self.is_above(n, h, up) or self.is_above(h, n, down)}
        if before == "@":
            chosen = self.with_ancestors(chosen)
        touched = {n for n in self.nodes if n[0] == "t" and self.mode != "empty" and chosen & self.parents(n)}
        if self.mode == "eager":
            return chosen | touched, chosen | touched
        return self.admit(chosen, touched, free={"s"}), chosen | touched

    def parents(self, key):
        return set(self.nodes[key].depends_on)

    def admit(self, chosen, waiting, free=frozenset()):
        enough = self.with_ancestors(chosen) | free if self.mode == "buildable" else chosen
        return chosen | {n for n in waiting if self.parents(n) <= enough}

    def combine(self, operation, parts):
        chosen, possible = (operation(*sets) for sets in zip(*parts, strict=True))
        return self.admit(chosen, possible), possible

    def expression(self, groups):
        return self.combine(set.union, [self.combine(set.intersection, [self.term(*t) for t in g]) for g in groups])[0]


def random_expression(rng, graph):
    def term():
        before = rng.choice(["", "", "@", "+", "1+", "2+"])
        after = "" if before == "@" else rng.choice(["", "", "+", "+1", "+2"])
        return before, rng.choice([*(key for key in graph.nodes if key != "s"), "tag:x", "tag:y"]), after

    groups = [[term() for _ in range(rng.randint(1, 2))] for _ in range(rng.randint(1, 3))]
    return groups, [",".join(map("".join, group)) for group in groups]


@pytest.mark.parametrize("mode", INDIRECT_MODES)
def test_random_selections_agree_with_a_plain_reference(mode):
    for seed in range(300):
        rng = random.Random(seed)
        graph = random_graph(rng)
        (wanted, wanted_text), (unwanted, unwanted_text) = (random_expression(rng, graph) for _ in range(2))
        reference = Reference(graph, mode)
        expected = reference.expression(wanted)
        assert select(graph, wanted_text, indirect=mode) == expected, seed
        assert select(graph, wanted_text, unwanted_text, indirect=mode) == expected - reference.expression(unwanted)


PIECES = [*"+@:,. *?[]!-/\\\n\0é²", "**", "..", "1", "9" * 5000, "m0", "tag", "path", "config", "source", "selector"]


def test_any_text_gives_a_selection_or_a_clear_error():
    rng = random.Random(0)
    graph = random_graph(rng)
    outcomes = set()
    for _ in range(3000):
        text = "".join(rng.choices(PIECES, k=rng.randint(1, 6)))
        try:
            assert select(graph, [text]) <= graph.nodes.keys()
            outcomes.add("selected")
        except ProjectError as error:
            assert error.message
            outcomes.add("refused")
    assert outcomes == {"selected", "refused"}


def test_any_definition_gives_a_selection_or_a_clear_error():
    keys = ["union", "intersection", "exclude", "method", "value", "parents", "parents_depth", "tag", 1, None]
    leaves = ["m0", "tag", "fqn", "selector", "any", "+m1", "²", "", 2, -1, 1.5, True, None]
    rng = random.Random(0)

    def value(depth):
        shape = rng.choice(["leaf", "list", "mapping", "mapping"]) if depth else "leaf"
        if shape == "leaf":
            return rng.choice(leaves)
        items = [value(depth - 1) for _ in range(rng.randint(0, 3))]
        return items if shape == "list" else {rng.choice(keys): item for item in items}

    graph = random_graph(rng)
    outcomes = set()
    for _ in range(3000):
        graph.projects["p"].selectors = {"any": {"definition": value(3)}}
        try:
            assert select(graph, [], selector="any") <= graph.nodes.keys()
            outcomes.add("selected")
        except ProjectError as error:
            assert error.message
            outcomes.add("refused")
    assert outcomes == {"selected", "refused"}
