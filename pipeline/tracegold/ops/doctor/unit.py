"""Read this checkout's installed service as systemd would, and find what would break a night in it."""

import os
import re
import shlex
import subprocess
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from tracegold.errors import Problem
from tracegold.ops import systemd
from tracegold.ops.doctor import StatusAndDetail
from tracegold.project import Project
from tracegold.util import files, git

SET_BY_SYSTEMD = ("HOME", "USER", "LOGNAME", "SHELL", "LANG", "XDG_RUNTIME_DIR")
CACHES = ("XDG_CACHE_HOME", "npm_config_cache")  # Only the service makes that folder.
NEED_A_GPU = {"ollama", "llama-server", "vllm"}
NEED_PRIVILEGE = {"sudo", "su", "doas"}
# A line of an environment file. Only a quote that starts the value is one, and it may span lines.
ASSIGNMENT = re.compile(
    r"""^[ \t]*(?P<name>[^#;\s=][^=\n]*?)[ \t]*=[ \t]*"""
    r"""(?:'(?P<single>[^']*)'|"(?P<double>(?:\\[\s\S]|[^"\\])*)")?(?P<bare>(?:\\\n|.)*)""",
    re.MULTILINE,
)


class InstalledUnit:
    """A service file with its drop-ins and its environment files."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.is_system = path.parent == systemd.SYSTEM_UNITS
        self.settings = _read_settings([path, *sorted(path.with_name(f"{path.name}.d").glob("*.conf"))])
        self.variables: dict[str, str] = {}
        self.faults: list[str] = []
        self.warnings: list[str] = []
        self.unreadable: Path | None = None
        for word in self.words("Environment"):
            name, _, value = word.partition("=")
            self.variables[name] = value
        names = self.settings["EnvironmentFile"]
        self.env_files = [Path(re.sub(r"\\(.)", r"\1", name.removeprefix("-"))) for name in names]
        for file in self.env_files:
            try:
                self._read_variables(file)
            except PermissionError:
                self.unreadable = file
            except FileNotFoundError:
                pass  # The keys may be in `.env`.

    def words(self, setting: str) -> list[str]:
        return [word for value in self.settings[setting] for word in shlex.split(value)]

    def _read_variables(self, file: Path) -> None:
        text = os.fsdecode(file.read_bytes()).replace("\r\n", "\n")
        for found in ASSIGNMENT.finditer(text):
            line = text.count("\n", 0, found.start()) + 1
            name = found["name"]
            if not (name.isascii() and name.isidentifier()):
                remedy = "Take `export` off it." if name.startswith("export ") else "Write it as NAME='value'."
                self.faults.append(f"{file}:{line}: systemd ignores this line. {remedy}")
                continue
            if re.search(r"\s#", found["bare"]):
                self.faults.append(f"{file}:{line}: systemd keeps the comment as part of {name}. Move it up a line.")
            if re.search(r"(?<!\\)\$[{(A-Z_]", (found["double"] or "") + found["bare"]):
                self.warnings.append(f"{file}:{line}: systemd fills in no `$` in {name}. Write it out, in '...'.")
            double = re.sub(r'\\\n|\\(["\\`$])', r"\1", found["double"] or "")
            bare = re.sub(r"\\\n|\\(.)", r"\1", found["bare"].strip())
            self.variables[name] = (found["single"] or double) + bare

    @property
    def user(self) -> str | None:
        return self.settings["User"][-1] if self.settings["User"] else None

    @property
    def can_be_imitated(self) -> bool:
        """Whether we are the service's user, and have all its variables."""
        found = systemd.find_user(self.user) if self.user else None
        is_us = not self.is_system or bool(found and found.pw_uid == os.getuid())
        return is_us and not self.unreadable

    def project_at_night(self, project: Project) -> Project:
        """The project with the service's variables in place of this shell's."""
        variables = {name: project.variables[name] for name in SET_BY_SYSTEMD if name in project.variables}
        variables |= {name: value for name, value in self.variables.items() if name not in CACHES}
        return Project(project.root, variables, project.db_path)


def find(project: Project) -> InstalledUnit | None:
    """The service that runs this checkout's nights, if one is installed."""
    mark = f"\nWorkingDirectory={str(project.root.resolve()).replace('%', '%%')}\n"
    for folder in (systemd.SYSTEM_UNITS, systemd.config_home(project.variables) / systemd.USER_UNITS):
        with suppress(OSError):
            for path in sorted(folder.glob("*.service")):
                with suppress(OSError, ValueError):  # Somebody else's.
                    text = path.read_text(encoding="utf-8")
                    if mark in text and re.search(r"(?m)^ExecStart=.*tracegold.* nightly\b", text):
                        return InstalledUnit(path)
    return None


def _read_settings(paths: list[Path]) -> dict[str, list[str]]:
    """Each setting's values in order. An empty value drops those before it."""
    settings: dict[str, list[str]] = defaultdict(list)
    specifiers = {"%": "%", "h": str(Path.home())}
    for path in paths:
        text = files.read_text(path).replace("\\\n", " ")
        for name, written in re.findall(r"(?m)^[ \t]*(\w+)[ \t]*=(.*)", text):
            value = re.sub("%([%h])", lambda found: specifiers[found[1]], written.strip())
            settings[name] = [*settings[name], value] if value else []
    return settings


def check(unit: InstalledUnit | None, project: Project) -> StatusAndDetail:
    if not unit:
        return "skip", "none is installed for this checkout. `tracegold install systemd` writes one."
    faults = [*unit.faults, *_command_faults(unit, project), *_ssh_faults(unit, project)]
    warnings = [*unit.warnings, *_sandbox_warnings(unit, project)]
    if unit.can_be_imitated:
        sources = ", ".join(["the unit", *map(str, unit.env_files)])
        scope = f"the checks below take PATH and variables from {sources} and .env, not from this shell"
    elif unit.unreadable:
        scope = f"this user cannot read {unit.unreadable}, so the checks below use this shell's variables"
    else:
        scope = f"it runs as {unit.user or 'root'}. Run doctor as that user, to try its variables and rights"
    detail = "\n".join([f"{unit.path}: {scope}", *faults, *warnings])
    if faults:
        raise Problem(detail)
    return "ok" if unit.can_be_imitated and not warnings else "warn", detail


def _command_faults(unit: InstalledUnit, project: Project) -> Iterator[str]:
    path = unit.variables.get("PATH", os.defpath)
    for setting, program in systemd.programs(project.settings):
        if program in NEED_PRIVILEGE and unit.words("NoNewPrivileges")[-1:] == ["yes"]:
            yield f"{setting} runs {program}, which the sandbox forbids. Give the service's user that right itself."
        elif unit.can_be_imitated and not _is_command(program, path):
            remedy = "Give its full path, or set PATH in the environment file."
            yield f"{setting} runs {program}, which is not on the service's PATH ({path}). {remedy}"


def _is_command(name: str, path: str) -> bool:
    """Whether a shell with this PATH knows the name, as a program, a builtin or a keyword."""
    asked = ["/bin/sh", "-c", 'command -v "$1"', "sh", name]
    return not subprocess.run(asked, env={"PATH": path}, capture_output=True).returncode


def _ssh_faults(unit: InstalledUnit, project: Project) -> Iterator[str]:
    if unit.is_system or f"-{systemd.SSH_INCLUDES}" in unit.words("InaccessiblePaths"):
        return
    remote = git.git(project.root, "ls-remote", "--get-url") or ""
    pulls_by_ssh = project.settings.nightly.update and re.match(r"ssh://|[^/]+:(?!//)", remote)
    included = next(systemd.SSH_INCLUDES.glob("*.conf"), None)
    if pulls_by_ssh and included:
        yield f"in a user's service, ssh refuses {included}, so git cannot pull. Run `install systemd --user` again."


def _sandbox_warnings(unit: InstalledUnit, project: Project) -> Iterator[str]:
    families = unit.words("RestrictAddressFamilies")
    if (families and "AF_NETLINK" not in families) or "npm_config_cache" not in unit.variables:
        yield "its sandbox is out of date, and breaks Node servers and npm. Run `tracegold install systemd` again."
    if unit.words("PrivateDevices")[-1:] == ["yes"]:
        for setting, program in systemd.programs(project.settings):
            if program in NEED_A_GPU:
                yield f"{setting} runs {program}, and the sandbox hides any GPU. See docs/vps.md."
