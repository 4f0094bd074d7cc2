"""Files that dbt reads and we do not. No result depends on them, so they only give a warning."""

from transform_assets.project.parsing.parser import Parser


def warn_of_ignored_files(parser: Parser) -> None:
    project = parser.project
    reasons = {}
    if (project.root / "catalogs.yml").exists():
        reasons["catalogs.yml"] = f"{project.target.type} has no catalog integrations"
    for folder in parser.project_files[project.name].texts("osi-paths") or ("osi", "OSI"):
        if any((project.root / folder).rglob("*.json")):
            reasons[folder] = "OSI documents are not supported, so their semantic models are not in the manifest"
    for name, reason in reasons.items():
        project.warn("UnsupportedFile", f"{name} is not read: {reason}.")
