"""Model versions, and the view that points at the latest one."""

PROPERTIES = """
    models:
      - name: prices
        config: {{materialized: table, latest_version_pointer: {{enabled: true}}}}
        latest_version: {latest}
        versions: [{{v: 1}}, {{v: 2{more}}}]
"""
MODELS = {"models/prices_v1.sql": "select 1 as v", "models/prices_v2.sql": "select 2 as v, 'new' as note"}


def test_the_pointer_follows_the_latest_version(project):
    project.write(MODELS)
    for latest, row in ((1, (1,)), (2, (2, "new"))):
        project.write({"models/p.yml": PROPERTIES.format(latest=latest, more="")}).ta("run")
        assert project.sql("select * from analytics.prices") == [row]
    assert project.relations() == {"prices": "VIEW", "prices_v1": "BASE TABLE", "prices_v2": "BASE TABLE"}


def test_a_pointer_may_not_replace_its_own_model(duck):
    duck.write(MODELS).write({"models/p.yml": PROPERTIES.format(latest=2, more=", config: {alias: prices}")})
    assert "like its pointer" in duck.ta("run", exit=2).output
