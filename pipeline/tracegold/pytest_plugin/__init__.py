"""The pytest plugin's options. Every start of pytest loads this file, so the rest waits for `--tracegold`."""

import pytest


def pytest_addoption(parser: "pytest.Parser") -> None:
    group = parser.getgroup("tracegold")
    group.addoption("--tracegold", action="store_true", help="Add one test for each golden case, from one run.")
    group.addoption("--tracegold-set", action="append", default=[], metavar="TAG", help="Only the cases with this tag.")


def pytest_configure(config: "pytest.Config") -> None:
    if config.getoption("tracegold") or config.getoption("tracegold_set"):
        from tracegold.pytest_plugin.golden_set import GoldenSetPlugin

        config.pluginmanager.register(GoldenSetPlugin(config), "tracegold-golden-set")
