"""Check a push: no personal data in any outgoing commit, then the smoke set."""

import glob
import os
import sys
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tracegold.cases import approvals
from tracegold.cases.leaks import LeakScan, golden_records, scan
from tracegold.cases.store import case_files, entries
from tracegold.config import Settings
from tracegold.environment import Environment
from tracegold.errors import Problem, Refused
from tracegold.history import db
from tracegold.ops.hook import raw_files
from tracegold.ops.hook.outgoing import Push, Version
from tracegold.project import Project
from tracegold.run import select
from tracegold.run.summary import RunSummary
from tracegold.util import files, jsontext, tasks
from tracegold.util.git import git
from tracegold.util.text import count, one_line

SHORTEST_SHA = 4
MOST_LISTED = 10
VOUCH = f"If a value is nobody's data, list it under [redact] keep in {files.CONFIG}."
UNTRACK = (
    "Take each file out with `git rm --cached`. If an outgoing commit added it, rewrite that commit with "
    "`git commit --amend` or `git rebase -i`."
)
REWRITE = (
    "Every commit is pushed, so a later one cannot fix it: rewrite it with `git commit --amend` or `git rebase -i`."
)


class LeakCheck(NamedTuple):
    """A check of the outgoing commits that found no leak."""

    commits: int
    changing_cases: int  # How many of them change cases or labels.


class SmokeRun(NamedTuple):
    outcome: RunSummary
    commits: list[str]  # The tips that are being pushed.
    mismatches: list[str]


def read_push(folder: Path, env: Environment, remote: str | None, lines: list[str]) -> Push:
    """Work out what is being pushed: from git's list of refs, else from pre-commit's variables, else HEAD."""
    top = git(folder, "rev-parse", "--show-toplevel")
    if not top:
        raise Problem("not in the working tree of a git repository. Push from a checkout.")
    if remote is None:
        remote = env.first("PRE_COMMIT_REMOTE_NAME")
        local = env.first("PRE_COMMIT_TO_REF", "PRE_COMMIT_LOCAL_BRANCH") or "HEAD"
        lines = [
            f"- {local} {env.first('PRE_COMMIT_REMOTE_BRANCH') or local} {env.first('PRE_COMMIT_FROM_REF') or '0'}"
        ]
    return Push(Path(top), remote, lines)


def _configs(push: Push, root: Path, commits: list[str]) -> Iterator[Settings]:
    """The config of each of these commits that has a valid one."""
    path = (root / files.CONFIG).relative_to(push.top)
    for commit in dict.fromkeys(commits):
        with suppress(Problem, tomllib.TOMLDecodeError):
            text = files.decode(push.read(f"{commit}:{path}"), str(path))
            yield Settings.read(tomllib.loads(text), str(path))


def _case_paths(push: Push, project: Project) -> tuple[list[str], Project]:
    """The pathspecs of cases and labels, and the config to check them by.

    A pushed branch may name other case files than the checkout does, or vouch for other values.
    """
    root = project.root
    tips = list(_configs(push, root, [ref.commit for ref in push.refs]))
    edited = [version.commit for version in push.versions(push.pathspecs(root, [files.CONFIG]))]
    patterns = {glob_ for each in [project.settings, *tips, *_configs(push, root, edited)] for glob_ in each.cases}
    linked = {
        glob.escape(os.path.relpath(path.resolve(), root)) for path in [*case_files(project), root / files.LABELS]
    }
    rules = project.settings.redact.model_copy()
    for tip in tips:
        rules.keep = [*rules.keep, *tip.redact.keep]
        if tip.redact.sensitive == "keep":
            rules.sensitive = "keep"
        rules.patterns = tip.redact.patterns | rules.patterns
        for kind, fixtures in tip.redact.fixtures.items():
            rules.fixtures = rules.fixtures | {kind: fixtures | rules.fixtures.get(kind, {})}
    pathspecs = push.pathspecs(root, sorted({*patterns, *linked, files.LABELS}))
    return pathspecs, project.with_settings(project.settings.model_copy(update={"redact": rules}))


def _records(push: Push, version: Version) -> Iterator[tuple[str, object]]:
    name = str(version)
    try:
        push.require_small(version)
        yield from entries(files.decode(push.read(version.blob), name), name)
    except Problem as problem:
        raise Problem(f"cannot check commit {problem}\n{REWRITE}") from None


def _distinct_records(push: Push, versions: list[Version]) -> Iterator[tuple[str, object]]:
    """Each record once, since most are the same in every commit."""
    seen = set()
    for version in versions:
        for place, record in _records(push, version):
            key = jsontext.digest(record, 32)
            if key not in seen:
                seen.add(key)
                yield place, record


def _approved(push: Push, project: Project, case_paths: list[str]) -> set[str]:
    """The hashes of the fields that count as approved: on a pushed branch, or by being on the remote already."""
    hashes: set[str] = set()
    for ref in push.refs:
        for version in push.files_at(ref.commit, push.pathspecs(project.root, [files.APPROVED])):
            hashes |= approvals.hashes_in(push.read(version.blob).decode(errors="replace"))
    published = {version.blob: version for base in push.bases for version in push.files_at(base, case_paths)}
    for version in published.values():
        with suppress(Problem):
            for _, record in _records(push, version):
                hashes |= approvals.field_hashes(record)
    return hashes


def _refuse_private_files(push: Push, project: Project) -> None:
    if found := raw_files.private_files(push, project):
        head = "the push is blocked: it holds files with customers' raw text or the redaction key."
        raise Refused("\n".join([head, *map(str, found), UNTRACK]))


def _refuse_leaks(found: LeakScan) -> None:
    if found.found:
        head = f"the push is blocked: redact --check found {count(len(found.found), 'leak')} in the outgoing commits."
        raise Refused("\n".join([head, *found.lines, REWRITE, VOUCH]))
    if found.unapproved:
        head = "the push is blocked: the outgoing commits hold sensitive facts that nobody has approved."
        remedy = f"To let them in, run `tracegold redact --approve` and commit {files.APPROVED}. {approvals.OR_KEEP}"
        raise Refused("\n".join([head, *found.lines, remedy, f"To take them out: {REWRITE}"]))


def _refuse_imported_file(version: Version, found: LeakScan) -> None:
    if found.lines:
        head = f"the push is blocked: cases were imported from {version.path}, and it holds personal data."
        more = [f"and {len(found.lines) - MOST_LISTED:,} more"] if len(found.lines) > MOST_LISTED else []
        raise Refused("\n".join([head, *found.lines[:MOST_LISTED], *more, UNTRACK, VOUCH]))


def check_commits(push: Push, project: Project) -> LeakCheck:
    """Check the private files, the cases and labels, and the imported files of a push. Raises Refused on a leak."""
    _refuse_private_files(push, project)
    case_paths, project = _case_paths(push, project)
    versions = push.versions(case_paths)
    records = list(_distinct_records(push, versions))
    approved = _approved(push, project, case_paths)
    _refuse_leaks(scan(records, project, approved))

    for ref in push.refs:
        with suppress(Problem):  # A file that does not parse is on the remote already.
            records += _distinct_records(push, push.files_at(ref.commit, case_paths))
    with suppress(Problem):  # The cases may not be committed yet, and their source may be.
        records += golden_records(project)
    cases = (record for _, record in records)
    for version, found in raw_files.imported_files(push, project, cases, case_paths, approved):
        _refuse_imported_file(version, found)
    return LeakCheck(len(push.commits), len({version.commit for version in versions}))


def needs_smoke(push: Push, project: Project) -> bool:
    # Both of git's readings of a glob count, so that `*.py` and `src/**/*.py` each match at every depth.
    patterns = [f"./{pattern}{below}" for pattern in project.settings.hook.paths for below in ("", "/**")]
    specs = [spec for magic in ("glob", "top") for spec in push.pathspecs(project.root, patterns, magic)]
    return not specs or push.touches(specs)


def git_variables(top: Path) -> list[str]:
    """The variables that git gives a hook. They would mislead the agent's git, and ours in a subfolder."""
    names = (git(top, "rev-parse", "--local-env-vars") or "").split()
    return [name for name in names if not name.startswith("GIT_CONFIG")]


def users_variables(variables: Mapping[str, str]) -> dict[str, str]:
    """The variables without pre-commit's own environment, in which the user's commands would lack their packages."""
    own = Path(sys.prefix)
    if not (variables.get("PRE_COMMIT") and own.name.startswith("py_env-")):  # As pre-commit names those that it makes.
        return dict(variables)
    path = [
        folder
        for folder in variables.get("PATH", "").split(os.pathsep)
        if Path(folder).resolve() != (own / "bin").resolve()
    ]
    theirs = {name: value for name, value in variables.items() if name != "VIRTUAL_ENV"}
    return theirs | {"PATH": os.pathsep.join(path)}


async def _run_smoke_set(project: Project, history: db.Database, *, judge: bool) -> RunSummary:
    selection = select.select(project, [project.settings.hook.set])
    options = select.options_for(project, judge=judge, stop_at_break=True)
    select.require_ready(project, selection, options)
    return await select.new(project, history, selection, options)


def commit_mismatches(push: Push, project: Project, outcome: RunSummary) -> list[str]:
    """List each way in which the agent that answered is, or may be, another commit than one that is pushed."""
    row = outcome.row
    reported = row.sha_source == "agent"
    answered = one_line(row.git_sha or "unknown", 80)
    launched = bool(project.settings.agent.start or not project.settings.agent.url)
    if not (reported or launched):
        return [
            "the agent that answered may be another commit: it was already running, and reports no git_sha. "
            "Set [agent] start to test this checkout."
        ]
    found = []
    for ref in push.refs:
        pushed = f"{ref.commit:.7} ({ref.name})"
        if len(answered) < SHORTEST_SHA or not ref.commit.startswith(answered.lower()):
            source = f"it reports {answered:.12}" if reported else f"it ran from the checkout, at {answered:.7}"
            remedy = "Check out what you push" if launched else "Set [agent] start"
            found.append(f"the agent that answered is another commit than the pushed {pushed}: {source}. {remedy}.")
    if row.dirty:
        found.append(
            "the agent that answered, or its cases, may be another commit: the checkout has uncommitted changes. "
            "Commit or stash them."
        )
    return found


def check(push: Push, project: Project, *, judge: bool) -> Iterator[LeakCheck | SmokeRun | None]:
    """Yield the leak check, then the smoke run, or None if the push needs none."""
    yield check_commits(push, project)
    if not needs_smoke(push, project):
        yield None
        return
    with db.connect(project, create=True) as history:
        outcome = tasks.run(_run_smoke_set(project, history, judge=judge))
        yield SmokeRun(outcome, [ref.commit for ref in push.refs], commit_mismatches(push, project, outcome))


def setup_warnings(project: Project) -> Iterator[str]:
    """What would keep the hook from testing a push of this project."""
    settings = project.settings
    if settings.agent.url and not settings.agent.start:
        yield "without [agent] start, the smoke set tests whatever is running, not your push."
    try:
        select.select(project, [settings.hook.set])
    except Problem as problem:
        yield f"pushes are blocked until the smoke set can run: {problem}"
