"""A command's flags in run_results.json. A secret among them is recorded as its variable's name, for `retry`."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from transform_assets.core.secrets import MASK, SECRET_PREFIX, Secrets

FREE_TEXT = ("vars", "args", "sql")  # the flags whose values reach templates
_NUMBER = "number:"  # starts a placeholder whose value was a number
_PLACEHOLDER = re.compile(rf"{re.escape(MASK)}\(({SECRET_PREFIX}\w*)\)")


def without_secrets(arguments: Mapping[str, Any], env: Mapping[str, str]) -> dict[str, Any]:
    names = {value.strip(): name for name, value in env.items() if name.startswith(SECRET_PREFIX) and value.strip()}
    secrets = Secrets(names)
    any_secret = re.compile("|".join(map(re.escape, sorted(names, key=len, reverse=True))))

    def hide(value: Any) -> Any:
        if type(value) not in (str, int, float) or secrets.mask(str(value)) == str(value):
            return value
        marked = any_secret.sub(lambda found: f"{MASK}({names[found[0]]})", str(value))
        return marked if isinstance(value, str) else _NUMBER + marked

    return {name: _each(value, hide) if name in FREE_TEXT else value for name, value in arguments.items()}


def with_secrets(recorded: Any, env: Mapping[str, str]) -> Any:
    """A secret whose variable is not set any more stays masked."""

    def reveal(value: Any) -> Any:
        if not isinstance(value, str) or not _PLACEHOLDER.search(value):
            return value
        text = _PLACEHOLDER.sub(lambda mark: env.get(mark[1], "").strip() or MASK, value)
        number = re.fullmatch(rf"{_NUMBER}(-?[1-9]\d*(\.\d+)?|-?0(\.\d+)?)", text)
        return json.loads(number[1]) if number else MASK if value.startswith(_NUMBER) else text

    return _each(recorded, reveal)


def _each(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, Mapping):
        return {change(key): _each(item, change) for key, item in value.items()}
    return [_each(item, change) for item in value] if isinstance(value, list | tuple) else change(value)
