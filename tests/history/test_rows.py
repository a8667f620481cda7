import pytest

from tracegold.history.rows import Scope


@pytest.mark.parametrize(
    ("text", "judged", "whole", "repeatable"),
    [
        ("all", True, True, True),
        ("all, no judge", False, True, True),
        ("failed, no judge", False, False, False),
        ("set all, case failed", True, False, True),
    ],
)
def test_a_scope_is_parsed_and_written_back(text, judged, whole, repeatable):
    scope = Scope.parse(text)
    assert (scope.judged, scope.is_whole, scope.is_repeatable, str(scope)) == (judged, whole, repeatable, text)
