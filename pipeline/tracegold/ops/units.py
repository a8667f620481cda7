"""The systemd service and timer, filled in for one checkout."""

import math
import os
import pwd
import re
import shlex
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tracegold import files
from tracegold.config import Config
from tracegold.environment import env
from tracegold.errors import Problem
from tracegold.git import git
from tracegold.ops import own_command

NAME = "tracegold-nightly"
SYSTEM_UNITS = Path("/etc/systemd/system")
BATCH_WAITS = 3  # An earlier night's batch, tonight's, and the monthly strict comparison's.
OTHER_SECONDS = 6 * 3600
READ, WRITE, ENTER = 4, 2, 1


def literal(path: Path) -> str:
    """For a setting that takes the rest of its line as it is."""
    text = str(path)
    if not text.isprintable() or text.endswith((" ", "\\")):
        raise Problem(f"{text!r}: a systemd unit cannot hold this path. Rename it.")
    return text.replace("%", "%%")


def word(text: str) -> str:
    """For a setting that splits its value as a shell would."""
    text = text.replace("%", "%%")
    return text if re.fullmatch(r"[\w%+,./:=@-]+", text) else '"' + re.sub(r'(["\\])', r"\\\1", text) + '"'


def command_line(program: str, *args: str) -> str:
    # systemd takes these characters in an argument, but not in the program's own path.
    words = ["/usr/bin/env", program, *args] if re.search(r"""['"\\$]""", program) else [program, *args]
    return " ".join(word(text.replace("$", "$$")) for text in words)


def fill(template: str, values: dict[str, str | None]) -> str:
    """Give each of these settings its value, or with None take it out."""
    lines = []
    for line in template.splitlines():
        key = next((key for key in values if line.startswith(f"{key}=")), None)
        if key is None:
            lines.append(line)
        elif values[key] is not None:
            lines.append(f"{key.partition('=')[0]}={values[key]}")
    return "\n".join(lines) + "\n"


def may(user: pwd.struct_passwd, path: Path, rights: int) -> bool:
    """Whether the permission bits let this user reach the path and use it so."""
    groups = os.getgrouplist(user.pw_name, user.pw_gid)

    def allowed(place: Path, wanted: int) -> bool:
        stat = place.stat()
        if stat.st_uid == user.pw_uid:
            bits = stat.st_mode >> 6
        else:
            bits = stat.st_mode >> 3 if stat.st_gid in groups else stat.st_mode
        return bits & wanted == wanted

    return allowed(path, rights) and all(allowed(folder, ENTER) for folder in (*path.parents, *path.resolve().parents))


def account(name: str) -> pwd.struct_passwd | None:
    try:
        return pwd.getpwuid(int(name)) if name.isdecimal() else pwd.getpwnam(name)
    except (KeyError, OverflowError):
        return None


def service_user(root: Path, named: str | None) -> str:
    """The user that was named, else the checkout's owner; never root."""
    name = named or str(root.stat().st_uid)
    if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_.-]*", name):
        raise Problem(f"--run-as: {name!r} is not a user's name. Write it like --run-as tracegold.")
    found = account(name)
    if found and found.pw_uid == 0:
        raise Problem("the night runs your agent's code, so not as root. Pass --run-as USER, or --user for your own.")
    return found.pw_name if found else name


@dataclass
class Units:
    config: Config
    run_as: str | None  # None: units for the user's own service manager.
    name: str
    at: str
    env_file: Path | None

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,99}", self.name):
            raise Problem(f"--name: {self.name!r} cannot name a unit. Use letters, digits, - and _.")
        self.root = self.config.root.resolve()
        self.settings_home = Path("/etc") if self.run_as else Path(env("XDG_CONFIG_HOME") or Path.home() / ".config")
        self.secrets = (self.env_file or self.settings_home / "tracegold" / f"{self.name}.env").absolute()
        self.home = SYSTEM_UNITS if self.run_as else self.settings_home / "systemd/user"

    @cached_property
    def repository(self) -> list[Path]:
        """The top of the checkout and, for a linked worktree, the git folder elsewhere. An update writes to both."""
        # Under sudo the repository is another user's, and rev-parse runs nothing that its config names.
        asked = ["rev-parse", "--path-format=absolute", "--show-toplevel", "--git-common-dir"]
        if not (found := git(self.root, "-c", "safe.directory=*", *asked)):
            return [self.root]
        top, common = map(Path, found.split("\n"))
        return [top] if common.is_relative_to(top) else [top, common]

    def service(self) -> str:
        where, program = literal(self.root), own_command()
        venvs = [*(self.root / name for name in (".venv", "venv")), *map(Path, filter(None, [env("VIRTUAL_ENV")]))]
        search = [*(str(venv / "bin") for venv in venvs if venv.is_dir()), "/usr/local/bin", "/usr/bin", "/bin"]
        variables = {
            "PATH": word("PATH=" + ":".join(dict.fromkeys([*search, str(Path(program[0]).parent)]))),
            "GIT_CONFIG_VALUE_0": word(f"GIT_CONFIG_VALUE_0={self.repository[0]}"),
            "XDG_CACHE_HOME": f"XDG_CACHE_HOME={'/var/cache' if self.run_as else '%C'}/{self.name}",
        }
        values: dict[str, str | None] = {
            "User": self.run_as,
            "WorkingDirectory": where,
            "ExecStart": command_line(*program, "nightly"),
            "SyslogIdentifier": self.name,
            "CacheDirectory": self.name,
            "TimeoutStartSec": str(math.ceil(BATCH_WAITS * self.config.nightly.wait + OTHER_SECONDS)),
            "EnvironmentFile": "-" + files.escape_glob(literal(self.secrets)),  # It takes a glob.
            "ReadWritePaths": " ".join(word(str(path)) for path in self.repository),
            **{f"Environment={name}": value for name, value in variables.items()},
        }
        if not self.run_as:
            values |= {"Wants": None, "After": None}  # A user's manager has no network target.
        return fill(_template("service"), values)

    def timer(self) -> str:
        return fill(_template("timer"), {"OnCalendar": f"*-*-* {self.at}"})

    def paths(self, folder: Path) -> list[Path]:
        return [folder.absolute() / f"{self.name}.{kind}" for kind in ("service", "timer")]

    def write(self, folder: Path) -> list[Path]:
        paths, texts = self.paths(folder), [self.service(), self.timer()]
        if paths[0].exists() and f"\nWorkingDirectory={literal(self.root)}\n" not in files.read_text(paths[0]):
            raise Problem(f"{paths[0]} is not this checkout's. Give these units another --name, or remove it.")
        try:
            for path, text in zip(paths, texts, strict=True):
                files.write_atomically(path, text.encode())
        except PermissionError:
            raise Problem(f"cannot write to {folder}. Use sudo, or pass --output DIR or --user.") from None
        return paths

    def obstacles(self) -> list[str]:
        """What would stop the service's user, each with its remedy."""
        if not self.run_as:
            return []
        top, name = self.repository[0], self.run_as
        give = f"sudo chown -R {name} {shlex.quote(str(top))}"
        if not (user := account(name)):
            return [f"there is no user {name}. Make it with: sudo useradd --system --create-home {name} && {give}"]
        found = []
        if closed := [p for p in (Path(own_command()[0]), Path(sys.executable)) if not may(user, p, READ | ENTER)]:
            found.append(
                f"{name} cannot run {closed[0].resolve()}. Install tracegold under /opt, on the system's Python."
            )
        written = [self.root / files.RESULTS, (self.root / files.RESULTS).parent, self.root / ".tracegold"]
        written = [path if path.exists() else path.parent for path in written]
        written += self.repository if self.config.nightly.update else []
        if not may(user, self.root, READ | ENTER):
            found.append(f"{name} cannot enter {self.root}. Give it a clone of its own, such as under /srv.")
        elif closed := [path for path in written if path.exists() and not may(user, path, READ | WRITE)]:
            found.append(f"{name} cannot write to {closed[0]}. Give it the checkout with: {give}")
        if (self.root / ".env").exists() and not may(user, self.root / ".env", READ):
            found.append(f"{name} cannot read {self.root / '.env'}. Move its keys to {self.secrets}, and remove it.")
        return found

    def next_steps(self, folder: Path) -> list[str]:
        """The commands that enable the units."""
        sudo, scope = (["sudo"], []) if self.run_as else ([], ["--user"])
        steps = []
        if folder.absolute() != self.home:
            steps.append([*sudo, "install", "-D", "-m", "644", "-t", str(self.home), *map(str, self.paths(folder))])
        steps += [
            [*sudo, "systemctl", *scope, "daemon-reload"],
            [*sudo, "systemctl", *scope, "enable", "--now", f"{self.name}.timer"],
        ]
        if not self.run_as:
            steps.append(["loginctl", "enable-linger"])  # Else the timer stops when the user logs out.
        return [shlex.join(step) for step in steps]


def _template(kind: str) -> str:
    return (files.bundled("systemd") / f"{NAME}.{kind}").read_text(encoding="utf-8")
