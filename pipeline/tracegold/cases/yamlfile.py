"""YAML read as JSON's values: `no`, `12:30`, `007` and `2027-01-02` stay the text that was typed."""

import re
from collections.abc import Iterator
from typing import Any, ClassVar

import yaml

from tracegold.errors import Problem
from tracegold.util import jsontext

MAX_EXPANSION = 100  # How many times its own size a file may grow through aliases.
SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"-?(?:0|[1-9][0-9]{0,30})",
    "float": r"-?(?:0|[1-9][0-9]{0,30})\.[0-9]+",
    "merge": r"<<",
}


class WrittenFloat(float):
    """A number that remembers its spelling, so that as a phrase 39.90 is not 39.9."""

    typed: str

    def __str__(self) -> str:
        return self.typed


def _float(_loader: yaml.SafeLoader, node: yaml.ScalarNode) -> WrittenFloat:
    number = WrittenFloat(node.value)
    number.typed = node.value
    return number


class Loader(yaml.SafeLoader):
    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        None: [(f"tag:yaml.org,2002:{tag}", re.compile(f"(?:{pattern})$")) for tag, pattern in SCALARS.items()]
    }
    yaml_constructors: ClassVar[dict[Any, Any]] = {
        tag: construct
        for tag, construct in yaml.SafeLoader.yaml_constructors.items()
        if tag is None or tag.rpartition(":")[2] in {*SCALARS, "str", "seq", "map"}
    } | {"tag:yaml.org,2002:float": _float}


def _require_unique_keys(mapping: yaml.MappingNode) -> None:
    seen = set()
    for key, _ in mapping.value:
        if isinstance(key, yaml.ScalarNode):
            if key.value in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value!r} appears twice", problem_mark=key.start_mark)
            seen.add(key.value)


def _size(node: yaml.Node, sizes: dict[int, int], depth: int = 0) -> int:
    """Measure a node with its aliases expanded. Raises for a repeated key, which would replace another."""
    if depth > jsontext.MAX_DEPTH:
        raise RecursionError
    if isinstance(node, yaml.ScalarNode):
        return 1 + len(node.value)
    if id(node) not in sizes:
        children = node.value
        if isinstance(node, yaml.MappingNode):
            _require_unique_keys(node)
            children = [part for pair in node.value for part in pair]
        sizes[id(node)] = 1 + sum(_size(child, sizes, depth + 1) for child in children)
    return sizes[id(node)]


def yaml_entries(text: str, name: str) -> Iterator[tuple[str, Any]]:
    """Yield each document, or each item of a document that is a list, with its place (`name:line`)."""
    return ((f"{name}:{node.start_mark.line + 1}", entry) for node, entry in yaml_nodes(text, name))


def yaml_nodes(text: str, name: str, first_line: int = 1) -> Iterator[tuple[yaml.Node, Any]]:
    """Yield each entry with its node, which knows where it is written. Errors count lines from `first_line`."""
    line = 1
    try:
        loader = Loader(text)
        while loader.check_node():
            document = loader.get_node()
            assert document
            if _size(document, {}) > MAX_EXPANSION * len(text):
                raise Problem(f"{name}: its aliases expand it more than {MAX_EXPANSION} times. Use fewer.")
            nodes = document.value if isinstance(document, yaml.SequenceNode) else [document]
            for node in nodes:
                line = node.start_mark.line + first_line
                entry = loader.construct_document(node)
                if entry is not None:
                    yield node, jsontext.map_text(entry, jsontext.encodable)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + first_line if error.problem_mark else line
        raise Problem(f"{name}:{line}: bad YAML: {error.problem}. Check the indentation and quotes.") from None
    except RecursionError:
        raise Problem(f"{name}:{line}: {jsontext.TOO_DEEP}, or an alias holds itself. Flatten it.") from None
    except (yaml.YAMLError, ValueError) as error:
        raise Problem(f"{name}:{line}: bad YAML: {error}. Fix that value.") from None
