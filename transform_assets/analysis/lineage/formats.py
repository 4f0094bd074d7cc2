"""A column's trail as a tree, as JSON and as a Mermaid diagram."""

from collections.abc import Callable, Iterator

import orjson

from transform_assets.analysis.lineage.model import Origin
from transform_assets.analysis.lineage.trail import Trail

Label = Callable[[str], str]  # a node's name for people, from its unique id


def as_tree(trail: Trail, label: Label) -> str:
    lines: list[str] = []
    shown: set[Origin] = set()
    pending: list[tuple[Origin | str, str, str]] = [(trail.start, "", "")]
    while pending:
        item, branch, indent = pending.pop()
        if isinstance(item, str):
            lines.append(branch + item)
            continue
        hop = trail.hops[item]
        below: list[Origin | str] = [
            *hop.columns,
            *(f"exposure {label(key)}" for key in hop.exposures),
            *(f"not traced in {label(key)}: {reason}" for key, reason in hop.untraced.items()),
        ]
        repeated = item in shown and bool(below)
        shown.add(item)
        lines.append(f"{branch}{label(item.node)}.{item.column}{' (see above)' if repeated else ''}")
        for i, child in enumerate([] if repeated else reversed(below)):
            pending.append((child, indent + ("├── " if i else "└── "), indent + ("│   " if i else "    ")))
    return "\n".join(lines)


def as_json(trail: Trail, _: Label) -> str:
    hops = trail.hops.values()
    untraced = sorted({item for hop in hops for item in hop.untraced.items()})
    document = {
        **trail.start._asdict(),
        "direction": "downstream" if trail.downstream else "upstream",
        "edges": [{"from": source._asdict(), "to": target._asdict()} for source, target in sorted(_edges(trail))],
        "exposures": sorted({key for hop in hops for key in hop.exposures}),
        "untraced": [{"node": key, "reason": reason} for key, reason in untraced],
    }
    return orjson.dumps(document, option=orjson.OPT_INDENT_2).decode()


def as_mermaid(trail: Trail, label: Label) -> str:
    ids: dict[object, str] = {}
    lines = ["flowchart LR"]

    def box(key: object, text: str, shape: str = '["{}"]') -> str:
        if key not in ids:
            ids[key] = f"n{len(ids)}"
            escaped = "".join(c if c.isalnum() or c in " _.,:-" else f"#{ord(c)};" for c in text)
            lines.append(f"    {ids[key]}{shape.format(escaped)}")
        return ids[key]

    for at in trail.hops:
        box(at, f"{label(at.node)}.{at.column}")
    arrows = [f"{ids[source]} --> {ids[target]}" for source, target in _edges(trail)]
    for at, hop in trail.hops.items():
        for key in hop.exposures:
            arrows.append(f"{ids[at]} --> " + box(key, f"exposure {label(key)}", '(["{}"])'))
        for key, reason in hop.untraced.items():
            note = box((key, reason, "untraced"), f"not traced in {label(key)}: {reason}", '>"{}"]')
            arrows.append(f"{ids[at]} -.- {note}" if trail.downstream else f"{note} -.- {ids[at]}")
    return "\n".join(lines + [f"    {arrow}" for arrow in arrows])


def _edges(trail: Trail) -> Iterator[tuple[Origin, Origin]]:
    """In the direction in which data flows."""
    for at, hop in trail.hops.items():
        yield from ((at, other) if trail.downstream else (other, at) for other in hop.columns)


FORMATS = {"tree": as_tree, "json": as_json, "mermaid": as_mermaid}
