"""Changes to the text of a YAML file that leave its comments and its layout as they were typed."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml

from tracegold.cases.yamlfile import Loader

COMMENT = re.compile(r"#[^\r\n]*")
UNUSUAL_BREAK = re.compile("[\r\x85\u2028\u2029]")  # Only double quotes keep these as they are.


class TextChange(NamedTuple):
    """New text for a stretch of the old."""

    start: int
    end: int
    text: str


class _Dumper(yaml.SafeDumper):
    """Quotes a text if our loader would read it as something else, and writes one of several lines as a block."""

    yaml_implicit_resolvers = Loader.yaml_implicit_resolvers

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_str(self, data: str) -> yaml.ScalarNode:
        style = '"' if UNUSUAL_BREAK.search(data) else "|" if "\n" in data else None
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)


_Dumper.add_representer(str, _Dumper.represent_str)


def dump(value: Any) -> str:
    return yaml.dump(value, Dumper=_Dumper, allow_unicode=True, sort_keys=False, width=100)


def _inline(value: Any) -> str:
    """A value on one line, in a form that is valid anywhere."""
    options: dict[str, Any] = {"default_flow_style": True, "allow_unicode": True, "sort_keys": False, "width": 10**9}
    style = '"' if isinstance(value, str) else None
    text: str = yaml.dump([value], Dumper=yaml.SafeDumper, default_style=style, **options)
    return text.strip()[1:-1]


def applied(text: str, changes: list[TextChange]) -> str:
    for start, end, new in sorted(set(changes), reverse=True):
        text = text[:start] + new + text[end:]
    return text


def _tokens(text: str) -> list[Any]:
    """The tokens that take up room in the text."""
    tokens: list[Any] = list(yaml.scan(text, Loader))
    return [token for token in tokens if token.end_mark.index > token.start_mark.index]


def lines_of(text: str, node: Any) -> tuple[int, int]:
    """The start and the end of the whole lines that a node is written on, without the comments that follow it."""
    last = max(token.end_mark.index for token in _tokens(text) if token.start_mark.index < node.end_mark.index)
    return text.rfind("\n", 0, node.start_mark.index) + 1, text.find("\n", last - 1) + 1 or len(text)


def comments(text: str) -> Iterator[re.Match[str]]:
    done = 0
    for token in _tokens(text):
        yield from COMMENT.finditer(text, done, token.start_mark.index)
        done = token.end_mark.index
    yield from COMMENT.finditer(text, done)


def changes(text: str, node: yaml.Node, old: Any, new: Any) -> Iterator[TextChange]:
    """The smallest changes that make a node, which holds `old`, hold `new`. A mapping may gain keys at its end."""
    if old == new:
        return
    if isinstance(old, dict) and isinstance(new, dict) and len(new) >= len(old):
        pairs = {key.value: (key, item) for key, item in node.value}.values()  # A key wins over a merged one.
        for nodes, was, now in zip(pairs, old.items(), new.items(), strict=False):
            for part in zip(nodes, was, now, strict=True):
                yield from changes(text, *part)
        if len(new) > len(old):
            yield _added(text, node, dict(list(new.items())[len(old) :]))
    elif isinstance(old, list) and isinstance(new, list) and len(new) == len(old):
        for part in zip(node.value, old, new, strict=True):
            yield from changes(text, *part)
    else:
        yield _replaced(text, node, new)


def _replaced(text: str, node: Any, new: Any) -> TextChange:
    start = node.start_mark.index
    is_block = not isinstance(node, yaml.ScalarNode) and not node.flow_style
    end = lines_of(text, node)[1] if is_block else node.end_mark.index
    indent = "  " if is_block else ""  # A block's list may stand under its key, which a list in brackets may not.
    return TextChange(start, start + len(text[start:end].rstrip()), indent + _inline(new))


def _added(text: str, mapping: Any, more: dict[str, Any]) -> TextChange:
    entries = [f"{key}: {_inline(item)}" for key, item in more.items()]
    if mapping.flow_style:
        *_, last, _ = (token for token in _tokens(text) if token.start_mark.index < mapping.end_mark.index)
        comma = " " if isinstance(last, yaml.FlowEntryToken | yaml.FlowMappingStartToken) else ", "
        return TextChange(last.end_mark.index, last.end_mark.index, comma + ", ".join(entries))
    end = lines_of(text, mapping)[1]
    indent = " " * mapping.value[-1][0].start_mark.column
    return TextChange(end, end, "".join(f"{indent}{entry}\n" for entry in entries))
