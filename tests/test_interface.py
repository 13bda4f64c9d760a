"""All that was released is still there. More may come beside it."""

import json

import pytest

from tests import interface, jobs

RELEASED = json.loads((jobs.ROOT / "tests" / "fixtures" / "interface.json").read_text())


@pytest.fixture(scope="module")
def today(tmp_path_factory):
    return interface.describe(tmp_path_factory.mktemp("interface"))


def test_names_flags_keys_and_columns(today):
    lost = {kind: set(old) - set(today["names"][kind]) for kind, old in RELEASED["names"].items()}
    assert {kind: names for kind, names in lost.items() if names} == {}
    assert today["values"] == RELEASED["values"]


def test_old_calls_still_mean_the_same(today):
    for function, old in RELEASED["signatures"].items():
        # An argument that was required may since have been given a default.
        required = {name for name, _, default in old if default is None}
        now = today["signatures"][function]
        new = [[name, kind, None if name in required else default] for name, kind, default in now]
        positional = [each for each in old if each[1] == "POSITIONAL_OR_KEYWORD"]
        assert new[: len(positional)] == positional, function
        assert all(each in new for each in old), function
        assert all(each in old or each[2] is not None for each in new), function
