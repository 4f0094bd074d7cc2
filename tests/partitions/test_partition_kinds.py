"""Weekly, dynamic and two-dimensional partitions in Dagster."""

import warnings
from datetime import UTC, datetime, timedelta
from itertools import product

import dagster as dg
import pytest
from dagster_runs import definitions, history, key, launch, launch_request
from model_helpers import model
from partition_helpers import BY_KEY, DAILY, DYNAMIC, REGIONS, ROWS, TIME_AND_KEY, WEEKLY, add, day, ids, partitioned

pytestmark = pytest.mark.usefixtures("one_day")


@pytest.fixture
def instance():
    with dg.DagsterInstance.ephemeral() as instance:
        yield instance


def between(first, last):
    return {"dagster/asset_partition_range_start": first, "dagster/asset_partition_range_end": last}


def marked(instance, name="m"):
    return instance.get_materialized_partitions(key(name))


@pytest.mark.parametrize(("start", "offset", "first"), [("monday", 1, "2024-01-01"), ("Sunday", 0, "2023-12-31")])
def test_weeks_equal_dagsters_own(duck, start, offset, first):
    duck.write({"models/m.sql": partitioned(WEEKLY | {"begin": "2024-01-03", "week_start": start}, "select 1")})
    partitions = definitions(duck).resolve_asset_graph().get(key("m")).partitions_def
    assert partitions == dg.WeeklyPartitionsDefinition(first, day_offset=offset)


def test_a_week_is_built_and_marked(duck, instance):
    add(duck, (1, 0, "eu")).sql("insert into raw.t values (2, '2024-01-07', 'eu', '1'), (3, '2024-01-06', 'eu', '1')")
    duck.write({"models/m.sql": partitioned(WEEKLY | {"begin": "2024-01-01", "week_start": "sunday"})})
    assert launch(definitions(duck), instance, tags={"dagster/partition": "2024-01-07"}).success
    assert ids(duck) == [2] and marked(instance) == {"2024-01-07"}


def test_a_partition_or_a_range_of_two_dimensions_builds_just_that(project, instance):
    add(project, (1, 1, "eu"), (2, 1, "us"), (3, 2, "eu"), (4, 2, "us"), (5, 3, "us"))
    tested = "models: [{name: m, columns: [{name: id, data_tests: [unique]}]}]"
    defs = definitions(project.write({"models/m.sql": partitioned(TIME_AND_KEY), "models/m.yml": tested}))
    one = {"dagster/partition": f"{day(1)}|us", "dagster/partition/date": day(1), "dagster/partition/key": "us"}
    run = launch(defs, instance, tags=one)
    assert ids(project) == [2] and [each.partition for each in run.evaluations] == [f"{day(1)}|us"]
    assert launch(defs, instance, tags=between(f"{day(3)}|eu", f"{day(2)}|eu")).success
    assert ids(project) == [2, 3] and marked(instance) == {f"{day(1)}|us", f"{day(2)}|eu", f"{day(3)}|eu"}

    refused = launch(defs, instance, config={"full_refresh": True}, tags=between(f"{day(4)}|eu", f"{day(1)}|eu"))
    assert "would erase the others" in refused.text and ids(project) == [2, 3]


def test_a_command_marks_what_it_stored_of_each_key(duck):
    add(duck, (1, 1, "eu"), (2, 2, "us")).write({"models/m.sql": partitioned(TIME_AND_KEY)})
    duck.sql("update raw.t set v = 'bad' where id = 2")
    duck.ta("build", exit=1)
    with history(duck) as instance:
        every = {f"{day(ago)}|{region}" for ago in range(1, 5) for region in REGIONS}
        assert marked(instance) == every - {f"{day(2)}|us"}
        duck.sql("update raw.t set v = '1'")
        duck.ta("build")
        assert marked(instance) == every


@pytest.mark.parametrize("keys", [BY_KEY, DYNAMIC | {"keys_from": "raw.t.region"}], ids=["listed", "dynamic"])
def test_a_tick_catches_up_on_each_key(duck, instance, keys):
    add(duck, (1, 1, "eu"), (2, 3, "us"))
    automation = "jobs: [{name: all_of_it}]\nschedules: [{name: nightly, job: all_of_it}]"
    cut = keys | DAILY | {"key_column": "region"}
    defs = definitions(duck.write({"models/m.sql": partitioned(cut), "transform_assets.yml": automation}))
    schedule = defs.resolve_schedule_def("nightly")
    assert schedule.cron_schedule == "0 0 * * *"
    context = dg.build_schedule_context(instance, datetime.now(UTC), repository_def=defs.get_repository_def())
    (request,) = schedule.evaluate_tick(context).run_requests
    assert launch_request(defs, instance, "all_of_it", request).success
    assert ids(duck) == [1, 2] and len(marked(instance)) == 8


def test_dynamic_keys_come_from_the_instance(project, instance):
    odd = "o'hare \\ {{ x }}, [é]|"
    add(project, (1, 1, "eu"), (2, 1, odd), (3, 1, "us"))
    defs = definitions(project.write({"models/m.sql": partitioned(DYNAMIC)}))
    assert defs.resolve_asset_graph().get(key("m")).partitions_def == dg.DynamicPartitionsDefinition(name="regions")
    instance.add_dynamic_partitions("regions", ["eu", odd])
    assert launch(defs, instance, tags={"dagster/partition": odd}).success
    assert ids(project) == [2] and marked(instance) == {odd}
    assert launch(defs, instance).success
    assert ids(project) == [1, 2] and marked(instance) == {"eu", odd}
    instance.add_dynamic_partitions("regions", ["us"])
    assert launch(defs, instance, tags=between(odd, "us")).success
    assert ids(project) == [1, 2, 3]

    instance.delete_dynamic_partition("regions", "us")
    assert launch(defs, instance).success
    assert "would erase the rows of 'us'" in launch(defs, instance, config={"full_refresh": True}).text
    assert ids(project) == [1, 2, 3]


def test_a_command_adds_the_keys_that_it_has_stored(duck):
    add(duck, (1, 1, "eu"), (2, 1, "us")).write({"models/m.sql": partitioned(DYNAMIC)})
    duck.sql("update raw.t set v = 'bad' where id = 2")
    duck.ta("run --vars '{partition_keys: [eu, us]}'", exit=1)
    with history(duck) as instance:
        assert instance.get_dynamic_partitions("regions") == ["eu"] and marked(instance) == {"eu"}


@pytest.mark.filterwarnings("ignore::dagster.BetaWarning")
@pytest.mark.parametrize("time", [{}, DAILY | {"key_column": "region"}], ids=["keys", "both"])
def test_a_condition_builds_the_keys_that_have_turned_up(duck, instance, time):
    cut = DYNAMIC | time | {"keys_from": "parent.region"}
    meta = {"dagster": {"partitions": cut, "automation_condition": "eager"}}
    add(duck, (1, 1, "eu")).write(
        {
            "models/parent.sql": "{{ config(materialized='table') }} select * from raw.t",
            "models/m.sql": model(below("parent"), meta=meta),
        }
    )
    defs = definitions(duck)
    launch(defs, instance)
    cursor = dg.evaluate_automation_conditions(defs, instance).cursor
    add(duck, (2, 3, "us"))
    launch(defs, instance, ["parent"])
    (asked,) = dg.evaluate_automation_conditions(defs, instance, cursor=cursor).get_requested_partitions(key("m"))
    launch(defs, instance, ["m"], tags={"dagster/partition": asked, "dagster/from_automation_condition": "true"})
    assert ids(duck) == [1, 2] and instance.get_dynamic_partitions("regions") == ["eu", "us"]


KINDS = {
    "daily": DAILY,
    "later": DAILY | {"begin": day(2)},
    "weekly": WEEKLY,
    "listed": BY_KEY,
    "fewer": BY_KEY | {"keys": ["eu"]},
    "dynamic": DYNAMIC,
    "both": TIME_AND_KEY,
    "both_later": TIME_AND_KEY | {"begin": day(2), "keys": ["us"]},
    "both_weekly": WEEKLY | {"key_column": "region", "dynamic": "regions"},
}


def below(*parents):
    return "".join(f"-- depends_on: {{{{ ref('{parent}') }}}}\n" for parent in parents) + ROWS


def test_each_kind_can_depend_on_each(duck, instance):
    instance.add_dynamic_partitions("regions", REGIONS)
    add(duck).write({f"models/{name}.sql": partitioned(cut) for name, cut in KINDS.items()})
    duck.write({f"models/{name}_child.sql": partitioned(cut, below(*KINDS)) for name, cut in KINDS.items()})
    graph = definitions(duck).resolve_asset_graph()

    def parents(parent, child, partition):
        found = graph.get_parent_partition_keys_for_child(partition, key(parent), key(f"{child}_child"))
        assert found.required_but_nonexistent_subset.is_empty, (parent, child, partition)
        return set(found.partitions_subset.get_partition_keys())

    with dg.partition_loading_context(dynamic_partitions_store=instance), warnings.catch_warnings(action="ignore"):
        for parent, child in product(KINDS, KINDS):
            for partition in graph.get(key(child)).partitions_def.get_partition_keys():
                parents(parent, child, partition)
        assert parents("both", "both", f"{day(2)}|us") == parents("both", "both_later", f"{day(2)}|us")
        assert parents("both", "both", f"{day(2)}|us") == {f"{day(2)}|us"}
        assert parents("both", "daily", day(2)) == {f"{day(2)}|eu", f"{day(2)}|us"}
        assert parents("daily", "both", f"{day(2)}|us") == {day(2)}
        assert parents("listed", "both", f"{day(2)}|us") == {"us"}
        assert parents("dynamic", "dynamic", "us") == {"us"}
        assert parents("listed", "daily", day(2)) == set(REGIONS)
        week = graph.get(key("weekly")).partitions_def.get_last_partition_key()
        days = {str(datetime.fromisoformat(week).date() + timedelta(days=count)) for count in range(7)}
        assert parents("daily", "weekly", week) == days & {day(ago) for ago in range(5)}


def test_one_build_mixes_all_kinds_also_those_that_have_no_partition_yet(duck):
    kinds = {name: KINDS[name] for name in ("later", "fewer", "dynamic", "both_later")}
    kinds["this_week"] = WEEKLY | {"begin": day(0)}
    for count, (name, cut) in enumerate(kinds.items()):
        duck.write({f"models/{name}.sql": partitioned(cut, below(*list(kinds)[:count]))})
    assert "'regions' has no key" in add(duck, (1, 0, "us")).ta("build").output
    assert ids(duck, "dynamic") == [] and ids(duck, "both_later") == ids(duck, "this_week") == [1]
    with history(duck) as instance:
        instance.add_dynamic_partitions("regions", ["us"])
    duck.ta("build")
    assert ids(duck, "dynamic") == [1]
