from pathlib import Path

import click

from tracegold.cli import options
from tracegold.errors import OK, Problem, Refused
from tracegold.views.terminal import note


@click.command("hook")
@click.argument("remote", required=False)
@click.option("--project", type=Path, metavar="DIR", help="The project's folder, from the top of the repository.")
@options.no_judge
def command(remote: str | None, project: Path | None, judge: bool | None) -> None:
    """Check a push: what the pre-push hook runs.

    Looks for personal data in every outgoing commit, then runs the smoke set. With REMOTE it reads git's list of refs
    from standard input; without, it checks the commits of HEAD that no remote has.

    \b
    Example:
      tracegold hook
    """
    import os
    import sys

    from tracegold.environment import Environment
    from tracegold.ops.hook import check
    from tracegold.project import find_root
    from tracegold.run.conclusion import conclusion
    from tracegold.views import hook as view

    lines = [] if remote is None or sys.stdin.isatty() else os.fsdecode(sys.stdin.buffer.read()).split("\n")
    code = OK
    why = ""
    try:
        push = check.read_push(Path.cwd(), Environment(os.environ), remote, lines)
        root = (push.top / project if project else find_root(Path.cwd())).resolve()
        if not root.is_relative_to(push.top):
            raise Problem(f"the project {root} is outside this repository. Pass --project.")
        variables = check.users_variables(os.environ)
        os.environ.clear()
        os.environ.update(variables)
        for name in check.git_variables(push.top):
            os.environ.pop(name, None)
        if push.refs:
            for result in check.check(push, options.load_project(root=root), judge=judge is None):
                view.show(result)
                if isinstance(result, check.SmokeRun):
                    code = result.outcome.code
                    why = f" ({conclusion(result.outcome)})"
    except Refused:
        raise  # A leak, where the hint below would be bad advice.
    except Problem as problem:
        note(f"tracegold: {problem}", "red")
        code = problem.code
    if code:
        note(f"The push is blocked{why}. To push without these checks: git push --no-verify")
    raise click.exceptions.Exit(code)
