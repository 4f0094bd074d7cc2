"""The table of built-in macros, through which Python's calls go too."""

import pkgutil
from importlib import import_module

import pytest

from transform_assets import macros, sql
from transform_assets.build.materializations import BUILT_IN
from transform_assets.macros.materializations import MATERIALIZATIONS
from transform_assets.macros.table import builtins_for
from transform_assets.sql.builtin import Builtin


@pytest.mark.parametrize("warehouse_type", ["duckdb", "postgres"])
def test_each_built_in_macro_is_in_the_table(warehouse_type):
    names = [each.name for top in (sql, macros) for each in pkgutil.walk_packages(top.__path__, f"{top.__name__}.")]
    defined = {each.name for name in names for each in vars(import_module(name)).values() if isinstance(each, Builtin)}
    assert "create_table_as" in defined
    assert defined - builtins_for(warehouse_type).keys() == set()


def test_each_materialization_that_jinja_knows_has_its_code():
    assert BUILT_IN.keys() == MATERIALIZATIONS.keys()
