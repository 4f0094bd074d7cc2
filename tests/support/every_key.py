"""The project of every_key.yml, and copies of it with one value changed."""

import copy
from pathlib import Path

import yaml

FILES = yaml.safe_load((Path(__file__).parent / "every_key.yml").read_text())
REMOVED = object()
WRONG_VALUES = (REMOVED, None, True, -1, 1.5, "", "x y", "{{ nope }}", [], ["x"], [[1]], [{"x": 1}], {}, {1: [2]})


def text_of(content):
    return content if isinstance(content, str) else yaml.dump(content, Dumper=yaml.CSafeDumper, sort_keys=False)


def lay_out(root, files=FILES):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text_of(content))


def places(value=FILES, keys=()):
    """The way to every value of every YAML file, starting with the file's name."""
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        if keys:
            yield (*keys, key)
        if isinstance(item, dict | list):
            yield from places(item, (*keys, key))


def changed(place, value, files=FILES):
    """The one file that differs."""
    files = holder = {place[0]: copy.deepcopy(files[place[0]])}
    for key in place[:-1]:
        holder = holder[key]
    if value is REMOVED:
        del holder[place[-1]]
    else:
        holder[place[-1]] = value
    return files
