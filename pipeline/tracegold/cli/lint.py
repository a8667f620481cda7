import click

from tracegold.cli import options
from tracegold.util.text import count
from tracegold.views.terminal import say, say_json, warn


@click.command("lint")
@click.option("--schema", is_flag=True, help="Print a case's JSON Schema, for editors.")
@options.as_json
def command(schema: bool, as_json: bool) -> None:
    """Validate the golden set, and flag weak rubrics.

    Exits 2 if a case is invalid. Advice does not change the exit code.

    \b
    Example:
      tracegold lint
    """
    import json
    from collections import Counter

    from tracegold.cases import lint, store
    from tracegold.cases.model import Case

    if schema:
        say(json.dumps(Case.model_json_schema(), indent=2))
        return
    placed = store.load_placed(options.load_project())
    advice, tags = lint.advice(placed), Counter(tag for _, case in placed for tag in case.tags)
    judged = sum(bool(case.criteria) for _, case in placed)
    if as_json:
        say_json({"cases": len(placed), "judged": judged, "tags": tags, "warnings": advice})
        return
    for line in advice:
        warn(line)
    sets = "; tags: " + ", ".join(f"{tag} ({n})" for tag, n in tags.most_common()) if tags else ""
    say(f"{count(len(placed), 'case')} valid, {judged} with a rubric{sets}")
