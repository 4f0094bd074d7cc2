"""What can be told from the text of hooks and statements, where the catalog cannot tell it yet."""

import re
from fnmatch import fnmatchcase

from transform_assets.warehouses.postgres.replacing.attachments import Attachment
from transform_assets.warehouses.relation import Relation
from transform_assets.warehouses.state import WarehouseState

DEFINES = re.compile(r"\b(?:create|alter)\b", re.IGNORECASE)
_CREATED_VIEW = re.compile(
    r"\bcreate\s[\w\s]*?\b(?:view|function|procedure)\s+(?:if\s+not\s+exists\s+)?"
    r'((?:(?:"[^"]*"|\w+)\.)*(?:"[^"]*"|\w+))',
    re.IGNORECASE,
)
ALTERS_COLUMNS = re.compile(
    r"\balter\s+table\s[^;]*?\b(?:type\s|(?:add|drop|rename)\s+"
    r"(?!\s|(?:constraint|primary|unique|foreign|check|exclude|generated|not|default)\b))",
    re.IGNORECASE,
)
_BUILDS_STATEMENTS = re.compile(r"\bdo\b.*\bexecute\b", re.IGNORECASE | re.DOTALL)


def mentions(text: str, name: str) -> bool:
    return re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text, re.IGNORECASE) is not None


def creates(sql: str, dependent: Attachment) -> bool:
    """Whether the SQL creates this view or function. It may name it with a database, or without a schema."""
    full = f".{dependent.shape}".lower()
    names = (name.replace('"', "").lower().split(".")[-2:] for name in _CREATED_VIEW.findall(sql))
    return any(full.endswith("." + ".".join(parts)) for parts in names)


def models_at_stake(warehouse: WarehouseState, sql: str) -> list[Relation]:
    """The project's relations that a statement may attach something to."""
    if not DEFINES.search(sql):
        return []
    text, to_any = sql.lower(), _BUILDS_STATEMENTS.search(sql)
    nodes = warehouse.built_nodes.items()
    return [Relation.of(node) for key, node in nodes if to_any or (key[2].lower() in text and mentions(sql, key[2]))]


def may_alter_columns(warehouse: WarehouseState, relation: Relation) -> bool:
    """Whether a post-hook in the relation's transaction may add, drop, rename or retype a column."""
    return bool(ALTERS_COLUMNS.search(_with_macros(warehouse, _post_hooks(warehouse, relation, inside=True))))


def may_make_after_commit(warehouse: WarehouseState, relation: Relation, guard: Attachment) -> bool:
    """Whether a hook that runs after the relation's commit creates a policy, trigger or rule of this name."""
    hooks = [hook.raw_code for hook in warehouse.project.hooks.get("on-run-end", ())]
    code = _with_macros(warehouse, hooks + _post_hooks(warehouse, relation, inside=False))
    code = re.sub(r"\{\{[^{}]*\}\}", "*", code.lower())
    names = re.findall(rf'\bcreate\s[\w\s]*?\b{guard.kind}\s+("[^"]+"|[\w*]+)', code)
    return any(fnmatchcase(guard.name.lower(), name.strip('"')) for name in names)


def _post_hooks(warehouse: WarehouseState, relation: Relation, *, inside: bool) -> list[str]:
    node = warehouse.node_at(relation)
    hooks = node.config.hooks("post-hook") if node else []
    return [
        hook["sql"] for hook in hooks if (hook.get("transaction", True) and warehouse.begins_transactions) == inside
    ]


def _with_macros(warehouse: WarehouseState, hooks: list[str]) -> str:
    """The hooks' code, and that of the macros which they call, directly or not."""
    code, seen = list(hooks), set[str]()
    for text in code:  # it grows meanwhile
        called = set(re.findall(r"(\w+)\s*\(", text)) - seen
        seen |= called
        code += [macros[name].sql for macros in warehouse.project.macros.values() for name in called & macros.keys()]
    return ";\n".join(code)
