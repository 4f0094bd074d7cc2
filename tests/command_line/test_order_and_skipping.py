"""What runs when, and what a failure holds back."""

import random
import threading

import dagster as dg
import pytest
from dagster_runs import definitions, history, launch, recorded, resume, step_spans
from model_helpers import python_model, table
from waiting import PATIENCE


def test_independent_models_overlap_and_dependent_ones_never_do(duck, meeting):
    everyone = threading.Barrier(3, timeout=PATIENCE)  # opens only while all three run at once
    meeting.attend = lambda name: name == "last" or everyone.wait()
    duck.write({f"models/{name}.py": python_model(name) for name in "abc"})
    duck.write({"models/last.py": python_model("last", "a", "b", "c")})

    assert set(duck.ta("run").statuses.values()) == {"success"}
    with history(duck) as instance:
        spans = step_spans(recorded(instance))
    assert max(spans[name][0] for name in "abc") < min(spans[name][1] for name in "abc")
    assert max(spans[name][1] for name in "abc") <= spans["last"][0]


@pytest.fixture
def lingering(duck, meeting):
    """Python models last until two others have run in turn. By then, every step that could start has started."""
    witnessed = threading.Event()
    meeting.attend = lambda name: witnessed.set() if name == "witness" else witnessed.wait(PATIENCE)
    duck.write({"models/early.sql": "select 1 as id", "models/witness.py": python_model("witness", "early")})
    return witnessed


def test_order_passes_through_a_node_that_is_not_selected(duck, lingering):
    duck.write(
        {
            "models/a.py": python_model("a"),
            "models/b.sql": "select * from {{ ref('a') }}",
            "models/c.sql": table("select * from {{ ref('b') }}"),
        }
    )
    duck.ta("run")
    duck.sql("update analytics.a set id = 0")
    lingering.clear()
    duck.ta("run --exclude b")
    assert duck.sql("select id from analytics.c") == [(1,)]
    with history(duck) as instance:
        spans = step_spans(recorded(instance))
    assert spans["a"][1] <= spans["c"][0]


def test_a_pool_keeps_its_models_apart(duck, lingering):
    pooled = ", ".join(f"{{name: {name}, config: {{meta: {{dagster: {{pool: heavy}}}}}}}}" for name in "abc")
    duck.write({f"models/{name}.py": python_model(name) for name in "abc"} | {"models/m.yml": f"models: [{pooled}]"})
    with dg.instance_for_test() as instance:
        instance.event_log_storage.set_concurrency_slots("heavy", 1)
        run = launch(definitions(duck), instance)
    first, second, third = sorted(step_spans(run)[name] for name in "abc")
    assert run.success and first[1] <= second[0] and second[1] <= third[0]


def test_a_model_that_fails_once_is_retried_alone(duck, meeting):
    attempts = []

    def attend(name):
        attempts.append(name)
        assert attempts != ["before", "flaky"], "not this time"

    meeting.attend = attend
    duck.write(
        {
            "models/before.py": python_model("before"),
            "models/flaky.py": python_model("flaky", "before"),
            "models/after.py": python_model("after", "flaky"),
            "models/schema.yml": "models: [{name: flaky, config: {meta: {dagster: {retry_policy: {max_retries: 2}}}}}]",
        }
    )
    assert duck.ta("run").statuses == {"before": "success", "flaky": "success", "after": "success"}
    assert attempts == ["before", "flaky", "flaky", "after"]


def test_a_model_that_keeps_failing_is_reported_once(duck):
    duck.write({"models/m.sql": "{{ config(meta={'dagster': {'retry_policy': {'max_retries': 1}}}) }} select nope"})
    outcome = duck.ta("run", exit=1)
    assert outcome.statuses == {"m": "error"} and "nope" in outcome.results[0]["message"]
    assert "ERROR=1" in outcome.output


def test_fail_fast_starts_nothing_more_and_still_runs_the_end_hook(duck):
    duck.write(
        {
            "dbt_project.yml": "name: shop\nprofile: shop\non-run-end: create table raw.ended as select 1 as x",
            "models/a.sql": "select nope",
            "models/b.sql": "{{ config(materialized='ephemeral') }} select 1 as x",
            "models/c.sql": "select * from {{ ref('b') }}",
        }
    )
    statuses = duck.ta("run --fail-fast --threads 1", exit=1).statuses
    assert (statuses["a"], statuses["c"]) == ("error", "skipped")
    assert duck.relations("raw") == {"ended": "BASE TABLE"}


SEVERAL_PARENTS = {
    "models/a.sql": "select 1 as id",
    "models/b.sql": "select 2 as id",
    "models/below_a.sql": "select * from {{ ref('a') }}",
    "models/below_both.sql": "select * from {{ ref('a') }} union all select * from {{ ref('b') }}",
    "tests/agree.sql": "select * from {{ ref('a') }} except select * from {{ ref('b') }}",
}


def test_another_executor_also_holds_back_what_lies_below_all_parents_of_a_failed_test(duck):
    duck.write(SEVERAL_PARENTS)
    result = dg.materialize(definitions(duck).assets, raise_on_error=False)
    assert not result.success
    assert set(duck.relations()) == {"a", "b", "below_a"}


def dbt_statuses(parents, tests, broken, lenient, selected):
    """dbt's rules, spelled out. `tests` gives each test's parents and how it ends."""

    def ancestors(name):
        return {each for parent in parents[name] for each in {parent} | ancestors(parent)}

    edges = {name: set(above) for name, above in parents.items()} | {name: set(on) for name, (on, _) in tests.items()}
    for model in parents:
        edges[model] |= {test for test, (on, _) in tests.items() if on and set(on) <= ancestors(model)}

    def upstream(name):
        return {each for parent in edges[name] for each in {parent} | upstream(parent)}

    statuses = {}
    for name in sorted(selected, key=lambda name: len(upstream(name))):
        if any(statuses.get(each) in ("error", "fail") and each not in lenient for each in upstream(name)):
            statuses[name] = "skipped"
        else:
            statuses[name] = tests[name][1] if name in tests else "error" if name in broken else "success"
    return statuses


@pytest.mark.parametrize("seed", range(20))
def test_random_graphs_end_as_dbt_would_end_them(duck, seed):
    chance = random.Random(seed)
    models = [f"m{number}" for number in range(9)]
    parents = {name: chance.sample(models[:at], min(at, chance.randint(0, 2))) for at, name in enumerate(models)}
    broken, lenient = set(chance.sample(models, chance.randint(0, 2))), set(chance.sample(models, 3))
    endings = ["pass", "pass", "pass", "warn", "fail", "error"]
    tests = {
        f"t{n}": (chance.sample(models, chance.choice([0, 1, 1, 2, 2, 3])), chance.choice(endings)) for n in range(7)
    }
    selected = [name for name in (*models, *tests) if seed % 4 == 0 or chance.random() < 0.7]

    def file(above, config, query):
        return "".join(f"-- {{{{ ref('{each}') }}}}\n" for each in above) + f"{{{{ config({config}) }}}} {query}"

    queries = {"pass": "select 1 where false", "warn": "select 1", "fail": "select 1", "error": "select nope"}
    for name, above in parents.items():
        config = f"on_error='{'continue' if name in lenient else 'skip_children'}'"
        duck.write({f"models/{name}.sql": file(above, config, "select nope" if name in broken else "select 1 as id")})
    for name, (above, ending) in tests.items():
        config = f"severity='{'warn' if ending == 'warn' else 'error'}'"
        duck.write({f"tests/{name}.sql": file(above, config, queries[ending])})

    outcome = duck.ta(["build", "--indirect-selection", "empty", "-s", *selected], exit=None)
    assert outcome.statuses == dbt_statuses(parents, tests, broken, lenient, selected)


def test_tests_alone_hold_back_nothing(duck):
    duck.write({**SEVERAL_PARENTS, "tests/on_a.sql": "select * from {{ ref('a') }}"})
    duck.write({"tests/further.sql": "select * from {{ ref('below_both') }} where false"})
    duck.ta("run")
    assert duck.ta("test", exit=1).statuses == {"agree": "fail", "on_a": "fail", "further": "pass"}


def test_a_run_whose_steps_wait_on_a_suspended_one_is_suspended_and_resumes(duck):
    """`last` waits for `first` only through `middle`, which is not selected."""
    table = "{{ config(materialized='table') }} select * from "
    duck.write(
        {
            "models/early.sql": table + "(select 1 as id)",
            "models/first.sql": table + "{{ source('raw', 't') }}",
            "models/middle.sql": "select * from {{ ref('first') }}",
            "models/last.sql": table + "{{ ref('middle') }}, {{ ref('early') }} as e(other)",
        }
    )
    duck.sql("create table raw.t as select 1 as id")
    duck.ta("run")
    duck.sql("update raw.t set id = 2")
    attempts, assets = [], ["early", "raw/t", "first", "last"]

    @dg.asset(key=["raw", "t"], output_required=False)
    def loaded(context):
        attempts.append(context.run.run_id)
        if len(attempts) == 1:
            context.op_execution_context.get_step_execution_context().set_suspend_on_exit()
        else:
            yield dg.Output(None)

    defs = dg.Definitions.merge(definitions(duck), dg.Definitions(assets=[loaded]))
    with dg.instance_for_test() as instance:
        run = launch(defs, instance, assets)
        assert (run.run.status.value, run.built) == ("SUSPENDED", {"early"})
        run = resume(defs, instance, run.run, assets)
    assert (run.success, run.built) == (True, set(assets))
    assert duck.sql("select id from analytics.last") == [(2,)]
