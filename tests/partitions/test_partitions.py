"""Partitioned models as partitioned assets."""

from datetime import UTC, datetime, timedelta

import dagster as dg
import pytest
from dagster_runs import definitions, history, key, launch, recorded

from transform_assets import with_hooks
from transform_assets.graph.partitions import windows
from transform_assets.orchestration.translation.partitions import keys_of, slice_of

pytestmark = pytest.mark.usefixtures("one_day")


def day(ago):
    return str(datetime.now(UTC).date() - timedelta(days=ago))


def microbatch(grain, query, begin=None):
    return f"""
        {{{{ config(materialized='incremental', incremental_strategy='microbatch', event_time='ts',
                    batch_size='{grain}', begin='{begin or day(5)}') }}}}
        {query}
    """


def between(first, last):
    return {"dagster/asset_partition_range_start": first, "dagster/asset_partition_range_end": last}


@pytest.fixture
def events(duck):
    """One event at noon on each of the five days before today, and a daily model of them with a test."""
    duck.set_profile(settings={"TimeZone": "UTC"})
    duck.sql(
        f"create table raw.t as select date '{day(0)}' - range::int + time '12:00' as ts, '1' as n from range(1, 6)"
    )
    return duck.write(
        {
            "models/_sources.yml": "sources: [{name: raw, tables: [{name: t, config: {event_time: ts}}]}]",
            "models/daily.sql": microbatch("day", "select ts, n::int as n from {{ source('raw', 't') }}"),
            "models/schema.yml": "models: [{name: daily, columns: [{name: ts, data_tests: [unique]}]}]",
        }
    )


@pytest.fixture
def instance():
    with dg.DagsterInstance.ephemeral() as instance:
        yield instance


def days_stored(project):
    return [row[0] for row in project.sql("select ts::date::text from analytics.daily order by 1")]


@pytest.mark.parametrize(
    ("grain", "expected"),
    [
        ("hour", dg.HourlyPartitionsDefinition("2020-01-01-00:00")),
        ("day", dg.DailyPartitionsDefinition("2020-01-01")),
        ("month", dg.MonthlyPartitionsDefinition("2020-01-01")),
        ("year", dg.TimeWindowPartitionsDefinition("2020-01-01", "%Y-%m-%d", cron_schedule="0 0 1 1 *")),
    ],
)
def test_a_microbatch_model_is_partitioned_by_itself(duck, grain, expected):
    duck.write({"models/m.sql": microbatch(grain, "select now() as ts", begin="2020-01-01")})
    assert definitions(duck).resolve_asset_graph().get(key("m")).partitions_def == expected


def test_a_partition_or_a_range_builds_just_that(events, instance):
    defs = definitions(events)
    run = launch(defs, instance, tags={"dagster/partition": day(2)})
    assert days_stored(events) == [day(2)] and [each.partition for each in run.evaluations] == [day(2)]

    run = launch(defs, instance, tags=between(day(5), day(4)))
    assert days_stored(events) == [day(5), day(4), day(2)]
    assert instance.get_materialized_partitions(key("daily")) == {day(5), day(4), day(2)}
    assert [each.partition for each in run.evaluations] == [day(5), day(4)]


def test_a_failed_batch_leaves_the_others_stored_and_marked(events, instance):
    events.sql(f"update raw.t set n = 'oops' where ts::date = '{day(3)}'")
    assert not launch(definitions(events), instance, tags=between(day(4), day(1))).success
    assert days_stored(events) == [day(4), day(2), day(1)]
    assert instance.get_materialized_partitions(key("daily")) == {day(4), day(2), day(1)}


def test_one_build_mixes_grains_and_marks_the_partitions_that_have_ended(events):
    events.write(
        {
            "models/hourly.sql": microbatch("hour", "select * from {{ ref('daily') }}", begin=day(1)),
            "models/total.sql": "select count(*) as n from {{ ref('hourly') }}",
        }
    )
    events.ta("build")
    assert events.sql("select n from analytics.total") == [(1,)]
    with history(events) as instance:
        assert instance.get_materialized_partitions(key("daily")) >= {day(ago) for ago in range(1, 6)}
        assert day(0) not in instance.get_materialized_partitions(key("daily"))
        assert instance.get_materialized_partitions(key("hourly")) >= {f"{day(1)}-{hour:02}:00" for hour in range(24)}
        assert all(each.partition for each in recorded(instance).materializations if each.asset_key != key("total"))


def test_a_full_refresh_leaves_nothing_marked_that_it_erased(events):
    events.ta("run")
    events.ta(f"run --full-refresh --event-time-start {day(2)} --event-time-end {day(0)}")
    with history(events) as instance:
        assert sorted(instance.get_materialized_partitions(key("daily"))) == days_stored(events)


def test_a_full_refresh_of_one_range_does_not_erase_another(events, instance):
    defs, refresh = definitions(events), {"full_refresh": True}
    assert launch(defs, instance, config=refresh, tags=between(day(5), day(4))).success
    refused = launch(defs, instance, config=refresh, tags=between(day(2), day(1)))
    assert not refused.success and "would erase the others" in refused.text
    assert sorted(instance.get_materialized_partitions(key("daily"))) == days_stored(events) == [day(5), day(4)]
    events.sql("alter table analytics.daily rename ts to old_name")
    assert launch(defs, instance, config=refresh, tags=between(day(5), day(1))).success
    assert len(days_stored(events)) == 5


def test_materialize_takes_a_partition_key_or_none(events, instance):
    assets = definitions(events).assets
    dg.materialize(assets, partition_key=day(3), instance=instance)
    assert days_stored(events) == [day(3)]
    dg.materialize(assets, instance=instance)
    assert instance.get_materialized_partitions(key("daily")) >= set(days_stored(events)) >= {day(3), day(1)}


def test_another_executor_needs_a_partition_for_a_chain_of_partitioned_models(events, instance):
    events.write({"models/below.sql": microbatch("day", "select * from {{ ref('daily') }}")})
    defs = definitions(events, executor=with_hooks(dg.in_process_executor))
    refused = launch(defs, instance)
    assert not refused.success and not refused.built and "names no partition, but below" in refused.text
    assert launch(defs, instance, tags=between(day(3), day(2))).built == {"daily", "below"}


def test_a_begin_that_moves_with_the_date_needs_no_reload(events, instance):
    defs = definitions(events)
    events.write({"models/daily.sql": (events.root / "models/daily.sql").read_text().replace(day(5), day(4))})
    assert launch(defs, instance, tags={"dagster/partition": day(2)}).success


@pytest.mark.parametrize("night", ["2024-03-31", "2024-10-27"])
@pytest.mark.parametrize("grain", ["hour", "day"])
def test_each_partition_of_a_night_on_which_the_clocks_change_is_marked(duck, night, grain):
    zoned = "{{ config(meta={'dagster': {'timezone': 'Europe/Berlin'}}) }} select now() as ts"
    spec = definitions(duck.write({"models/m.sql": microbatch(grain, zoned, begin=night)})).resolve_asset_graph()
    partitions = spec.get(key("m")).partitions_def
    with dg.partition_loading_context(effective_dt=datetime.fromisoformat(night) + timedelta(days=6)):
        for each in partitions.get_partition_keys()[:5]:
            part = slice_of(partitions, dg.PartitionKeyRange(each, each))
            marked = keys_of(partitions, windows(part.start, part.end, grain))
            assert each in marked and {other[:16] for other in marked} == {each[:16]}


def test_static_partitions(duck, instance):
    duck.write(
        {
            "models/m.sql": """
                {{ config(materialized='incremental',
                          meta={'dagster': {'partitions': {'column': 'region', 'keys': ['eu', "o'us", 'asia']}}}) }}
                select * from (values ('eu'), ('o''us'), ('asia')) regions(region)
            """
        }
    )
    defs = definitions(duck)
    for _ in range(2):
        assert launch(defs, instance, tags={"dagster/partition": "o'us"}).success
    assert duck.sql("select * from analytics.m") == [("o'us",)]
    assert instance.get_materialized_partitions(key("m")) == {"o'us"}


def test_windows_map_downstream_and_a_model_that_reads_its_past_depends_on_it(events):
    running = "select * from {{ ref('daily') }} {% if is_incremental() %} union all from {{ this }} limit 0 {% endif %}"
    graph = definitions(events.write({"models/running.sql": microbatch("hour", running)})).resolve_asset_graph()
    assert graph.get(key("running")).has_self_dependency and not graph.get(key("daily")).has_self_dependency
    parents = graph.get_parent_partition_keys_for_child(f"{day(2)}-13:00", key("daily"), key("running"))
    assert list(parents.partitions_subset.get_partition_keys()) == [day(2)]
