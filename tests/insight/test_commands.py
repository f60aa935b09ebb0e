"""The programs as they are installed."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

BIN = Path(sys.executable).parent
SLOW_TO_IMPORT = {
    "aiohttp",
    "asyncio",
    "cryptography",
    "kubernetes",
    "msgspec",
    "pydantic",
    "rich",
    "structlog",
    "yaml",
}


@pytest.mark.parametrize("words", [[], ["status"], ["why"], ["plan"], ["rollout"]], ids=str)
def test_help_imports_nothing_slow(words):
    command = [sys.executable, "-X", "importtime", "-m", "nodesmith", *words, "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout.startswith("Usage: nodesmith")
    assert "typer" in (imported := set(done.stderr.split()))
    assert not SLOW_TO_IMPORT & imported


@pytest.mark.parametrize(
    ("words", "offered"), [(["st"], "status :4"), (["plan", "--no"], "--no-cloud :4"), (["plan", "-f", ""], ":0")]
)
def test_completion_for_kubectl(words, offered):
    done = subprocess.run([BIN / "kubectl_complete-nodesmith", *words], capture_output=True, text=True, check=True)
    assert done.stdout.split() == offered.split()


@pytest.mark.full
async def test_through_kubectl(world, user):
    await world.running_machine("m1")
    await world.kill()
    user.environ |= {"PATH": f"{BIN}{os.pathsep}{user.environ['PATH']}", "FORCE_COLOR": "1", "TERM": "xterm"}

    def plugin(*words):
        return user.target.command("kubectl", "nodesmith", *words)

    colourless = await user.run(plugin("status"), NO_COLOR="1")
    assert "\x1b[1m" in colourless
    assert "\x1b[32m" not in colourless
    assert json.loads(await user.run(plugin("plan", "--no-cloud", "-o", "json")))["changes"] == []
    completing = user.target.command("kubectl", "__complete", "nodesmith", "why") + " machine/ 2>/dev/null"
    assert (await user.run(completing)).split() == ["machine/m1", ":4"]
    assert "\x1b[1;32mNothing blocks it" in await user.run(plugin("why", "m1"))
