"""Each revision runs its own code, and nothing is left behind or touched."""

import json
import shutil
import signal
import socket
import subprocess
import sys

import pytest

from revised import wait_until

FINDER = """import importlib.util, sys
class Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        return importlib.util.spec_from_file_location(name, {init!r}) if name == "shop" else None
sys.meta_path.append(Finder)
"""


def broken(project, *args):
    return json.loads(project("compare", *args, "--json", code=1).stdout)["broken"]


@pytest.mark.parametrize("install", ["path", "finder", "copy", "PYTHONPATH"])
def test_an_installed_package_is_each_revisions_own(project, revised, monkeypatch, install):
    """The installs are laid out as setuptools, hatch and pip lay them out."""
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", ".venv"], check=True)
    packages = next(project.root.glob(".venv/lib/*/site-packages"))
    (packages / "dependency.py").touch()
    source = project.root / "src"
    project.write("src/shop/__init__.py", "import dependency\n")
    revised.write(path="src/shop/agent.py")
    project.config('[agent]\npython = "shop.agent:answer"\n')
    project.commit()
    if install == "path":
        (packages / "shop.pth").write_text(f"{source}\n")
    elif install == "finder":
        (packages / "shop_finder.py").write_text(FINDER.format(init=str(source / "shop/__init__.py")))
        (packages / "shop.pth").write_text("import shop_finder\n")
    elif install == "copy":
        shutil.copytree(source / "shop", packages / "shop")
        project.write(packages / "shop-1.dist-info/direct_url.json", json.dumps({"url": project.root.as_uri()}))
        project.write(packages / "shop-1.dist-info/RECORD", "shop/__init__.py,,\nshop/agent.py,,\n")
    else:
        monkeypatch.setenv("PYTHONPATH", str(source))
    revised.write("a", path="src/shop/agent.py")
    assert broken(project) == ["a"]


def test_a_project_in_a_subfolder_with_shared_files_and_a_submodule(project, revised, tmp_path, monkeypatch):
    project.git("clone", "-q", ".", tmp_path / "library")
    project.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", tmp_path / "library", "bot/library")
    for name in ("evals", ".env"):
        (project.root / name).rename(project.root / "bot" / name)
    project.write("bot/.gitignore", "index\n")
    project.write("bot/index/words", "")
    project.write("bot/main.py", "open('index/words').close()\nopen('.env').close()\nfrom library.agent import answer")
    project.write("bot/tracegold.toml", '[agent]\npython = "main:answer"\nshared = "index"\n')
    project.commit()
    revised.write("c", path="bot/library/agent.py")
    monkeypatch.chdir(project.root / "bot")
    assert broken(project) == ["c"]
    assert revised.left_behind() == [] and (project.root / "bot/index/words").exists()


def test_node_modules_are_shared_but_a_workspace_package_is_the_revisions_own(project, revised):
    revised.write(path="packages/bot/agent.py")
    project.write("node_modules/left/pad.py", "")
    (project.root / "node_modules/@shop").mkdir()
    (project.root / "node_modules/@shop/bot").symlink_to("../../packages/bot")
    code = "open('node_modules/left/pad.py').close()\nexec(open('node_modules/@shop/bot/agent.py').read())"
    project.write("agent.py", code)
    project.commit()
    revised.write("b", path="packages/bot/agent.py")
    assert broken(project) == ["b"]


def test_the_checkout_its_index_and_its_hooks_are_left_alone(project, revised, monkeypatch):
    revised.commit("b")
    revised.write("a")
    project.git("add", "agent.py")
    for hook in ("post-checkout", "reference-transaction", "post-index-change"):
        project.write(f".git/hooks/{hook}", f"#!/bin/sh\ntouch {project.root}/hook-ran\n").chmod(0o755)
    watched = [project.root / name for name in (".git/index", ".git/HEAD", "agent.py")]
    before = [path.read_bytes() for path in watched]
    monkeypatch.setenv("GIT_INDEX_FILE", str(watched[0]))  # As in a pre-commit hook.
    assert broken(project) == ["a"]
    assert [path.read_bytes() for path in watched] == before
    assert not (project.root / "hook-ran").exists()


def is_closed(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) != 0


@pytest.mark.parametrize("command", [["compare", "HEAD~1", "HEAD"], ["bisect", "a", "--good", "HEAD~1"]])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_nothing_is_left_after_a_signal(project, revised, monkeypatch, tmp_path, command, number):
    port = revised.serve()
    project.commit()
    revised.commit("a")
    project.git("worktree", "add", "-q", "--detach", tmp_path / "mine")
    with monkeypatch.context() as slow:
        slow.setenv("SLEEP", "60")
        process = project.spawn(*command)
    wait_until(revised.log.exists)
    process.send_signal(number)
    process.communicate()
    wait_until(lambda: is_closed(port))
    if number == signal.SIGKILL:
        assert len(revised.left_behind()) > 1
        assert "nothing to resume" in project("run", "--resume", code=2).stderr
        project("compare", "--case", "b", code=0)
    else:
        assert process.returncode == 3
    assert [line.split()[0] for line in revised.left_behind()] == [str(tmp_path / "mine")]
    assert project.sql("SELECT 1 FROM runs WHERE closed_at IS NULL") == []
