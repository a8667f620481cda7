import json
import os
import subprocess
import sys

import pytest
import yaml

from fakes.server import Response, dead_url
from tracegold.util import files

CLEAN = {"id": "hello", "tags": ["smoke"], "input": "hello", "must_include": "hello"}
EMAIL = "maria.gonzalez@gmail.com"
LEAKY = {"id": "leaky", "input": f"write to {EMAIL}", "must_include": "write"}
ZERO = "0" * 40
NO_SMOKE = '[hook]\npaths = ["src"]\n'
ECHO = "def reply(text):\n    return text\n"
OWN_AGENT = '[agent]\npython = "agent:reply"\n'


@pytest.fixture
def repo(project, tmp_path):
    """A project whose main branch is on its remote."""
    project.git("init", "-q", "--bare", tmp_path / "remote.git")
    project.git("remote", "add", "origin", tmp_path / "remote.git")
    project.cases(CLEAN)
    project.base = project.commit()
    project.git("push", "-q", "origin", "main")
    project.hook = project.root / ".git/hooks/pre-push"
    return project


def check(repo, local="HEAD", theirs=None, *, code, remote="origin"):
    """What the hook says of this push, without the cost of a process."""
    local = local if local == ZERO else repo.git("rev-parse", local)
    line = f"refs/heads/main {local} refs/heads/main {theirs or repo.base}\n"
    return repo("hook", remote, input=line, code=code).output


def push(repo, *args, cwd=None):
    done = subprocess.run(["git", "push", "origin", *args], cwd=cwd or repo.root, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def script(repo, path, text):
    repo.write(path, text).chmod(0o755)
    return path


def test_a_leak_that_a_later_commit_removed_blocks_a_real_push(repo, agent):
    repo("install", "hook", code=0)
    repo.cases(CLEAN, LEAKY)
    leaky = repo.commit()
    repo.cases(CLEAN)
    repo.commit()
    code, said = push(repo, "main")
    assert code and f"{leaky:.7} evals/cases.jsonl:2: input: email" in said and EMAIL not in said
    assert repo.git("ls-remote", "origin", "main").startswith(repo.base) and not agent.requests


@pytest.mark.parametrize(
    "name", ["evals/labels.jsonl", "more/a b\n'é' [1]*.jsonl", "more/deep/x.yaml", os.fsdecode(b"more/\xff.jsonl")]
)
def test_labels_and_every_case_file_are_checked(repo, name):
    repo.config('cases = ["evals/cases.jsonl", "more/**/*"]')
    repo.write(name, json.dumps([LEAKY] if name.endswith("yaml") else LEAKY))
    repo.commit()
    repo.git("reset", "-q", "--hard", repo.base)  # Only the pushed commit knows these files.
    assert "1 leak" in check(repo, "ORIG_HEAD", code=1)


@pytest.mark.parametrize("theirs", [ZERO, "1" * 40], ids=["new branch", "forced over a commit that we lack"])
def test_without_a_base_all_that_the_remote_lacks_is_checked(repo, theirs):
    repo.cases(LEAKY)
    repo.commit()
    repo.git("rm", "-q", "evals/cases.jsonl")
    repo.commit()
    repo.git("tag", "-a", "-m", "one", "v1")
    assert "1 leak" in check(repo, "v1", theirs, code=1)


def test_a_leak_made_in_a_merge_itself_or_on_its_side_branch_is_found(repo):
    repo.git("checkout", "-q", "-b", "side")
    repo.write("evals/labels.jsonl", json.dumps({"output": "call +44 20 7946 0123 or 07912 345678"}))
    side = repo.commit()
    repo.git("rm", "-q", "evals/labels.jsonl")
    repo.commit()
    repo.git("checkout", "-q", "main")
    repo.git("merge", "-q", "--no-ff", "--no-commit", "side")
    repo.cases(CLEAN, LEAKY)
    merge = repo.commit()
    said = check(repo, code=1)
    assert f"{side:.7} evals/labels.jsonl:1" in said and f"{merge:.7} evals/cases.jsonl:2" in said


def test_only_what_this_remote_lacks_is_outgoing(repo):
    repo.config(NO_SMOKE)
    repo.cases(CLEAN, LEAKY)
    repo.commit()
    repo.git("push", "-q", "origin", "main")
    repo.commit()
    assert "in 0 of 1 outgoing commit" in check(repo, theirs=ZERO, code=0)
    assert "1 leak" in check(repo, theirs=ZERO, remote="public", code=1)


def test_a_case_file_that_is_a_link_is_checked_where_it_leads(repo):
    (repo.root / "evals/cases.jsonl").unlink()
    (repo.root / "evals/cases.jsonl").symlink_to(repo.write("data.jsonl", json.dumps(LEAKY)))
    repo.commit()
    assert "data.jsonl:1" in check(repo, code=1)


def test_a_kept_value_passes_and_an_uncommitted_leak_is_not_pushed(repo):
    repo.cases(CLEAN, LEAKY)
    repo.commit()
    repo.config(f'{NO_SMOKE}[redact]\nkeep = ["{EMAIL}"]')
    repo.commit()
    repo.cases(CLEAN, LEAKY | {"input": "tom.baker@gmail.com"})
    assert "nothing found in cases or labels; they change in 1 of 2" in check(repo, code=0)


def test_a_commit_that_cannot_be_read_blocks(repo):
    repo.write("evals/cases.jsonl", '{"id": ')
    assert f"cannot check commit {repo.commit():.7} evals/cases.jsonl:1" in check(repo, code=2)
    assert "git cat-file failed" in repo("hook", "origin", input=f"a {'1' * 40} b {ZERO}\n", code=2).stderr


def test_a_deletion_and_an_empty_push_check_nothing(repo, agent):
    assert check(repo, ZERO, code=0) == repo("hook", "origin", input="", code=0).output == ""
    assert not agent.requests


@pytest.mark.parametrize(
    ("pattern", "name", "runs"),
    [
        ("src/", "src/a/b.py", True),
        ("/src/**/*.py", "src/b.py", True),
        ("*.py", "src/a/b.py", True),
        ("**/prompt.txt", "prompt.txt", True),
        ("src/**", "docs/src.md", False),
    ],
)
def test_hook_paths(repo, agent, pattern, name, runs):
    repo.config(f'[hook]\npaths = ["{pattern}"]')
    repo.write(name, "x")
    repo.commit()
    assert ("smoke set skipped" not in check(repo, code=0)) == runs == bool(agent.requests)


def test_a_forced_push_that_only_takes_code_away_touches_it(repo, agent):
    repo.config(NO_SMOKE)
    before = repo.commit()
    repo.write("src/a.py", "x")
    assert "1/1 pass" in check(repo, before, repo.commit(), code=0)


def test_a_failure_an_error_and_a_missing_smoke_set_each_block(repo, agent, monkeypatch):
    repo.cases(CLEAN, {"id": "slow", "input": "x", "must_include": "x"})
    repo.commit()
    agent.reply = lambda body: {"output": "no"}
    assert "FAIL hello" in check(repo, code=1) and len(agent.requests) == 1
    agent.reply = lambda body: Response(500)
    assert "The push is blocked" in check(repo, code=3)
    monkeypatch.setenv("AGENT_URL", dead_url())
    assert "passed" not in check(repo, code=3)
    repo.config('[hook]\nset = "quick"')
    assert "no case has the tag 'quick'" in check(repo, code=2)
    assert "pushes are blocked until" in repo("install", "hook", code=0).stderr


def test_an_agent_that_was_already_running_is_believed_only_on_its_own_word(repo, agent):
    sha = repo.commit()
    said = check(repo, code=0)
    assert "may be another commit: it was already running" in said and "does not vouch" in said
    agent.reply = lambda body: {"output": "hello", "git_sha": repo.base}
    assert f"is another commit than the pushed {sha:.7} (main): it reports {repo.base:.12}" in check(repo, code=0)
    agent.reply = lambda body: {"output": "hello", "git_sha": sha[:7]}
    said = check(repo, code=0)
    assert f"passed on {sha:.7}" in said and "warning" not in said


def test_the_checkouts_agent_vouches_only_for_a_clean_head(repo):
    port = dead_url().rpartition(":")[2]
    repo.config(f'[agent]\nurl = "http://127.0.0.1:{port}"\nstart = "{sys.executable} serve.py {port}"')
    repo.write(
        "serve.py",
        """import http.server as h, sys
class Agent(h.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response(200), self.end_headers(), self.wfile.write(b'{"output": "hello"}')
h.HTTPServer(("127.0.0.1", int(sys.argv[1])), Agent).serve_forever()""",
    )
    older, head = repo.commit(), repo.commit()
    assert f"passed on {head:.7}" in check(repo, code=0)
    repo.write("scratch.py", "")
    said = check(repo, older, code=0)
    assert f"is another commit than the pushed {older:.7} (main): it ran from the checkout, at {head:.7}" in said
    assert "may be another commit: the checkout has uncommitted changes" in said and "does not vouch" in said


def test_a_project_in_a_subfolder_of_a_worktree_is_not_misled_by_gits_variables(repo, tmp_path, monkeypatch):
    repo.git("mv", "evals", "old")
    repo.write("the [bot]/tracegold.toml", OWN_AGENT)
    repo.write("the [bot]/agent.py", "import os\nassert 'GIT_DIR' not in os.environ\n" + ECHO)
    repo.write("the [bot]/evals/cases.jsonl", json.dumps(CLEAN))
    repo.commit()
    monkeypatch.chdir("the [bot]")
    repo("install", "hook", code=0)
    repo.git("worktree", "add", "-q", "-b", "next", tree := tmp_path / "tree")
    repo.git("-C", tree, "commit", "-q", "--allow-empty", "-m", "in the worktree")
    code, said = push(repo, "next", cwd=tree / "the [bot]")
    assert code == 0 and f"passed on {repo.git('rev-parse', 'next'):.7}" in said, said
    assert (tree / "the [bot]/evals/results.db").exists()
    repo.write("the [bot]/evals/labels.jsonl", json.dumps(LEAKY))
    repo.commit()
    assert "the [bot]/evals/labels.jsonl:1" in check(repo, code=1)


@pytest.mark.parametrize(
    "theirs",
    [
        '#!/bin/sh -e\n{ basename "$0"; echo "$1"; cat; } > .git/seen\nexit 7\n',
        f"#!{sys.executable}\nimport sys\n"
        "open('.git/seen', 'w').write(f'pre-push\\n{sys.argv[1]}\\n{sys.stdin.read()}')\nsys.exit(7)\n",
    ],
    ids=["shell", "python"],
)
def test_an_existing_hook_keeps_its_input_and_its_say(repo, theirs):
    repo.config(NO_SMOKE)
    sha = repo.commit()
    script(repo, repo.hook, theirs)
    assert "runs after it" in repo("install", "hook", code=0).stdout
    once = repo.hook.read_bytes()
    repo("install", "hook", code=0)
    assert repo.hook.read_bytes() == once
    code, said = push(repo, "main")
    assert code and said.count("smoke set skipped") == 1
    seen = (repo.root / ".git/seen").read_text()
    assert seen == f"pre-push\norigin\nrefs/heads/main {sha} refs/heads/main {repo.base}\n"
    repo("install", "hook", "--remove", code=0)
    assert repo.hook.read_text() == theirs and os.access(repo.hook, os.X_OK)


def test_a_linked_hook_is_not_edited_and_a_disabled_one_stays_off(repo):
    target = repo.write("scripts/check.sh", "#!/bin/sh\nexit 1\n")
    repo.hook.symlink_to("../../scripts/check.sh")
    repo("install", "hook", code=0)
    assert target.read_text() == "#!/bin/sh\nexit 1\n"
    assert subprocess.run([repo.hook, "origin", "url"], stdin=subprocess.DEVNULL).returncode == 0
    repo("install", "hook", "--remove", code=0)
    assert repo.hook.resolve() == target


def test_hooks_path_is_respected_and_a_shared_one_spares_other_repositories(repo, tmp_path):
    repo.git("config", "core.hooksPath", ".githooks")
    repo("install", "hook", code=0)
    assert os.access(repo.root / ".githooks/pre-push", os.X_OK) and not repo.hook.exists()
    repo("install", "hook", "--remove", code=0)
    assert not (repo.root / ".githooks/pre-push").exists()
    repo.git("config", "core.hooksPath", tmp_path / "shared")
    repo("install", "hook", code=0)
    for folder, code in [(repo.root, 2), (tmp_path / "remote.git", 0)]:
        done = subprocess.run([tmp_path / "shared/pre-push", "origin"], cwd=folder, input=b"junk", capture_output=True)
        assert done.returncode == code
    repo.git("config", "core.hooksPath", os.devnull)
    assert "turns hooks off" in repo("install", "hook", code=2).stderr


def test_a_hook_whose_tracegold_is_gone_blocks(repo, monkeypatch):
    monkeypatch.setattr(sys, "executable", "/gone/python")
    repo("install", "hook", code=0)
    done = subprocess.run([repo.hook, "origin"], input="", env={"PATH": os.defpath}, capture_output=True, text=True)
    assert done.returncode == 2 and "tracegold is missing" in done.stderr


def test_outside_a_repository(project, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "git init" in project("install", "hook", code=2).stderr


def test_each_pre_commit_hook_catches_what_it_is_for(repo, monkeypatch):
    hooks = yaml.safe_load((files.bundled("systemd").parent / ".pre-commit-hooks.yaml").read_text())
    repo.cases(LEAKY | {"must_inclde": "x"})
    monkeypatch.setenv("PRE_COMMIT_TO_REF", repo.commit())
    codes = {hook["id"]: repo(*hook["entry"].split()[1:]).exit_code for hook in hooks}
    assert codes == {"tracegold-redact": 1, "tracegold-lint": 2, "tracegold-push": 1}
    repo.git("reset", "-q", "--hard", repo.base)
    assert "1 leak" in repo("hook", code=1).stderr
