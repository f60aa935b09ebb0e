import asyncio
import io
import os
import sys
from pathlib import Path

import pytest
from rich.console import Console

from nodesmith.api.core import PODS
from nodesmith.insight.plan.command import make_plan
from nodesmith.insight.screen import Page
from nodesmith.insight.why import explain
from nodesmith.sandbox.binaries import ensure_binaries
from nodesmith.terminal import Target


class User:
    """Someone at a shell, beside the `world`."""

    def __init__(self, world, environ):
        self.world, self.environ = world, environ
        self.target = Target(world.admin.namespace, "sandbox", str(world.plane.kubeconfig))

    async def why(self, name, **options):
        return await explain(self.target, name, self.world.clock, **options)

    async def plan(self, manifests=(), **options):
        return await make_plan(self.target, manifests, self.world.clock, **options)

    async def run(self, command, stdin="", **environ):
        process = await asyncio.create_subprocess_shell(
            command, env=self.environ | environ, stdin=-1, stdout=-1, stderr=asyncio.subprocess.STDOUT
        )
        output, _ = await process.communicate(stdin.encode())
        assert process.returncode == 0, output
        return output.decode()

    @staticmethod
    def sees(draw):
        console = Console(file=io.StringIO(), width=80, color_system=None)
        draw(page := Page(console))
        page.show()
        return console.file.getvalue()


@pytest.fixture
async def user(world, tmp_path):
    folder = (await ensure_binaries())["kubectl"].parent
    path = os.pathsep.join([str(folder), str(Path(sys.executable).parent), os.defpath])
    yield User(world, {"PATH": path, "HOME": str(tmp_path), "PYTHONPATH": os.environ.get("PYTHONPATH", "")})
    await world.admin.delete(PODS, gracePeriodSeconds=0)
