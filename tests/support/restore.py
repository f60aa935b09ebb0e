"""A real backup and restore of a control plane's etcd. A restore undoes all that any test wrote since the backup."""

import asyncio
import contextlib
import shutil
from pathlib import Path

from nodesmith.api.machine import MACHINES
from nodesmith.clock import Clock
from nodesmith.kube.client import connect
from nodesmith.kube.credentials import load_credentials
from nodesmith.kube.errors import ApiError
from tests.support.clock import eventually


async def save_snapshot(plane, file):
    etcd = _child(plane, "etcd")
    await _run(_beside(etcd, "etcdctl"), f"--endpoints={_flag(etcd, 'listen-client-urls')}", "snapshot", "save", file)


async def restore_snapshot(plane, file):
    """Kill the control plane, restore the snapshot with its old revision, and return once Machines are served again."""
    group, etcd = plane.processes, _child(plane, "etcd")
    stopped = [child for child in group.children if child.name == "etcd" or child.name.startswith("kube-")]
    for child in reversed(stopped):
        child.process.kill()
        await asyncio.to_thread(child.process.wait)
        group.children.remove(child)

    shutil.rmtree(_flag(etcd, "data-dir"))
    flags = [f"--{name}={_flag(etcd, name)}" for name in ("data-dir", "initial-cluster", "initial-advertise-peer-urls")]
    tool = _beside(etcd, "etcdutl")  # etcd 3.6 restores with this alone, and 3.4 lacks it
    await _run(tool if tool.exists() else _beside(etcd, "etcdctl"), "snapshot", "restore", file, *flags)

    for child in stopped:
        group.start(child.name, child.process.args)
        if child.name == "kube-apiserver":
            await _until_serving(plane)


async def _until_serving(plane):
    async with connect(load_credentials(plane.kubeconfig), Clock()) as client:

        async def serves():
            plane.processes.check()
            with contextlib.suppress(ApiError):
                await client.request("GET", "/readyz")
                await client.request("GET", MACHINES.path())
                return True

        await eventually(serves)


def _child(plane, name):
    return next(child for child in plane.processes.children if child.name == name)


def _flag(child, name):
    return next(word.partition("=")[2] for word in child.process.args[1:] if word.startswith(f"--{name}="))


def _beside(etcd, program):
    return Path(etcd.process.args[0]).with_name(program)


async def _run(*command):
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(*command, env={}, stdout=pipe, stderr=pipe)
    _, errors = await process.communicate()
    assert process.returncode == 0, errors.decode()
