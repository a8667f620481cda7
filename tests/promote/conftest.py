import pytest

from promoted import bug, replying, store


@pytest.fixture
def stored(project):
    store(project, *bug())
    return project


@pytest.fixture
def fixed(agent):
    replying(agent, "I refunded $18.00.", "lookup_order", "create_refund")
    return agent
