"""Setting up Python's logging on one thread while another logs can deadlock the two."""

import logging.config
import threading

import dagster as dg
from dagster_runs import definitions, history, launch


def test_no_worker_sets_up_logging(duck, monkeypatch):
    @dg.asset
    def mine(): ...

    duck.write({"models/m.sql": "select 1 as x"}).ta("run")
    threads, configure = set(), logging.config.dictConfig

    def noted(config):
        threads.add(threading.current_thread())
        configure(config)

    monkeypatch.setattr(logging.config, "dictConfig", noted)
    with history(duck) as instance:
        assert launch(dg.Definitions.merge(definitions(duck), dg.Definitions([mine])), instance).built == {"m", "mine"}
    assert threads == {threading.current_thread()}
