"""What `doctor` makes of an installed service."""

import json
import os
import re

import pytest

from fakes.claude import KEY
from tracegold.config import Settings
from tracegold.ops import systemd
from tracegold.ops.doctor.unit import InstalledUnit

SERVICE = "tracegold-nightly.service"


@pytest.fixture
def night(project, agent, claude, tmp_path, monkeypatch):
    """A project with a user's service. Calling it gives each check's `status: detail`."""
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    monkeypatch.setattr(systemd, "SYSTEM_UNITS", tmp_path / "system")
    project.cases({"id": "a", "input": "hello", "rubric": "Greets."})
    project("install", "systemd", "--user", code=0)

    def examine(code):
        found = json.loads(project("doctor", "--json", code=code).stdout)
        return {each["check"]: f"{each['status']}: {each['detail']}" for each in found}

    examine.unit = tmp_path / "home/.config/systemd/user" / SERVICE
    examine.addresses = f"AGENT_URL={agent.url}\nANTHROPIC_BASE_URL='{claude.url}'\n"
    examine.keys = project.write(
        tmp_path / "home/.config/tracegold/tracegold-nightly.env", f'{examine.addresses}ANTHROPIC_API_KEY="{KEY}"\n'
    )
    return examine


def tool(project, path):
    project.write(path, "#!/bin/sh\n").chmod(0o755)


def test_the_services_variables_count_and_the_shells_do_not(night, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "the-shells-key")
    found = night(0)
    assert found["unit"].startswith("ok") and found["judge cheap"].startswith("ok")
    night.keys.write_text(night.addresses)
    assert "Set ANTHROPIC_API_KEY" in night(2)["judge cheap"]


@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        ("export TOKEN=hunter2", 2, "env:4: systemd ignores this line. Take `export` off"),
        ("TOKEN='hunter2'  # staging", 2, "env:4: systemd keeps the comment as part of TOKEN"),
        ('TOKEN="$HOME/hunter2"', 0, "env:4: systemd fills in no `$` in TOKEN"),
        ("# export A=b\nTOKEN='$HOME # hunter2\nexport B=c'\nURL=http://a.test/#b", 0, "ok: "),
    ],
)
def test_lines_that_a_shell_reads_otherwise(night, line, code, message):
    night.keys.write_text(night.keys.read_text() + line)
    said = night(code)["unit"]
    assert message in said and "hunter2" not in said


def test_values_are_read_as_systemd_reads_them(night):
    night.keys.write_bytes(b"A = a b \r\nB=\"x\\\"y\\n\"\nC='1\n2'\nD=it's\\\n so\nPATH=/bin")
    variables = InstalledUnit(night.unit).variables
    assert [variables[name] for name in [*"ABCD", "PATH"]] == ["a b", 'x"y\\n', "1\n2", "it's so", "/bin"]


@pytest.mark.parametrize(
    ("command", "programs"),
    [
        ("cd web && PORT=1 exec npm start > log 2>&1", ["cd", "npm"]),
        ("git pull --ff-only; uv sync | tee log\nmake \\\n  seed", ["git", "uv", "tee", "make"]),
        ("psql -c 'delete from a; delete from b'", ["psql"]),
        ("psql <<END\ndelete from a\nEND", ["psql"]),
        (". env/bin/activate && uvicorn app:app", []),
        ("./serve && $PYTHON app.py && echo 'open", ["echo"]),
    ],
)
def test_the_programs_of_a_command(command, programs):
    assert [name for _, name in systemd.programs(Settings(agent={"reset": command}))] == programs


def test_a_program_must_be_on_the_services_path(project, night, tmp_path, monkeypatch):
    project.config('[agent]\nreset = "cd db && own-tool && managed-tool"')
    tool(project, tmp_path / "home/.local/bin/own-tool")
    tool(project, tmp_path / "versions/22/bin/managed-tool")
    assert re.findall(r"agent.reset runs (\S+), which is not on", night(2)["unit"]) == ["managed-tool"]
    monkeypatch.setenv("PATH", f"{tmp_path}/versions/22/bin:{os.environ['PATH']}")
    project("install", "systemd", "--user", code=0)
    assert night(0)["unit"].startswith("ok")


def test_what_the_sandbox_forbids_until_a_drop_in_allows_it(project, night, tmp_path):
    project.config('[agent]\nreset = "sudo true"\nsetup = "ollama list"')
    for name in ("sudo", "ollama"):
        tool(project, tmp_path / "home/.local/bin" / name)
    said = night(2)["unit"]
    assert "runs sudo, which the sandbox forbids" in said and "hides any GPU" in said
    project.write(f"{night.unit}.d/override.conf", "[Service]\nPrivateDevices=no\nNoNewPrivileges=no\n")
    assert night(0)["unit"].startswith("ok")


def test_a_user_service_that_would_break_ssh_and_node(project, night, tmp_path, monkeypatch):
    monkeypatch.setattr(systemd, "SSH_INCLUDES", project.write(tmp_path / "ssh_config.d/site.conf", "").parent)
    project.config('[nightly]\nupdate = "make update"')
    tool(project, tmp_path / "home/.local/bin/make")
    project.git("remote", "add", "origin", "git@git.test:team/agent.git")
    night.unit.write_text(re.sub(r" AF_NETLINK\n|InaccessiblePaths=.*\n", "\n", night.unit.read_text()))
    said = night(2)["unit"]
    assert "ssh refuses" in said and "breaks Node servers" in said
    project("install", "systemd", "--user", code=0)
    assert night(0)["unit"].startswith("ok")


def test_another_users_service_is_not_imitated(project, night):
    night.unit.unlink()
    project("install", "systemd", "--run-as", "nobody", code=0)
    found = night(0)
    assert found["unit"].startswith("warn") and "it runs as nobody" in found["unit"]
    assert found["judge cheap"].startswith("ok")
