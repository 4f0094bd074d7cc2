"""From any failure inside a template to one error with its file, line and macro."""

import re
from collections.abc import Callable, Iterable
from traceback import walk_tb

from transform_assets.core.errors import TaError, TemplateError, did_you_mean
from transform_assets.graph.nodes import Macro
from transform_assets.templating.jinja.literal import place_in


def explain(
    error: Exception,
    path: str | None,
    source: str = "",
    first_line: int = 1,
    *,
    path_of: Callable[[Macro], str] = lambda macro: macro.original_file_path,
    known_names: Callable[[], Iterable[str]] = tuple,
) -> TaError:
    """Call it once, where the error leaves templating. `source` is the text that starts at `first_line` of `path`."""
    places = _places(error)
    explained = error if isinstance(error, TaError) else _translate(error, known_names)
    line = next((first_line + at - 1 for origin, at in places if origin == source), None)
    explained.at(path, line)
    if macros := [(origin, at) for origin, at in places if isinstance(origin, Macro)]:
        macro, at = macros[-1]
        explained.message += f"\nIn the macro {macro.name} ({path_of(macro)}:{macro.line + at - 1})."
    return explained


def _places(error: Exception) -> list[tuple[Macro | str, int]]:
    """The templates that were running and the line in each, outermost first."""
    places = []
    for frame, code_line in walk_tb(error.__traceback__):
        if "origin" in frame.f_globals and "debug_info" in frame.f_globals:
            pairs = [pair.split("=") for pair in frame.f_globals["debug_info"].split("&") if pair]
            line = next((int(line) for line, start in reversed(pairs) if int(start) <= code_line), 1)
            places.append((frame.f_globals["origin"], line))
        elif place := place_in(frame):
            places.append(place)
    if origin := getattr(error, "origin", None):
        places.append((origin, getattr(error, "lineno", 1)))
    return places


def _translate(error: Exception, known_names: Callable[[], Iterable[str]]) -> TemplateError:
    from jinja2 import TemplateSyntaxError, UndefinedError

    if isinstance(error, TemplateSyntaxError):
        return TemplateError(f"The Jinja is not valid: {error.message}")
    if isinstance(error, UndefinedError):
        name = str(error).rstrip("'").split("'")[-1] if str(error).endswith("'") else str(error).split("'")[1:2]
        missing, known = "".join(name), list(known_names())
        in_package = next((f"Did you mean '{each}'?" for each in known if each.endswith(f".{missing}")), None)
        hint = in_package or did_you_mean(missing, (each for each in known if "." not in each))
        text = re.sub(r"'transform_assets\.[\w.]*\.(\w+) object'", r"The \1", str(error))
        text = text.replace("PackageMacros has no attribute", "package has no macro")
        return TemplateError(f"{text}.", hint=hint or "Check its spelling; a package's macros need `ta deps`.")
    if isinstance(error, OverflowError) and "MAX_RANGE" in str(error):
        return TemplateError("range() is longer than the limit of 100,000.", hint="Make the series in SQL.")
    if isinstance(error, RecursionError) or (isinstance(error, SyntaxError) and "too many" in str(error)):
        return TemplateError(
            "The template nests too deeply.", hint="Flatten it, or look for a var or macro that refers to itself."
        )
    if isinstance(error, TypeError) and re.search(r"\bargument|^keywords", str(error)):
        cause = re.sub(r"^[\w.<>]+\.(?=\w+\(\))", "", str(error))
        return TemplateError(
            f"The arguments do not fit: {cause}.", hint="Compare them with what the macro or test takes."
        )
    if isinstance(error, MemoryError):
        return TemplateError("The template makes more than fits into memory.", hint="Look for a loop without an end.")
    return TemplateError(f"{type(error).__name__}: {error}")
