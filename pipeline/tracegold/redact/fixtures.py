"""Records of the test backend: read `--replace`, and look up the names under [redact.fixtures]."""

from collections.abc import Iterable
from typing import NamedTuple

from tracegold.errors import Problem
from tracegold.project import Project
from tracegold.redact.detect.field_names import label_kind, snake

# Nobody means a value of one of these kinds to stand for another, though a number may be taken for the wrong kind.
UNMISTAKABLE = ("email", "name")


class Fixture(NamedTuple):
    group: str  # Its key under [redact.fixtures], such as order_id.
    name: str
    value: str

    @property
    def full_name(self) -> str:
        return f"{self.group}.{self.name}"

    @property
    def kind(self) -> str | None:
        """The kind of value that its group's name implies."""
        kind = label_kind(self.group)
        return "name" if kind == "person" or snake(self.group) == "name" else kind


def parse_replace(flags: Iterable[str]) -> dict[str, str]:
    """Read each `--replace REAL=FIXTURE`."""
    replace = {}
    for flag in flags:
        real, _, fixture = map(str.strip, flag.partition("="))
        if not real or not fixture:
            raise Problem("--replace needs two values. Write it like --replace REAL=FIXTURE")
        replace[real] = fixture
    return replace


def configured(project: Project) -> list[Fixture]:
    """Every fixture in the config."""
    groups = project.settings.redact.fixtures.items()
    return [Fixture(group, name, str(value)) for group, named in groups for name, value in named.items()]


def of_kind(fixtures: list[Fixture], kind: str, field: str | None) -> list[Fixture]:
    """The fixtures that suit a value: those of its own field, as order_id for order_number, else those of its kind."""
    same_kind = [fixture for fixture in fixtures if kind in (fixture.kind, fixture.group)]
    first_word = snake(field or "").partition("_")[0]
    same_field = [fixture for fixture in fixtures if snake(fixture.group).partition("_")[0] == first_word]
    both = [fixture for fixture in same_field if fixture in same_kind]
    if kind == "id":  # There are many sorts of id, and only the field tells them apart.
        return both or same_field or same_kind
    return both or same_kind or same_field


def pick(named: list[Fixture], kind: str | None, field: str | None) -> str:
    """The value of the one fixture, of those with the same name, that suits a value of this kind."""
    suitable = of_kind(named, kind, field) if kind else []
    if not suitable:
        suitable = [fixture for fixture in named if kind not in UNMISTAKABLE or not fixture.kind]
    if len({fixture.value for fixture in suitable}) != 1:
        choices = " or ".join(fixture.full_name for fixture in named)
        raise Problem(
            f"--replace: cannot tell which fixture named {named[0].name} suits this {kind or 'value'}. "
            f"Name it in full, as {choices}, or give its value."
        )
    return suitable[0].value
