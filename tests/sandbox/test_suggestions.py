"""The commands that the sandbox suggests."""

import re

import pytest

from tests.sandbox.driver import sandbox


@pytest.mark.full
async def test_each_suggested_change_is_undone_by_the_line_below_it(tmp_path):
    async with sandbox(tmp_path) as run:
        await run.until_said("3 of 3 Machines Running")
        node = next(iter(run.get("nodes")))

        def state():
            replicas = [each["spec"]["replicas"] for each in run.get("machinesets").values()]
            marks = [key for key in run.get("nodes")[node]["metadata"]["annotations"] if "unhealthy" in key]
            return replicas, list(run.get("deployments")), marks

        run.kubectl("delete", "machinehealthchecks", "--all")  # or the Node might go before its undo
        pairs = re.findall(r"  kubectl (.*)\n    undo: kubectl (.*)", run.output.replace("NAME", node))
        assert len(pairs) == 3
        before = state()
        for command, undo in reversed(pairs):
            run.kubectl(*command.split())
            assert state() != before
            run.kubectl(*undo.split())
            assert state() == before
