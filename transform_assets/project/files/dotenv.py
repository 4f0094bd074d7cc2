"""Reading a project's .env."""

import io
from pathlib import Path

from transform_assets.core.environment import Environment, shell_variables
from transform_assets.project.files.source_files import read_text


def environment(start: Path) -> Environment:
    """The shell's variables, over the nearest .env at or above `start`."""
    shell = shell_variables()
    file = next(filter(Path.is_file, (folder / ".env" for folder in (start, *start.parents))), None)
    return Environment(shell, _read(file, shell) if file else {})


def _read(file: Path, shell: dict[str, str]) -> dict[str, str]:
    """python-dotenv would fill in `${NAME}` from the process, which may hold another project's variables just now."""
    from dotenv.main import DotEnv
    from dotenv.variables import parse_variables

    values: dict[str, str] = {}
    for name, text in DotEnv(None, stream=io.StringIO(read_text(file, str(file)))).parse():
        if text is not None and "=" not in name:
            known = values | shell
            values[name] = "".join(part.resolve(known) for part in parse_variables(text))
    return values
