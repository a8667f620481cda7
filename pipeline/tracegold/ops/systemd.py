"""Write the systemd service and timer for one checkout."""

import math
import pwd
import re
import shlex
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tracegold.config import Settings
from tracegold.errors import Problem
from tracegold.ops import own_command
from tracegold.project import Project
from tracegold.util import files
from tracegold.util.git import git

NAME = "tracegold-nightly"
SYSTEM_UNITS = Path("/etc/systemd/system")
USER_UNITS = "systemd/user"
SYSTEM_PATH = ["/usr/local/bin", "/usr/bin", "/bin"]
SSH_INCLUDES = Path("/etc/ssh/ssh_config.d")
MAY_CHANGE_PATH = re.compile(r"\.|source|export|eval|case|PATH=.*")
BATCH_WAITS = 3  # An earlier night's batch, tonight's, and the monthly strict comparison's.
OTHER_SECONDS = 6 * 3600


def escape_path(path: Path) -> str:
    """Escape a path for a unit setting that takes the rest of its line as it is."""
    text = str(path)
    if not text.isprintable() or text.endswith((" ", "\\")):
        raise Problem(f"{text!r}: a systemd unit cannot hold this path. Rename it.")
    return text.replace("%", "%%")


def quote_word(text: str) -> str:
    """Quote text for a unit setting that splits its value as a shell would."""
    text = text.replace("%", "%%")
    return text if re.fullmatch(r"[\w%+,./:=@-]+", text) else '"' + re.sub(r'(["\\])', r"\\\1", text) + '"'


def command_line(program: str, *args: str) -> str:
    # systemd takes these characters in an argument, but not in the program's own path.
    words = ["/usr/bin/env", program, *args] if re.search(r"""['"\\$]""", program) else [program, *args]
    return " ".join(quote_word(text.replace("$", "$$")) for text in words)


def fill_template(template: str, values: dict[str, str | None]) -> str:
    """Give each of these settings its value, or with None take it out."""
    lines = []
    for line in template.splitlines():
        key = next((key for key in values if line.startswith(f"{key}=")), None)
        if key is None:
            lines.append(line)
        elif values[key] is not None:
            lines.append(f"{key.partition('=')[0]}={values[key]}")
    return "\n".join(lines) + "\n"


def find_user(name: str) -> pwd.struct_passwd | None:
    try:
        return pwd.getpwuid(int(name)) if name.isdecimal() else pwd.getpwnam(name)
    except (KeyError, OverflowError):
        return None


def service_user(root: Path, named: str | None) -> str:
    """The user that was named, else the checkout's owner; never root."""
    name = named or str(root.stat().st_uid)
    if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_.-]*", name):
        raise Problem(f"--run-as: {name!r} is not a user's name. Write it like --run-as tracegold.")
    found = find_user(name)
    if found and found.pw_uid == 0:
        raise Problem("the night runs your agent's code, so not as root. Pass --run-as USER, or --user for your own.")
    return found.pw_name if found else name


def config_home(variables: Mapping[str, str]) -> Path:
    return Path(variables.get("XDG_CONFIG_HOME") or Path.home() / ".config")


def programs(settings: Settings) -> list[tuple[str, str]]:
    """The programs that a night's commands look for on PATH, each after the name of its setting."""
    commands = {f"agent.{name}": getattr(settings.agent, name) for name in ("start", "reset", "setup", "token")}
    commands["nightly.update"] = settings.nightly.update
    return [(name, program) for name, command in commands.items() for program in dict.fromkeys(_programs(command))]


def _programs(command: str | None) -> Iterator[str]:
    """The first word of each part of a shell command, up to one that may change PATH."""
    words = shlex.shlex((command or "").replace("\\\n", " "), posix=True, punctuation_chars=";&|()<>\n")
    words.whitespace = " \t\r"
    words.whitespace_split = True
    is_first = True
    with suppress(ValueError):  # An open quote, which the shell will report.
        for word in words:
            if word.startswith("<<") or (is_first and MAY_CHANGE_PATH.fullmatch(word)):
                return
            if re.fullmatch(r"[;&|(\n]+", word):
                is_first = True
            elif is_first and not re.fullmatch(r"\w+=.*|exec|env|nohup", word):
                is_first = False
                if re.fullmatch(r"[A-Za-z][\w.+-]*", word):
                    yield word


@dataclass
class Units:
    project: Project
    run_as: str | None  # None: units for the user's own service manager.
    name: str
    at: str
    env_file: Path | None

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,99}", self.name):
            raise Problem(f"--name: {self.name!r} cannot name a unit. Use letters, digits, - and _.")
        self.root = self.project.root.resolve()
        self.settings_home = Path("/etc") if self.run_as else config_home(self.project.variables)
        self.secrets = (self.env_file or self.settings_home / "tracegold" / f"{self.name}.env").absolute()
        self.home = SYSTEM_UNITS if self.run_as else self.settings_home / USER_UNITS

    @cached_property
    def repository(self) -> list[Path]:
        """The top of the checkout and, for a linked worktree, the git folder elsewhere. An update writes to both."""
        # Under sudo the repository is another user's, and rev-parse runs nothing that its config names.
        asked = ["rev-parse", "--path-format=absolute", "--show-toplevel", "--git-common-dir"]
        found = git(self.root, "-c", "safe.directory=*", *asked)
        if not found:
            return [self.root]
        top, common = map(Path, found.split("\n"))
        return [top] if common.is_relative_to(top) else [top, common]

    def search_path(self) -> list[str]:
        """The service's PATH: the project's packages, then the user's own tools, then the system's."""
        venvs = [self.root / ".venv", self.root / "venv"]
        if active := self.project.env.first("VIRTUAL_ENV"):
            venvs.append(Path(active))
        folders = [venv / "bin" for venv in venvs if venv.is_dir()]
        if not self.run_as:
            # This shell is the service's user's, and so knows where nvm, pyenv and the like put things.
            shell_path = self.project.env.get("PATH")
            found = [shutil.which(program, path=shell_path) for _, program in programs(self.project.settings)]
            folders += [Path(program).absolute().parent for program in found if program]
            folders.append(Path.home() / ".local/bin")
        elif user := find_user(self.run_as):
            folders.append(Path(user.pw_dir, ".local/bin"))
        own = [str(folder) for folder in folders if str(folder) not in SYSTEM_PATH]
        return list(dict.fromkeys([*own, *SYSTEM_PATH, str(Path(own_command()[0]).parent)]))

    def service(self) -> str:
        program = own_command()
        cache = f"{'/var/cache' if self.run_as else '%C'}/{self.name}"
        variables = {
            "PATH": quote_word("PATH=" + ":".join(self.search_path())),
            "GIT_CONFIG_VALUE_0": quote_word(f"GIT_CONFIG_VALUE_0={self.repository[0]}"),
            "XDG_CACHE_HOME": f"XDG_CACHE_HOME={cache}",
            "npm_config_cache": f"npm_config_cache={cache}/npm",
        }
        values: dict[str, str | None] = {
            "User": self.run_as,
            "WorkingDirectory": escape_path(self.root),
            "ExecStart": command_line(*program, "nightly"),
            "SyslogIdentifier": self.name,
            "CacheDirectory": self.name,
            "TimeoutStartSec": str(math.ceil(BATCH_WAITS * self.project.settings.nightly.wait + OTHER_SECONDS)),
            "EnvironmentFile": "-" + files.escape_glob(escape_path(self.secrets)),  # It takes a glob.
            "ReadWritePaths": " ".join(quote_word(str(path)) for path in self.repository),
            **{f"Environment={name}": value for name, value in variables.items()},
        }
        if self.run_as:
            return fill_template(_template("service"), values)
        values |= {"Wants": None, "After": None}  # A user's manager has no network target.
        return fill_template(_template("service"), values) + (
            "# In a user's service, root's files seem to be nobody's, and ssh stops at any that it finds here.\n"
            f"InaccessiblePaths=-{SSH_INCLUDES}\n"
        )

    def timer(self) -> str:
        return fill_template(_template("timer"), {"OnCalendar": f"*-*-* {self.at}"})

    def paths(self, folder: Path) -> list[Path]:
        return [folder.absolute() / f"{self.name}.{kind}" for kind in ("service", "timer")]

    def write(self, folder: Path) -> None:
        paths = self.paths(folder)
        texts = [self.service(), self.timer()]
        if paths[0].exists() and f"\nWorkingDirectory={escape_path(self.root)}\n" not in files.read_text(paths[0]):
            raise Problem(f"{paths[0]} is not this checkout's. Give these units another --name, or remove it.")
        try:
            for path, text in zip(paths, texts, strict=True):
                files.write_atomically(path, text.encode())
        except PermissionError:
            raise Problem(f"cannot write to {folder}. Use sudo, or pass --output DIR or --user.") from None

    def missing_user(self) -> str | None:
        """A warning with its remedy, if the service's user does not exist."""
        name = self.run_as
        if not name or find_user(name):
            return None
        give = f"sudo chown -R {name} {shlex.quote(str(self.repository[0]))}"
        return f"there is no user {name}. Make it with: sudo useradd --system --create-home {name} && {give}"

    def doctor_command(self) -> str:
        """The shell command that tries the checkout as the service's user."""
        sudo = ["sudo", "-u", self.run_as] if self.run_as else []
        return f"cd {shlex.quote(str(self.root))} && {shlex.join([*sudo, *own_command(), 'doctor'])}"

    def next_steps(self, folder: Path) -> list[str]:
        """The commands that enable the units."""
        sudo = ["sudo"] if self.run_as else []
        scope = [] if self.run_as else ["--user"]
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
