"""Groups and their owners."""

from typing import Any

from transform_assets.graph.nodes import Group
from transform_assets.project.files.entries import Entry
from transform_assets.project.parsing.parser import Parser


def read_groups(parser: Parser) -> None:
    groups = parser.project.groups
    for entry in parser.entries["groups"]:
        with parser.problems:
            package = entry.file.package.name
            if (other := groups.get(entry.name)) and other.package == package:
                message = f"The group '{entry.name}' is also defined in {other.original_file_path}."
                raise entry.error(message, hint="Rename or remove one of them.")
            group = Group(
                name=entry.name,
                package=package,
                original_file_path=entry.file.original_file_path,
                owner=read_owner(entry),
                description=entry.get("description", str),
                config={"meta": {}} | entry.mapping("config"),
            )
            groups.setdefault(entry.name, group)


def read_owner(entry: Entry) -> dict[str, Any]:
    owner = entry.child("owner")
    if not (owner.text("name") or owner.texts("email")):
        raise entry.error(f"'{entry.name}' needs an `owner` with a `name` or an `email`.", "owner")
    return {"email": None, "name": None} | owner.data
