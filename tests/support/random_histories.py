"""Run random histories of one project, and check every relation after every command.

    python tests/support/random_histories.py --seeds 20 [--first N] [--steps N] [duckdb] [postgres]

A history mixes builds, trial runs, full refreshes, failing tests and batches, and kills with what people do by hand:
inserting rows, dropping tables, and dropping or restoring the ledger. The source forgets old rows on the way.
"""

import argparse
import os
import random
import re
import signal
import sys
import traceback
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import count

import history_rules as rules
from harness import run_ta
from history_rules import KEEPERS, LOOKBACK, PARENTS, PARTITIONED, REGIONS, YEARS, Row
from kill_builds import LEDGER_TABLES, PROCESSES, new_project, wait_for_other_sessions

COLUMNS = "id, v, ts, region, gen"
STATEMENTS_PER_NODE = 14  # about
REFUSAL = "Nothing was written."
REMEDY = re.compile(r"(?:Fill it first|keep it|build it anew): (.*)")


@dataclass(frozen=True)
class Command:
    verb: str = "build"
    selected: tuple[str, ...] = tuple(PARENTS)
    refresh: bool = False
    trial: str = ""
    years: range | None = None
    region: str | None = None

    def __str__(self):
        words = [self.verb, "-s", *self.selected, *["--full-refresh"] * self.refresh, self.trial]
        if self.years:
            words.append(f"--event-time-start {self.years.start}-01-01 --event-time-end {self.years.stop}-01-01")
        if self.region:
            words.append(f"--vars '{{partition_keys: [{self.region}]}}'")
        return " ".join(filter(None, words))

    def asked(self, name):
        if name == "regional":
            return [self.region] if self.region else REGIONS
        return self.years or (YEARS if self.refresh else LOOKBACK)


def _run_until(statement, command, root, env):
    """In a process of its own, which is killed as it is about to send that statement."""
    from transform_assets.warehouses.connection import Connection
    from transform_assets.warehouses.duckdb import connection as _duckdb  # noqa: F401
    from transform_assets.warehouses.postgres import connection as _postgres  # noqa: F401

    numbers = count()

    def counting(run):
        def counted(*arguments, **options):
            if next(numbers) == statement:
                os.kill(os.getpid(), signal.SIGKILL)
            return run(*arguments, **options)

        return counted

    for kind in Connection.__subclasses__():
        kind.run = counting(kind.run)
    run_ta(command, root, None, env)


class History:
    """It never reads the ledger to judge rows: it keeps its own notes of what trial runs have left."""

    def __init__(self, project, seed):
        self.project, self.random = project.write(rules.FILES), random.Random(seed)
        project.set_profile(threads=1)  # so that a kill meets the same statement each time
        project.sql("create table raw.t (id integer, v integer, ts timestamp, region text, gen integer)")
        project.sql("create table raw.forbidden (v integer)")
        self.log, self.met, self.numbers = [], Counter(), count(1)
        self.rows = dict.fromkeys(PARENTS)  # None where there is no relation
        self.forbidden, self.broken = set(), ""
        self.partial = {}  # true if the ledger must know that, and false if it may say either
        self.saved_partial = None
        self.trial_rows = defaultdict(list)  # all that a relation has held while it was partial
        self.released = defaultdict(set)  # rows of slices that a failed run was asked to replace
        quiet = self.random.choice(YEARS[1:-2])
        self.set_source([self.new_row(year) for year in YEARS if year != quiet for _ in range(2)])

    def live(self, steps):
        commands = [
            self.real_run,
            self.real_run,
            self.trial_run,
            self.killed_run,
            self.failing_batches,
            self.failing_tests,
        ]
        chances = {
            self.save_ledger: 0.25,
            self.change_source: 0.8,
            self.expire: 0.08,
            self.insert_by_hand: 0.2,
            self.drop_by_hand: 0.15,
            self.drop_ledger: 0.1,
            self.restore_ledger: 0.2,
        }
        self.run(self.random.choice([self.some_trial(everything=True), self.some_command(everything=True), Command()]))
        for _ in range(steps):
            for happening, chance in chances.items():
                if self.random.random() < chance:
                    happening()
            self.random.choice(commands)()
        self.last_build()

    # What happens to the source, and by hand.

    def sql(self, statements):
        self.log.append(statements)
        self.project.sql(statements)
        self.rows = self.read()

    def new_row(self, year):
        number = next(self.numbers)
        return Row(number, number, datetime(year, 1, 1, 1), self.random.choice(REGIONS), number)

    def set_source(self, rows):
        self.source = rows
        self.sql(f"delete from raw.t; insert into raw.t values {', '.join(f'({_values(row)})' for row in rows)}")
        lines = [COLUMNS, *map(_values, rows)]
        self.project.write({"seeds/listed.csv": "\n".join(lines).replace("'", "").replace(", ", ",")})
        self.log[-1] = f"the source's ids, by year: {[(row.id, row.ts.year) for row in rows]}"

    def change_source(self):
        """Only within the lookback, since no run is meant to notice other changes."""
        rows, new = list(self.source), self.new_row(self.random.choice(LOOKBACK))
        at = self.random.choice([at for at, row in enumerate(rows) if row.ts.year in LOOKBACK])
        rows[at : at + 1] = self.random.choice([[rows[at], new], [rows[at]._replace(v=new.v, gen=new.gen)], [new]])
        self.set_source(rows)

    def expire(self):
        oldest = min(row.ts.year for row in self.source)
        self.set_source([row for row in self.source if row.ts.year != oldest or oldest in LOOKBACK])

    def insert_by_hand(self):
        for name in self.some_tables(3):
            row = self.new_row(self.random.choice(YEARS))
            columns, values = COLUMNS, _values(row._replace(id=-row.id, gen=0, ts=row.ts.replace(hour=2)))
            if name == "versions":
                columns += ", dbt_scd_id, dbt_updated_at, dbt_valid_from, dbt_valid_to"
                values += f", '{row.id}', '2001-01-01', '2001-01-01', '2002-01-01'"
            self.sql(f"insert into analytics.{name} ({columns}) values ({values})")

    def drop_by_hand(self):
        """The next trial run can then make it partial."""
        for name in self.some_tables(2):
            self.sql(f"drop table analytics.{name}")
            self.doubt([name] if name in self.partial else [])

    def some_tables(self, most):
        tables = [name for name in KEEPERS if self.rows[name] is not None]
        return self.random.sample(tables, min(most, len(tables)))

    def doubt(self, names):
        self.partial |= dict.fromkeys(names, False)

    def save_ledger(self):
        if self.project.relations("analytics__ta"):
            self.sql(_copy_of_ledger("analytics__ta", "saved"))
            self.saved_partial = set(self.partial)

    def drop_ledger(self):
        self.sql("drop schema if exists analytics__ta cascade")
        self.doubt(self.partial)

    def restore_ledger(self):
        if self.saved_partial is not None:
            self.sql(_copy_of_ledger("saved", "analytics__ta"))
            self.doubt({*self.partial, *self.saved_partial})

    # Commands.

    def some_command(self, everything=False):
        chance, names = self.random.random, list(PARENTS)
        selected = names if everything or chance() < 0.25 else self.random.sample(names, self.random.randint(2, 5))
        start = self.random.choice(YEARS)
        return Command(
            verb="build" if chance() < 0.8 or not set(selected) - {"listed", "versions"} else "run",
            selected=tuple(selected),
            refresh=chance() < 0.3,
            years=range(start, self.random.randint(start + 1, YEARS.stop)) if chance() < 0.4 else None,
            region=self.random.choice(REGIONS) if chance() < 0.2 else None,
        )

    def real_run(self):
        outcome = self.run(self.some_command())
        if self.random.random() < 0.5:
            self.follow_remedies(outcome)

    def some_trial(self, everything=False):
        start = self.random.choice(YEARS)
        sample = f"--sample \"{{'start': '{start}-01-01', 'end': '{min(start + 2, YEARS.stop)}-01-01'}}\""
        return replace(self.some_command(everything), trial=self.random.choice(["--empty", sample]), years=None)

    def trial_run(self):
        self.run(self.some_trial())

    def killed_run(self):
        command = self.some_trial() if self.random.random() < 0.25 else self.some_command()
        self.run(command, kill_at=self.random.randrange(STATEMENTS_PER_NODE * len(command.selected)))

    def failing_batches(self):
        self.broken = " ".join(self.random.sample(rules.BREAKABLE, 4))
        command = self.some_command()
        command = replace(command, selected=tuple(dict.fromkeys([*command.selected, *PARTITIONED])))
        outcome = self.run(command)
        self.broken = ""
        self.maybe_retry(command, outcome)

    def failing_tests(self):
        bad = self.new_row(self.random.choice(LOOKBACK))
        self.set_source([*self.source, bad])
        self.forbidden.add(bad.v)
        self.sql(f"insert into raw.forbidden values ({bad.v})")
        command = self.some_command(everything=self.random.random() < 0.5)
        outcome = self.run(command)
        if self.random.random() < 0.7:
            self.allow_everything()
            self.maybe_retry(command, outcome)

    def allow_everything(self):
        self.forbidden.clear()
        self.sql("delete from raw.forbidden")

    def maybe_retry(self, command, outcome):
        if outcome.code and self.random.random() < 0.4:
            self.run(command, words="retry")

    def follow_remedies(self, outcome):
        """Gives whether there were any. The node must then get past that refusal."""
        refusals = {name: text for name, text in _messages(outcome).items() if REFUSAL in text}
        if not refusals:
            return False
        self.allow_everything()
        name = next(name for name in PARENTS if name in refusals)
        remedy = self.random.choice(REMEDY.findall(refusals[name]))
        self.met[f"remedy: {remedy.split(' -s')[0].split(' "')[0]}"] += 1
        if remedy.startswith("ta "):
            target = remedy.split()[-1]
            selected = [target.lstrip("+"), *(rules.ancestors(target[1:]) if "+" in target else [])]
            command = Command(remedy.split()[1], tuple(selected), refresh="--full-refresh" in remedy)
            self.follow_remedies(self.run(command, words=remedy.removeprefix("ta ")))
        else:
            self.sql(remedy)
            self.partial.pop(name, None)
        again = self.run(Command(selected=(name,)))
        assert _messages(again)[name] != refusals[name], f"The remedy did not help: {refusals[name]}"
        self.follow_remedies(again)
        return True

    def last_build(self):
        self.allow_everything()
        while self.follow_remedies(outcome := self.run(Command())):
            pass
        assert outcome.code == 0, outcome.output
        assert not self.partial
        assert set(self.project.relations()) == set(PARENTS)
        assert set(self.project.relations("analytics__ta")) == LEDGER_TABLES
        entries = self.project.sql("select relation_name, partial from analytics__ta.relations")
        assert sorted(entries) == [(name, None) for name in sorted(PARENTS)]

    def run(self, command, words=None, kill_at=None):
        words, env, outcome = words or str(command), {"BROKEN": self.broken}, None
        self.log.append(f"BROKEN='{self.broken}' ta {words}" + f", killed at statement {kill_at}" * bool(kill_at))
        if kill_at is None:
            outcome = self.project.ta(words, exit=None, env=env)
            assert outcome.code in (0, 1), outcome.output
            self.log.append(f"    {outcome.statuses}")
        else:
            env["DBT_PROFILES_DIR"] = str(self.project.root)
            process = PROCESSES.Process(target=_run_until, args=(kill_at, words, self.project.root, env))
            process.start()
            process.join()
            assert process.exitcode in (0, -signal.SIGKILL)
            self.met["kills"] += bool(process.exitcode)
            wait_for_other_sessions(self.project)
        before, self.rows = self.rows, self.read()
        for name in PARENTS:
            try:
                self.judge(name, command, outcome, before[name])
            except AssertionError as error:
                error.add_note(f"{name} had {_shown(before[name])}\nand has {_shown(self.rows[name])}")
                error.add_note(outcome.output if outcome else "")
                raise
        return outcome

    def read(self):
        rows = dict.fromkeys(PARENTS) | {name: Counter() for name in self.project.relations() if name in PARENTS}
        current = defaultdict(lambda: "true", versions="dbt_valid_to is null")
        queries = [
            f"select '{name}', {COLUMNS}, {current[name]} from analytics.{name}"
            for name in rows
            if rows[name] is not None
        ]
        for name, *row in self.project.sql(" union all ".join(queries)) if queries else ():
            rows[name][Row(*row)] += 1
        return rows

    # The verdict.

    def judge(self, name, command, outcome, old):
        now = self.rows[name]
        status = outcome.statuses.get(name) if outcome else "killed" if name in command.selected else None
        self.met[status] += 1
        if status in ("error", "partial success"):
            self.judge_failure(name, _messages(outcome)[name])
        if status in (None, "skipped") or (status == "error" and name not in PARTITIONED):
            assert now == old, "It was not built, and has changed."
            return
        assert now is not None or (old is None and status != "success"), "It is gone."

        parent, is_done = PARENTS[name], status == "success"
        # What a view shows is partial only if the view is.
        on_partial_parent = self.partial.get(parent) if name != "staged" else None
        may_be_partial = name in self.partial and old in self.trial_rows[name]
        has_history = name in KEEPERS and old is not None and not may_be_partial
        if command.verb == "build" and name not in ("staged", "versions") and name not in self.partial:
            is_new_fault = not self.is_bad(old) and self.is_bad(now)
            assert old is None or not is_new_fault, "Rows that fail a test were published."

        if has_history and (command.trial or on_partial_parent):
            assert now == old, "A trial's rows have replaced stored ones."
        elif command.trial:
            is_known = name not in KEEPERS or old is None or self.partial.get(name)
            self.note_partial(name, old, is_done, is_certain=bool(is_known) and name != "listed")
        else:
            self.judge_rows(name, command, old, status, may_be_partial)
            if on_partial_parent is not None and not has_history:
                self.note_partial(name, old, is_done, is_certain=on_partial_parent and old is None)
            elif is_done or now != old:
                self.partial.pop(name, None)
            elif name in self.partial and status != "error":
                self.doubt([name])

    def note_partial(self, name, old, is_done, *, is_certain):
        if is_done or self.rows[name] != old:
            self.partial[name] = is_certain
        elif not self.partial.get(name):
            self.doubt([name])
        self.trial_rows[name].append(self.rows[name])

    def judge_rows(self, name, command, old, status, may_be_partial):
        now, is_done = self.rows[name], status == "success"
        given = Counter(self.source) if PARENTS[name] == "t" else self.rows[PARENTS[name]]
        refresh = command.refresh and name != "versions"
        starts = [None] if refresh or (may_be_partial and self.partial[name]) else [old, *[None] * may_be_partial]
        if now == old and not is_done:
            fits = True
        elif name not in PARTITIONED:
            fits = any(now == rules.built(name, start, given) for start in starts)
        else:
            is_plain = name != "regional" and not command.years
            all_or_nothing = refresh and old is not None and not may_be_partial
            options = {"asked": command.asked(name), "catches_up": is_plain, "released": self.released[name]}
            fits = any(
                rules.slices_fit(name, start, given, now, finished=is_done or all_or_nothing, **options)
                for start in starts
            )
        assert fits, f"These are the wrong rows, given {_shown(given)}"
        if name in PARTITIONED and not (is_done or refresh):
            self.released[name] |= {row for row in old or () if rules.slice_of(name, row) in command.asked(name)}

    def judge_failure(self, name, message):
        """Every failure needs a cause that the history has given."""
        lineage = [name, *rules.ancestors(name)]
        if REFUSAL in message:
            assert REMEDY.search(message) and any(each in self.partial for each in lineage), message
        elif "not published" in message:
            self.met["held back"] += 1
            assert self.forbidden and not self.is_bad(self.rows[name]), message
        else:
            lacks_parent = any(self.rows[each] is None for each in lineage[1:])
            assert lacks_parent or (self.broken and "no_such_column" in message), message

    def is_bad(self, rows):
        return any(row.v in self.forbidden for row in rows or ())


def _values(row):
    return f"{row.id}, {row.v}, '{row.ts}', '{row.region}', {row.gen}"


def _shown(rows):
    return rows and [f"{row.ts.year} {row.region} {row.id}={row.v}" for row in sorted(rows.elements())]


def _messages(outcome):
    return {result["unique_id"].split(".")[2]: result["message"] or "" for result in outcome.results}


def _copy_of_ledger(schema, to):
    copies = (f"create table {to}.{name} as select * from {schema}.{name}" for name in sorted(LEDGER_TABLES))
    return f"drop schema if exists {to} cascade; create schema {to}; {'; '.join(copies)}"


def live_through(project, seed, steps):
    """Gives how often each kind of event was met. A failure carries the history that led to it."""
    history = History(project, seed)
    try:
        history.live(steps)
    except Exception as error:
        error.add_note("\n".join([f"The history of seed {seed}:", *history.log]))
        raise
    return history.met


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("warehouses", nargs="*", default=["duckdb", "postgres"])
    parser.add_argument("--seeds", type=int, default=20, help="how many, on each warehouse")
    parser.add_argument("--first", type=int, default=random.randrange(10**6), help="the first seed")
    parser.add_argument("--steps", type=int, default=15, help="of each history")
    options, met = parser.parse_args(), Counter()
    for seed in range(options.first, options.first + options.seeds):
        for warehouse in options.warehouses:
            with new_project(warehouse) as project:
                try:
                    met += live_through(project, seed, options.steps)
                    print(f"{warehouse}, seed {seed}: right", flush=True)
                except AssertionError:
                    met["wrong histories"] += 1
                    print(f"{warehouse}, seed {seed}: WRONG\n{traceback.format_exc()}", flush=True)
    print(dict(met))
    sys.exit(bool(met["wrong histories"]))


if __name__ == "__main__":
    main()
