"""Child processes, and a throwaway etcd and kube-apiserver on loopback."""

import asyncio
import contextlib
import json
import os
import secrets
import signal
import ssl
import subprocess
import time
from collections import Counter
from collections.abc import AsyncIterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import aiohttp
import msgspec
import psutil
import trustme

from bench.cpu_limit import Limit
from nodesmith.sandbox.processes import free_ports

Object = dict[str, Any]

CONTROLLER = "system:serviceaccount:openshift-machine-api:nodesmith"  # the webhooks skip its updates
AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [{"level": "Metadata", "users": [CONTROLLER]}],
}
METADATA_ONLY = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
RARE_COLLECTIONS = {"GOGC": "400", "GOMEMLIMIT": "8GiB"}


class BenchError(Exception):
    """The run cannot go on."""


class Processes:
    """Commands started and killed together, with the CPU time and peak memory of their process groups."""

    def __init__(self, commands: Sequence[Sequence[str]], log: Path, env: Mapping[str, str] | None = None) -> None:
        self.commands, self.log, self.env = commands, log, env
        self.limit: Limit | None = None
        self.started: list[float] = []  # the moment of each start
        self.rss = self.peak_rss = self.peak_pss = 0
        self.recent_peak_rss = 0  # since the caller last reset it
        self._cpu: dict[psutil.Process, tuple[str, float]] = {}
        self._running: list[subprocess.Popen[bytes]] = []

    def cpu_seconds(self, program: str | None = None) -> float:
        return sum(seconds for name, seconds in self._cpu.values() if program in (None, name))

    def programs(self) -> list[str]:
        return sorted({name for name, _ in self._cpu.values()})

    def start(self) -> None:
        self.started.append(time.monotonic())
        with self.log.open("ab") as log:
            for command in self.commands:
                self._running.append(
                    subprocess.Popen(
                        command, env=self.env, stdin=subprocess.DEVNULL, stdout=log, stderr=log, process_group=0
                    )
                )
                if self.limit:
                    self.limit(self._running[-1].pid)

    def kill(self) -> None:
        for child in self._running:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
        while self._running:
            self._running.pop().wait()

    def check(self) -> None:
        for child in self._running:
            if child.poll() is not None:
                tail = self.log.read_bytes()[-2000:].decode(errors="replace")
                raise BenchError(f"{child.args!r} exited with status {child.returncode}:\n{tail}")

    def sample(self, *, with_pss: bool = True) -> None:
        """Note the CPU time and memory. PSS is slow to read from a large process, and counts as 0 if left out."""
        groups, rss, pss = {child.pid for child in self._running}, 0, 0
        for pid in psutil.pids():
            with contextlib.suppress(psutil.Error, ProcessLookupError):
                if os.getpgid(pid) in groups:
                    process = psutil.Process(pid)
                    times, memory = process.cpu_times(), process.memory_info()
                    self._cpu[process] = process.name(), times.user + times.system
                    rss += memory.rss
                    pss += process.memory_full_info().pss if with_pss else 0
        self.rss, self.peak_rss, self.peak_pss = rss, max(self.peak_rss, rss), max(self.peak_pss, pss)
        self.recent_peak_rss = max(self.recent_peak_rss, rss)


class Cluster:
    """The benchmark's client, and the audit log's count of what the holder of `kubeconfig` asked for."""

    def __init__(self, http: aiohttp.ClientSession, servers: Processes, kubeconfig: Path, audit: Path) -> None:
        self.http, self.servers, self.kubeconfig, self._audit = http, servers, kubeconfig, audit
        self._requests: Counter[str] = Counter()
        self._offset = 0

    async def send(self, method: str, path: str, body: Object | None = None) -> Object:
        headers = {"Content-Type": "application/merge-patch+json"} if method == "PATCH" else {}
        async with self.http.request(method, path, json=body, headers=headers) as response:
            if not response.ok:
                raise BenchError(f"{method} {path}: {await response.text()}")
            return dict(await response.json())

    async def write(self, method: str, path: str, body: Object) -> None:
        """Send a request that is made too often to have its fields checked, or its reply read."""
        content_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Content-Type": content_type, "Accept": "application/vnd.kubernetes.protobuf"}
        data = msgspec.json.encode(body)
        async with self.http.request(method, f"{path}?fieldValidation=Ignore", data=data, headers=headers) as response:
            reply = await response.read()
            if not response.ok:
                raise BenchError(f"{method} {path}: {reply!r}")

    async def wait_for(self, path: str) -> None:
        async with asyncio.timeout(180):
            while True:
                self.servers.check()
                with contextlib.suppress(aiohttp.ClientError):
                    async with self.http.get(path) as response:
                        if response.ok:
                            return
                await asyncio.sleep(0.2)

    async def watch(self, path: str, *, metadata_only: bool = False) -> AsyncIterator[tuple[str, Object]]:
        version = (await self.send("GET", path))["metadata"]["resourceVersion"]
        headers = {"Accept": METADATA_ONLY} if metadata_only else {}
        while True:
            query = {"watch": "1", "resourceVersion": version}
            async with self.http.get(path, params=query, headers=headers) as response:
                async for line in response.content:
                    event = msgspec.json.decode(line)
                    if event.get("type", "ERROR") == "ERROR":
                        raise BenchError(f"watch {path}: {event}")
                    version = event["object"]["metadata"]["resourceVersion"]
                    yield event["type"], event["object"]

    def requests(self) -> Counter[str]:
        """Requests so far, by "verb resource[/subresource]", whether or not they succeeded."""
        with self._audit.open("rb") as log:
            log.seek(self._offset)
            lines, newline, _partial = log.read().rpartition(b"\n")
        self._offset += len(lines + newline)
        for event in map(msgspec.json.decode, lines.splitlines()):
            if event["stage"] == ("ResponseStarted" if event["verb"] == "watch" else "ResponseComplete"):
                target = event.get("objectRef", {})
                resource = "/".join(target[key] for key in ("resource", "subresource") if key in target)
                cached = resource == "pods" and "resourceVersion=0" in event["requestURI"]
                self._requests[f"{event['verb']} {resource or 'discovery'}{' (cached)' if cached else ''}"] += 1
        return self._requests.copy()


@contextlib.asynccontextmanager
async def start_cluster(
    binaries: Mapping[str, Path], work: Path, ca: trustme.CA, *, spend_memory: bool = False
) -> AsyncIterator[Cluster]:
    """Run the servers. With `spend_memory` they collect garbage less often, to save CPU."""

    def write(name: str, content: str | bytes) -> Path:
        (work / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return work / name

    client_port, peer_port, port = free_ports(3)
    etcd, peer, url = f"http://127.0.0.1:{client_port}", f"http://127.0.0.1:{peer_port}", f"https://127.0.0.1:{port}"
    tokens = {user: secrets.token_hex() for user in ("bench", CONTROLLER)}
    serving = ca.issue_cert("127.0.0.1")
    key, audit = write("tls.key", serving.private_key_pem.bytes()), write("audit.log", "")
    etcd_flags = {
        "data-dir": work / "etcd",
        "listen-client-urls": etcd,
        "advertise-client-urls": etcd,
        "listen-peer-urls": peer,
        "initial-advertise-peer-urls": peer,
        "initial-cluster": f"default={peer}",
        "unsafe-no-fsync": "true",
    }
    apiserver_flags = {
        "etcd-servers": etcd,
        "bind-address": "127.0.0.1",
        "advertise-address": "127.0.0.1",
        "secure-port": port,
        "endpoint-reconciler-type": "none",
        "service-cluster-ip-range": "172.30.0.0/16",
        "tls-cert-file": write("tls.crt", serving.cert_chain_pems[0].bytes()),
        "tls-private-key-file": key,
        "service-account-key-file": key,
        "service-account-signing-key-file": key,
        "service-account-issuer": url,
        "authorization-mode": "RBAC",
        "token-auth-file": write("tokens.csv", "".join(f"{t},{u},{u},system:masters\n" for u, t in tokens.items())),
        "audit-policy-file": write("audit-policy.json", json.dumps(AUDIT_POLICY)),
        "audit-log-path": audit,
        "audit-log-maxsize": 1_000_000,  # MB: never rotate
    }
    authority = write("ca.crt", ca.cert_pem.bytes())
    kubeconfig = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "bench", "cluster": {"server": url, "certificate-authority": str(authority)}}],
        "users": [{"name": "controller", "user": {"token": tokens[CONTROLLER]}}],
        "contexts": [{"name": "bench", "context": {"cluster": "bench", "user": "controller"}}],
        "current-context": "bench",
    }
    commands = [
        [str(binaries[program]), *(f"--{flag}={value}" for flag, value in flags.items())]
        for program, flags in (("etcd", etcd_flags), ("kube-apiserver", apiserver_flags))
    ]
    servers = Processes(commands, work / "cluster.log", RARE_COLLECTIONS | dict(os.environ) if spend_memory else None)
    try:
        servers.start()
        async with aiohttp.ClientSession(
            url,
            connector=aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=authority)),
            headers={"Authorization": f"Bearer {tokens['bench']}"},
            timeout=aiohttp.ClientTimeout(total=None),
        ) as http:
            cluster = Cluster(http, servers, write("kubeconfig", json.dumps(kubeconfig)), audit)
            await cluster.wait_for("/readyz")
            yield cluster
    finally:
        servers.kill()
