import os
import pwd
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest

from tracegold.ops import own_command
from tracegold.util import files

needs_systemd = pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")
needs_root = pytest.mark.skipif(os.getuid() != 0, reason="needs root, to become another user")
SERVICE, TIMER = "tracegold-nightly.service", "tracegold-nightly.timer"
ODD = "my 100% agent's $HOME"


def analyze(*args, **variables):
    done = subprocess.run(["systemd-analyze", *args], capture_output=True, text=True, env=os.environ | variables)
    assert done.returncode == 0, done.stderr
    return done


def passes_systemd(folder):
    done = analyze("verify", folder / SERVICE, folder / TIMER)
    assert "tracegold" not in done.stdout + done.stderr
    analyze("security", "--offline=true", "--threshold=25", folder / SERVICE)


def as_systemd_reads(service):
    """Each setting's values, from the dump that systemd makes of a unit that it has parsed."""
    found = {}
    dump = analyze("verify", service, SYSTEMD_LOG_LEVEL="debug").stdout
    for name, value in re.findall(r"(?m)^\t+([\w ]+): (.*)$", dump):
        found.setdefault(name, []).append(value)
    return found


def settings(path):
    return dict(line.split("=", 1) for line in path.read_text().splitlines() if re.match(r"\w+=", line))


@pytest.fixture
def odd(project, tmp_path, monkeypatch):
    (root := tmp_path / ODD).mkdir()
    monkeypatch.chdir(root)
    return type(project)(root)


@needs_systemd
def test_the_units_pass_as_committed():
    passes_systemd(files.bundled("systemd"))


@needs_systemd
@pytest.mark.parametrize(("who", "folder"), [(["--run-as", "daemon"], "my 100%h tools"), (["--user"], ODD)])
def test_systemd_reads_odd_paths_as_they_are(odd, tmp_path, monkeypatch, who, folder):
    script = odd.write(f"{tmp_path}/bin/{folder}/tracegold", "#!/bin/sh\n")
    script.chmod(0o755)
    monkeypatch.setattr(sys, "argv", [str(script)])
    odd("install", "systemd", *who, "--output", tmp_path / "out", "--env-file", "keys 1%.env", code=0)
    passes_systemd(tmp_path / "out")
    read = as_systemd_reads(tmp_path / "out" / SERVICE)
    assert read["WorkingDirectory"] == read["ReadWritePaths"] == [str(odd.root)]
    assert read["EnvironmentFile"] == [f"-{odd.root}/keys 1%.env"]
    assert f"GIT_CONFIG_VALUE_0={odd.root}" in read["Environment"]
    assert read["Command Line"][0].replace("\\$\\$", "$").endswith(f'"{script}" nightly')


def test_system_units(project, tmp_path):
    project.config('[nightly]\nwait = "10h"')
    project.write(".env", "ANTHROPIC_API_KEY=sk-ant-never-in-a-unit")
    said = project("install", "systemd", "--run-as", "nobody", "--output", tmp_path, "--at", "4:30", code=0)
    service, timer = settings(tmp_path / SERVICE), settings(tmp_path / TIMER)
    assert (service["Type"], service["User"], service["ProtectHome"]) == ("oneshot", "nobody", "read-only")
    assert int(service["TimeoutStartSec"]) == 36 * 3600
    assert (timer["OnCalendar"], timer["Persistent"], timer["RandomizedDelaySec"]) == ("*-*-* 04:30", "true", "30min")
    assert "sk-ant" not in (tmp_path / SERVICE).read_text() and "/srv/agent" not in (tmp_path / SERVICE).read_text()
    assert f"sudo install -D -m 644 -t /etc/systemd/system {tmp_path / SERVICE}" in said.stdout
    assert f"sudo systemctl enable --now {TIMER}" in said.stdout
    assert f"cd {project.root} && sudo -u nobody {shlex.join(own_command())} doctor" in said.stdout


def test_user_units_go_to_the_users_own_folder(project, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    said = project("install", "systemd", "--user", code=0)
    assert not {"User", "After"} & settings(tmp_path / "systemd/user" / SERVICE).keys()
    assert f"systemctl --user enable --now {TIMER}\n  loginctl enable-linger" in said.stdout
    assert "sudo" not in said.output


def test_a_project_in_a_worktrees_subfolder_may_write_all_that_a_pull_does(project, tmp_path, monkeypatch):
    project.git("worktree", "add", "-q", tmp_path / "tree")
    monkeypatch.chdir(project.write(tmp_path / "tree/agent/tracegold.toml", "").parent)
    project("install", "systemd", "--user", "--output", tmp_path, code=0)
    service = settings(tmp_path / SERVICE)
    assert service["WorkingDirectory"] == f"{tmp_path}/tree/agent"
    assert service["ReadWritePaths"] == f"{tmp_path}/tree {project.root}/.git"


def test_another_checkouts_units_are_not_overwritten(project, odd, tmp_path, monkeypatch):
    install = ["install", "systemd", "--user", "--output", tmp_path]
    for root, code in [(odd.root, 0), (odd.root, 0), (project.root, 2)]:
        monkeypatch.chdir(root)
        said = project(*install, code=code)
    assert "--name" in said.stderr and "agent's" in (tmp_path / SERVICE).read_text()
    project(*install, "--name", "second", code=0)
    assert settings(tmp_path / "second.service")["WorkingDirectory"] == str(project.root)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--run-as", "root"], "not as root"),
        (["--run-as", "0"], "not as root"),
        (["--run-as", "a\nNice=1"], "not a user's name"),
        (["--run-as", "nobody", "--user"], "either"),
        (["--user", "--name", "../x"], "cannot name a unit"),
        (["--user", "--env-file", "a\nb"], "cannot hold this path"),
    ],
)
def test_refusals_write_nothing(project, tmp_path, flags, message):
    assert message in project("install", "systemd", "--output", tmp_path / "out", *flags, code=2).stderr
    assert not (tmp_path / "out").exists()


def test_a_missing_user_is_named_with_the_command_that_makes_it(project, tmp_path):
    assert "useradd" in project("install", "systemd", "--run-as", "not-yet", "--output", tmp_path, code=0).stderr


def test_the_launcher_is_this_installation():
    done = subprocess.run([*own_command(), "--version"], env={}, capture_output=True, text=True)
    assert "version" in done.stdout


@pytest.fixture
def public():
    with tempfile.TemporaryDirectory(suffix=" 50% off") as name:
        Path(name).chmod(0o755)
        yield Path(name)


def can(user, right, path):
    return not subprocess.run(["test", right, path], user=user.pw_uid, group=user.pw_gid, extra_groups=[]).returncode


def python_for(user, folder):
    """A Python in `folder` with our packages. Ours may be in a home that the user cannot enter."""
    version = f"python{sysconfig.get_python_version()}"
    bases = [path for path in (Path(sys.executable).resolve(), Path("/usr/bin", version)) if path.exists()]
    if not (base := next((path for path in bases if can(user, "-x", path)), None)):
        pytest.skip(f"needs a {version} that every user can run")
    subprocess.run([base, "-m", "venv", "--without-pip", folder / "venv"], check=True)
    source = Path(files.__file__).parents[2]
    places = []
    for place, inside in [(source.parent, source.name), (Path(sysconfig.get_path("purelib")), "")]:
        if not can(user, "-r", place):
            place = shutil.copytree(place, folder / f"copy-{len(places)}", ignore=shutil.ignore_patterns(".*"))
            place.chmod(0o755)
        places.append(f"{place / inside}\n")
    (folder / "venv/lib" / version / "site-packages/ours.pth").write_text("".join(places))
    return folder / "venv/bin/python"


@needs_root
@needs_systemd
def test_the_units_command_runs_unprivileged_and_bare_in_a_repository_of_anothers(project, public, agent, monkeypatch):
    user = pwd.getpwnam("nobody")
    python = python_for(user, public)
    (public / "the repo").mkdir()
    project = type(project)(public / "the repo")
    monkeypatch.chdir(project.root)
    project("init", code=0)
    project.cases({"id": "hello", "input": "hello", "must_include": "hello"})
    sha = project.commit()
    install = [python, "-m", "tracegold", "install", "systemd", "--run-as", "nobody", "--output", public]
    subprocess.run(install, check=True)
    doctor = subprocess.run([*install[:3], "doctor"], capture_output=True, text=True, user=user.pw_uid)
    assert "this user cannot write to" in doctor.stdout
    for folder in (project.root / "evals", files.private_dir(project.root), project.root / ".tracegold/.gitignore"):
        os.chown(folder, user.pw_uid, user.pw_gid)

    read = as_systemd_reads(public / SERVICE)
    variables = dict(pair.split("=", 1) for pair in read["Environment"]) | {"AGENT_URL": agent.url}
    who = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": [], "umask": int(read["UMask"][0], 8)}
    command = shlex.split(read["Command Line"][0])
    done = subprocess.run(
        command, cwd=read["WorkingDirectory"][0], env=variables, capture_output=True, text=True, **who
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert project.sql("SELECT case_id, passed, git_sha FROM results") == [("hello", 1, sha)]
    assert (project.root / "evals/report.html").stat().st_uid == user.pw_uid
