import csv
import io
import random
from datetime import date, datetime
from decimal import Decimal

import pytest

from transform_assets.core.errors import DataError
from transform_assets.warehouses.seeds import Seed

TIMESTAMP = "timestamp without time zone"


@pytest.fixture
def read(tmp_path):
    def read(content, delimiter=",", **column_types):
        file = tmp_path / "s.csv"
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return Seed(file, column_types=column_types, delimiter=delimiter, bare_decimal=(18, 3))

    return read


def column(cells):
    return "id,v\n" + "".join(f'{number},"{cell}"\n' for number, cell in enumerate(cells))


def values(seed):
    return [row[-1] for row in seed.rows()]


@pytest.mark.parametrize(
    ("cells", "dtype", "expected"),
    [
        (["1", " -2 ", "", "null", "NULL"], "integer", [1, -2, None, None, None]),
        (["", ""], "integer", [None, None]),
        (["12.0", "1.2e3"], "integer", [12, 1200]),
        (["3000000000"], "bigint", [3000000000]),
        (["9" * 25], "numeric(38,0)", [int("9" * 25)]),
        (["2.5", "3", ".5", "1e-3"], "float8", [2.5, 3, 0.5, 0.001]),
        (["0.30000000000000004", "40.712775999999998"], "float8", [0.1 + 0.2, 40.712776]),
        (["1.5", "Infinity"], "float8", [1.5, float("inf")]),
        (["12345678901234567.89", "1"], "numeric(38,2)", [Decimal("12345678901234567.89"), 1]),
        (["1,234.5", "7"], "float8", [1234.5, 7]),
        (["TRUE", "false"], "boolean", [True, False]),
        (["2024-03-04", "2024-3-5"], "date", [date(2024, 3, 4), date(2024, 3, 5)]),
        (["2024-03-04 10:30:00"], TIMESTAMP, [datetime(2024, 3, 4, 10, 30)]),
        (["2024-03-04T10:30:00.25Z"], TIMESTAMP, [datetime(2024, 3, 4, 10, 30, 0, 250000)]),
        (["2024-01-01T23:00-05:00"], TIMESTAMP, [datetime(2024, 1, 2, 4)]),
    ],
)
def test_ordinary_columns_get_a_type_that_keeps_their_values(read, cells, dtype, expected):
    seed = read(column(cells))
    assert (seed.types["v"], values(seed)) == (dtype, expected)


@pytest.mark.parametrize(
    "cells",
    [
        ["00742", "10001"],
        ["12_34"],
        ["+4930123"],
        ["1,5"],
        ["1,234"],
        ["$5", "5%"],
        ["12E3"],
        ["Nan", "inf"],
        ["9" * 45],
        ["1e999"],
        ["yes", "no"],
        ["2024-02-30"],
        ["0000-00-00"],
        ["03/04/2024"],
        ["2024-03-04T10:30:00.123456789"],
        [" padded "],
    ],
)
def test_what_a_type_would_change_stays_text(read, cells):
    seed = read(column(cells))
    assert (seed.types["v"], values(seed)) == ("text", cells)


def test_the_whole_file_decides_the_type_and_a_note_names_the_odd_cell(read):
    seed = read(column([*range(30_000), "n/a"]))
    assert seed.types == {"id": "integer", "v": "text"}
    assert "'n/a' on line 30002" in seed.notes[0]


@pytest.mark.parametrize(
    "content",
    [
        "\ufeffid,price,city\r\n1,1234.5,Köln\r\n2,12.25,Graz",
        "id,price,city\r1,1234.5,Köln\r2,12.25,Graz\r",
        "\nid,price,city\r\n1,1234.5,Köln\n\n  \n2,12.25,Graz\n,,\n\n",
        "id, price, city\n1, 1234.5, Köln\n2, 12.25, Graz\n",
        "id ,price ,city \n1,1234.5,Köln\n2,12.25,Graz\n",
        "id,price,city,\n1,1234.5,Köln,\n2,12.25,Graz,\n",
        '"id","price","city"\n"1","1234.5","Köln"\n"2","12.25","Graz"\n',
        "id\tprice\tcity\n1\t1234.5\tKöln\n2\t12.25\tGraz\n",
        "id;price;city\r\n1;1234,5;Köln\r\n2;12,25;Graz\r\n;;\r\n\r\n",
        "sep=;\nid;price;city\n1;1.234,5;Köln\n2;12,25;Graz\n",
        "id;price;city\n1;1\u00a0234,5;Köln\n2;12,25;Graz\n",
    ],
)
def test_a_file_as_people_save_it_reads_as_a_clean_one(read, content):
    seed = read(content)
    assert seed.types == {"id": "integer", "price": "float8", "city": "text"}
    assert seed.rows() == [(1, 1234.5, "Köln"), (2, 12.25, "Graz")]


def test_a_point_groups_thousands_only_beside_decimal_commas(read):
    assert read("a;b\n1.234;x\n").rows() == [(1.234, "x")]
    assert read("a;b\n1.234;2,5\n").rows() == [(1234, 2.5)]
    assert read("a;b\n1,234;x\n").rows() == [("1,234", "x")]


def test_rows_of_nulls_between_rows_are_kept(read):
    assert read("a,b\n1,2\n,\n3,4\n").rows() == [(1, 2), (None, None), (3, 4)]
    assert read("a\n1\n\n3\n\n").rows() == [(1,), (None,), (3,)]


def test_nameless_row_numbers_and_repeated_names_are_named_as_dbt_does(read):
    assert list(read(",x,x\n0,1,2\n").types) == ["a", "x", "x_2"]


def test_a_row_may_leave_out_its_last_cells(read):
    seed = read('id,plan,note\n1,"two\nlines",old\n2,paid\n\n  \n,,\n,x\n3\n4,a,b\n')
    assert [tuple(row) for row in seed.rows()] == [
        (1, "two\nlines", "old"),
        (2, "paid", None),
        (None, None, None),
        (None, "x", None),
        (3, None, None),
        (4, "a", "b"),
    ]


@pytest.mark.parametrize(
    ("content", "line", "says"),
    [
        ("id,name\n2,b\n3,c,extra\n4,d\n", 3, "more values"),
        ('id,name\n1,"two\nlines"\n\n3\n4,d,e\n', 6, "more values"),
        ('id,name\n1,a\n2,"open\n3,c\n', 3, "quote"),
        ("Sales report\n\nid,name\n1,a\n", 3, "titles"),
        ("Sales report,,\nid,name,city\n1,a,b\n", 1, "no name"),
        ("id,name\n1,a\n2,Köln\n".encode("cp1252"), 3, "UTF-8"),
        ("", 1, "no column names"),
    ],
)
def test_a_broken_file_is_refused_with_its_line(read, content, line, says):
    with pytest.raises(DataError, match=says) as refusal:
        read(content)
    assert refusal.value.line == line


@pytest.mark.parametrize(
    ("dtype", "cells", "expected"),
    [
        ("date", ["25/03/2024", "04/03/2024"], ["2024-03-25", "2024-03-04"]),
        ("date", ["3/25/2024", "3/4/2024"], ["2024-03-25", "2024-03-04"]),
        ("date", ["04.03.2024", "2024/03/05", "6 Mar 2024"], ["2024-03-04", "2024-03-05", "2024-03-06"]),
        ("date", ["March 7, 2024", "20240308", "2024-03-09 00:00:00"], ["2024-03-07", "2024-03-08", "2024-03-09"]),
        ("date", ["03/03/2024"], ["2024-03-03"]),
        ("timestamp", ["3/25/2024 1:05 PM", "2024-01-01 23:00:00-05"], ["2024-03-25 13:05:00", "2024-01-02 04:00:00"]),
        ("timestamptz", ["2024-01-01 10:00", "2024-01-01T10:00+01"], ["2024-01-01 10:00:00", "2024-01-01 09:00:00+00"]),
        ("integer", ["007", "12.0"], ["7", "12"]),
        ("varchar(5)", ["1.50", "true"], ["1.50", "true"]),
        ("boolean", ["Y", "0", ""], ["true", "false", None]),
    ],
)
def test_a_declared_type_admits_every_spelling_with_one_meaning(read, dtype, cells, expected):
    assert values(read(column(cells), v=dtype)) == expected


@pytest.mark.parametrize(
    ("dtype", "cells"),
    [
        ("date", ["01/01/2024", "03/04/2024"]),
        ("date", ["3/25/2024", "25/3/2024"]),
        ("date", ["2024-01-01", "25/03/24"]),
        ("date", ["2024-01-01", "45355"]),
        ("date", ["2024-01-01", "2024-01-02 13:30:00"]),
        ("integer", ["1", "2.6"]),
        ("integer", ["1", "3000000000"]),
        ("numeric(5,2)", ["1.25", "1.255"]),
        ("float", ["1", "1,234"]),
        ("boolean", ["true", "maybe"]),
    ],
)
def test_a_cell_that_a_declared_type_would_change_is_named(read, dtype, cells):
    with pytest.raises(DataError) as refusal:
        read(column(cells), v=dtype)
    assert f"'{cells[1]}' on line 3, in the column 'v'" in str(refusal.value)


def test_random_numbers_and_texts_reach_the_warehouse_unchanged(project):
    rng = random.Random(11)

    def number(digits, scale):
        return str(Decimal(rng.randrange(-(10**digits), 10**digits)).scaleb(-scale))

    def text():
        return "t" + "".join(rng.choices([*"ab ,;\"'\n\t\\%é東", "\\N", "\\.", "{{ x }}"], k=rng.randrange(8)))

    shapes = [(rng.randrange(1, 28), rng.randrange(6)) for _ in range(10)]
    rows = [[index, text(), *(number(*shape) for shape in shapes)] for index in range(200)]
    rows[0][1], rows[1][1] = "\\N", "\\."
    file = io.StringIO()
    csv.writer(file, lineterminator="\n").writerows([["id", "words", *(f"n{i}" for i in range(10))], *rows])
    project.write({"seeds/s.csv": file.getvalue().encode()}).ta("seed")
    stored = project.sql("select * from analytics.s order by id")
    assert [[*row[:2], *(Decimal(str(n)) for n in row[2:])] for row in stored] == [
        [*row[:2], *map(Decimal, row[2:])] for row in rows
    ]


def test_configs_and_types_in_the_warehouse(project):
    config = {"+column_types": {"zip": "varchar(8)", "exact": "numeric"}, "+delimiter": "|", "+quote_columns": False}
    project.write({"dbt_project.yml": f"name: shop\nprofile: shop\nseeds: {config}\n"})
    project.write({"seeds/s.csv": "ID|zip|exact|price|day|ok\n1|10001|0.12345|2.5|2024-03-04|true\n"})
    assert project.ta("seed").results[0]["adapter_response"]["rows_affected"] == 1
    assert project.sql("select id, zip, exact, price, day + 1, ok from analytics.s") == [
        (1, "10001", Decimal("0.12345"), 2.5, date(2024, 3, 5), True)
    ]


def test_the_table_follows_the_file_and_keeps_its_views(project):
    project.write({"seeds/s.csv": "id,low,high\n1,10,99\n"}).ta("seed")
    project.sql("create view raw.handmade as select low, high from analytics.s")
    project.write({"seeds/s.csv": "id,high,low\n1,99,10.5\n"}).ta("seed")
    assert project.sql("select * from raw.handmade") == [(10.5, 99)]

    outcome = project.write({"seeds/s.csv": "id,high,low\n2,1,1\n3,1,1,extra\n"}).ta("seed", exit=1)
    assert "s.csv" in outcome.output
    assert "line 3" in outcome.output
    assert project.sql("select * from raw.handmade") == [(10.5, 99)]


def test_a_table_with_the_same_columns_is_refilled_and_so_keeps_its_indexes(project):
    project.write({"seeds/s.csv": "id\n1\n"}).ta("seed")
    project.sql("create unique index one_each on analytics.s (id)")
    project.write({"seeds/s.csv": "id\n1\n2\n"}).ta("seed")
    project.write({"seeds/s.csv": "id\n3\n3\n"}).ta("seed", exit=1)
    assert project.sql("select id from analytics.s order by 1") == [(1,), (2,)]
    if project.type == "postgres":  # there a rebuild, too, keeps an index that was made by hand
        assert "drop index analytics.one_each" in project.ta("seed --full-refresh", exit=1).output
        project.sql("drop index analytics.one_each")
    project.ta("seed --full-refresh")
    assert project.sql("select id from analytics.s") == [(3,), (3,)]


def test_a_project_may_load_the_rows_its_own_way(project):
    macro = """
        {% macro load_csv_rows(model, agate_table) %}
          {{ return(dbt.default__load_csv_rows(model, agate_table.order_by('n').limit(2))) }}
        {% endmacro %}
    """
    project.write({"macros/m.sql": macro, "seeds/s.csv": "n,note\n3,c\n1,100%s\n2,it's\n"}).ta("seed")
    assert project.sql("select * from analytics.s order by 1") == [(1, "100%s"), (2, "it's")]


@pytest.mark.parametrize("delimiter", ["", "||", '"'])
def test_a_delimiter_that_cannot_work_is_refused(read, delimiter):
    with pytest.raises(DataError, match="must be one character, and no quote"):
        read("a,b\n1,2\n", delimiter)


def test_a_file_that_has_gone_is_named(tmp_path):
    with pytest.raises(DataError, match="cannot be read: No such file"):
        Seed(tmp_path / "gone.csv", column_types={}, delimiter=",", bare_decimal=(18, 3))
