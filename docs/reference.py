"""Builds the generated parts of the docs. Refresh them with: cog -rP -I docs docs/*.md"""

import click

from tracegold.cases.model import Case
from tracegold.cli import main
from tracegold.config import ModelSettings, Settings
from tracegold.util.jsontext import dumps


def commands(group=main, path="tracegold"):
    context = click.Context(group)
    for name in group.list_commands(context):
        command, words = group.get_command(context, name), f"{path} {name}"
        usage = command.get_help(click.Context(command, info_name=words, terminal_width=110))
        print(f"## {words}\n\n```text\n{usage}\n```\n")
        if isinstance(command, click.Group):
            commands(command, words)


def fields(model, heading="Key"):
    print(f"| {heading} | Default | Meaning |\n|---|---|---|")
    for name, field in model.model_fields.items():
        if field.description:
            empty = field.default in (None, [], {}, "") or field.default is False
            default = "required" if field.is_required() else "" if empty else f"`{dumps(field.default)}`"
            print(f"| `{name}` | {default} | {field.description} |")
    print()


def settings():
    print("## Top level\n")
    fields(Settings)
    sections = {
        f"`[{name}]`": field.annotation for name, field in Settings.model_fields.items() if not field.description
    }
    for title, model in (sections | {"A judge, as a table": ModelSettings}).items():
        print(f"## {title}\n\n{model.__doc__}\n")
        fields(model)


def case():
    fields(Case, "Field")
