"""The whole conformance suite, on a cloud of which shared code knows nothing."""

import pytest

from tests.providers.test_conformance import *  # noqa: F403

QUICK = (
    "test_a_set_becomes_nodes_and_leaves_nothing",
    "test_a_lost_reply_gives_one_instance_though_the_user_data_changes",
    "test_a_malformed_spec_fails_only_its_own_machine",
)


def pytest_generate_tests(metafunc):
    marks = [] if metafunc.function.__name__ in QUICK else [pytest.mark.full]
    metafunc.parametrize("cloud", [pytest.param("toy", marks=marks)])
