"""What the checks of the judge print."""

from typing import Any

from tracegold.llm.prices import dollars
from tracegold.util.text import count, one_line, some
from tracegold.views.terminal import note, say, table, warn

COLOURS = {"pass": "green", "clear": "green", "fail": "red", "found": "red"}
MOST_CASES_NAMED = 5


def _ruling(detail: dict[str, Any]) -> None:
    say(f"\npaid now: {dollars(detail['paid'])}")
    say(detail["summary"], COLOURS.get(detail["status"], "yellow"), bold=True)


def _rate(rate: dict[str, float] | None) -> str:
    return f"{rate['rate']:.1%} ({100 * rate['low']:.0f}-{rate['high']:.0%})" if rate else "no labels"


def _rubric(criterion: str, cases: list[str]) -> None:
    say(f'  "{one_line(criterion)}" ({some(cases, MOST_CASES_NAMED)})')


def calibration(detail: dict[str, Any]) -> None:
    """The disagreements come first, since a long list would push the figures off the screen."""
    for row in detail["disagreements"]:
        verdicts = ", ".join(f"{name} {verdict}" for name, verdict in row["verdicts"].items())
        mended = row["verdicts"]["ladder"] == row["human"]
        say(f"{row['label']}: human {row['human']}; {verdicts}", None if mended else "red")
        say(f"  rubric: {one_line(row['criterion'])}\n  judge:  {one_line(row['reason'])}")
    if detail["disagreements"]:
        say()
    labels, passes = detail["labels"], detail["human_passes"]
    worth = f", weighted, as informative as {detail['effective_labels']:.0f} equal ones" if detail["weighted"] else ""
    say(f"{count(labels, 'label')}: {passes} pass, {labels - passes} fail{worth}")
    say("; ".join(f"{judge['name']} is {judge['model']}" for judge in detail["judges"][:-1]) + ". Intervals are 95%.")
    rows: list[list[object]] = [["judge", "agreed", "agreement", "true pass", "true fail", "kappa", "errors", "cost"]]
    for judge in detail["judges"]:
        rates = [_rate(judge[name]) for name in ("agreement", "true_pass", "true_fail")]
        kappa = "-" if judge["kappa"] is None else f"{judge['kappa']:z.2f}"
        rows.append(
            [judge["name"], f"{judge['agreed']}/{labels}", *rates, kappa, judge["errors"], dollars(judge["cost"])]
        )
    table(rows)
    _ruling(detail)
    for line in detail["warnings"]:
        warn(f"{line}.")


def audit(detail: dict[str, Any]) -> None:
    for probe in detail["probes"]:
        say(f"{probe['name']:17}", bold=True, end="")
        say(f"{probe['status']:12}", COLOURS.get(probe["status"], "yellow"), end="")
        say(probe["summary"])
        for hit in probe["hits"]:
            say(f"  {hit['case_id']}: {one_line(hit['reason'])}")
    if detail["rewrite"]:
        say("\nRubrics to rewrite:", bold=True)
    for row in detail["rewrite"]:
        _rubric(row["criterion"], row["cases"])
        say(f"    it {'; '.join(row['why'])}")
    _ruling(detail)
    if detail["stopped"]:
        note(f"tracegold: {detail['stopped']} Run `tracegold judge audit` again to go on.", "red")


def strict(detail: dict[str, Any]) -> None:
    say(f"run {detail['run_id']} against {detail['model']} alone; results are unchanged", bold=True)
    if rows := detail["disagreements"]:
        cells = [
            [
                row["case_id"],
                row["attempt"],
                row["ladder"],
                row["strict"],
                one_line(row["criterion"], 50),
                row["reason"],
            ]
            for row in rows
        ]
        table([["case", "attempt", "ladder", "strict", "criterion", "the strict judge's reason"], *cells])
    _ruling(detail)


def disputes(rows: list[dict[str, Any]]) -> None:
    if not rows:
        say("No rubric has divided a person and the judge in the last 7 days.")
        return
    say("Rubrics that a person and the judge disagreed on in the last 7 days:", bold=True)
    for row in rows:
        _rubric(row["criterion"], row["cases"])
        say(f"    {row['disagreed']} of {row['reviewed']} reviewed")
    say("Reword them, then try them on the stored answers with `tracegold grade`.")
