"""Makes an agent's Python import the repository's packages from the revision under test.

Python runs this file at start-up, because its folder is on PYTHONPATH. Without it, a package that was installed from
the checkout, editable or not, would be the same code on every revision. It runs under the user's interpreter, so it
uses only the standard library.
"""

from __future__ import annotations

import importlib.machinery
import importlib.util
import json
import os
import sys
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

CHECKOUT = Path(os.environ["TRACEGOLD_CHECKOUT"])
WORKTREE = Path(os.environ["TRACEGOLD_WORKTREE"])
ENVIRONMENTS = [Path(prefix).resolve() for prefix in (sys.prefix, sys.base_prefix)]


def in_worktree(place: str) -> str | None:
    """Where the revision has a path of the checkout. None for any other path, and for the virtual environment."""
    path = Path(place).resolve()
    holders = [path, *path.parents]
    is_installed = any(folder in holders and CHECKOUT in folder.parents for folder in ENVIRONMENTS)
    if CHECKOUT not in holders or is_installed or "site-packages" in path.parts:
        return None
    return str(WORKTREE / path.relative_to(CHECKOUT))


def installed_from_checkout() -> dict[str, list[str]]:
    """The top-level modules that `pip install .` copied from the checkout, each with the folders that may hold it."""
    modules = {}
    for origin in (found for place in sys.path for found in Path(place).glob("*.dist-info/direct_url.json")):
        url = urlsplit(json.loads(origin.read_text("utf-8")).get("url", ""))
        source = in_worktree(unquote(url.path)) if url.scheme == "file" else None
        listing = origin.with_name("RECORD")
        if source and listing.exists():
            for line in listing.read_text("utf-8").splitlines():
                modules[line.partition("/")[0].partition(".")[0]] = [str(Path(source, "src")), source]
    return modules


class RevisionFinder:
    """Lets the other finders look for a module, and redirects what they find in the checkout."""

    def __init__(self) -> None:
        self.copied = installed_from_checkout()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name in self.copied:
            spec = importlib.machinery.PathFinder.find_spec(name, self.copied[name])
            if spec and spec.origin:
                return spec
        others = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if not spec or CHECKOUT == WORKTREE:
            return spec
        if not spec.has_location:  # It may be a namespace package, whose folders an editable install lists.
            folders = list(spec.submodule_search_locations or [])
            if any(map(in_worktree, folders)):
                spec.submodule_search_locations = [in_worktree(folder) or folder for folder in folders]
            return spec
        moved = in_worktree(spec.origin or "") if path is None or CHECKOUT.name in str(spec.origin) else None
        if not moved:
            return spec
        if not Path(moved).exists():
            raise ModuleNotFoundError(f"No module named {name!r} in this revision", name=name)
        return importlib.util.spec_from_file_location(name, moved)


def run_hidden_sitecustomize() -> None:
    """Run the `sitecustomize` that this one hides, if there is one."""
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", sys.path)
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


sys.path[:] = [in_worktree(place) or place for place in sys.path if Path(place) != Path(__file__).parent]
sys.meta_path.insert(0, RevisionFinder())
run_hidden_sitecustomize()
