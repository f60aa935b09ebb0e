"""`make bench`"""

import argparse
import asyncio
import contextlib
import json
import os
import shlex
import signal
import ssl
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import trustme
from aiohttp import web

from bench import fixtures
from bench.cluster import BenchError, Object, Processes, start_cluster
from bench.cpu_limit import cpu_limit
from bench.ec2 import Ec2
from bench.kubelets import Kubelets
from bench.phases import Bench
from bench.responsiveness import Responsiveness
from bench.workloads import Workloads
from nodesmith.sandbox.binaries import ensure_binaries
from nodesmith.sandbox.control_plane import STORE_PROGRAMS


def controller_env(kubeconfig: Path, aws_url: str) -> dict[str, str]:
    """The caller's environment, without anything that leads to a real cloud or cluster."""
    unsafe = ("AWS_", "KUBERNETES_", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")
    return {key: value for key, value in os.environ.items() if not key.upper().startswith(unsafe)} | {
        "KUBECONFIG": str(kubeconfig),
        "TMPDIR": str(kubeconfig.parent),
        "AWS_ENDPOINT_URL": aws_url,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }


def etcd_version(program: Path) -> str:
    first_line = subprocess.check_output([program, "--version"], text=True).splitlines()[0]
    return first_line.split()[-1]


async def run(args: argparse.Namespace, work: Path) -> Object:
    task = asyncio.current_task()
    assert task
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    async with contextlib.AsyncExitStack() as stack:
        ca, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        ca.issue_cert("127.0.0.1").configure_cert(tls)
        ec2 = Ec2(args.latency, args.boot, args.lag, hard=args.hard)
        runner = web.ServerRunner(web.Server(ec2.handle, access_log=None))
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls, backlog=1024).start()
        aws_url = f"https://127.0.0.1:{runner.addresses[0][1]}"

        binaries = {**await ensure_binaries(STORE_PROGRAMS), **({"etcd": args.etcd.absolute()} if args.etcd else {})}
        cluster = await stack.enter_async_context(start_cluster(binaries, work, ca, spend_memory=args.rollout))
        await fixtures.install(cluster, aws_url, ca.cert_pem.bytes().decode(), args.crds)
        probe = Responsiveness(cluster, ca, work) if args.serving else None
        ours = [sys.executable, "-m", "nodesmith", "run", *(probe.flags if probe else ["--no-leader-elect"])]
        commands = [shlex.split(command) for command in args.controller or ()] or [ours]
        controller = Processes(commands, work / "controller.log", controller_env(cluster.kubeconfig, aws_url))
        totals: Object = {}
        if args.cpu_limit:
            totals["cpu_limited_by"], controller.limit = stack.enter_context(cpu_limit(args.cpu_limit))
        stack.callback(controller.kill)

        bench = Bench(args, cluster, ec2, controller)
        async with asyncio.TaskGroup() as group:
            jobs = [bench.follow_machines(), Kubelets(cluster, ec2, hard=args.hard).run(), bench.monitor()]
            if probe:
                await probe.register_webhooks()
                jobs.append(probe.run(controller))
            chores = [group.create_task(job) for job in jobs]
            if args.rollout:
                workloads = Workloads(cluster)
                chores.append(group.create_task(workloads.run()))
                totals |= await bench.measure_rollout(workloads)
            else:
                totals |= await (bench.measure_rounds() if args.rounds else bench.measure())
            totals |= await probe.totals() if probe else {}
            for chore in chores:
                chore.cancel()
    shown = ["machines", "latency", "boot", "lag", "quiet", "kills", "seed", "hard", "serving", "rounds"]
    shown += ["rollout", "cpu_limit"]
    settings = {key: getattr(args, key) for key in shown} | {"etcd": etcd_version(binaries["etcd"])}
    return {"settings": settings, "phases": bench.phases, "totals": totals}


def print_table(result: Object) -> None:
    def row(label: str, *cells: object) -> None:
        print(f"{label:<40}" + "".join(f"{cell!s:>12}" for cell in cells))

    phases, machines = result["phases"].values(), result["settings"]["machines"]
    print(" ".join(f"{key}={value}" for key, value in result["settings"].items()))
    row("", *result["phases"])
    costs = ["seconds", "cpu_seconds", "peak_rss_mib", "kube_writes", "lease_writes", "kube_reads", "ec2_calls"]
    for key in (*costs, "servers_cpu_seconds", "servers_peak_rss_mib", "bench_cpu_seconds"):
        row(key, *(phase[key] for phase in phases))
    for api in ("ec2", "kube"):
        row(f"{api} calls per machine")
        for call, _ in sum((Counter(phase[api]) for phase in phases), Counter()).most_common():
            row(f"  {call}", *(f"{phase[api][call] / machines:.3f}" if call in phase[api] else "-" for phase in phases))
    for key, value in result["totals"].items():
        row(key, value)


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="make bench ARGS=", description="Measure a Machine API from outside.")
    add = parser.add_argument
    add("--controller", action="append", metavar="CMD", help="command to measure (repeatable; default: nodesmith)")
    add("--hard", action="store_true", help="full-size Nodes and instances, heartbeats, and EC2's token buckets")
    add("--serving", action="store_true", help="with the Lease, the probes and the webhooks on, and timed")
    add("--cpu-limit", type=float, default=0, metavar="CORES", help="limit the controller as a pod's CPU limit does")
    add("--rollout", action="store_true", help="instead of the phases, replace every Machine, with 30 pods on each")
    add("--rounds", type=int, default=0, help="instead of the phases, scale up and down so often, and show memory")
    add("-n", "--machines", type=int, default=100, help="replicas to scale up to (100)")
    add("--kills", type=int, default=0, help="times to kill -9 the controller during scale-up (0)")
    add("--seed", type=int, default=1, help="seed for the moments of the kills (1)")
    add("--latency", type=float, default=0, help="seconds that each EC2 call takes (0)")
    add("--boot", type=float, default=0, help="seconds that an instance is pending, and shutting down (0)")
    add("--lag", type=float, default=0, help="seconds before EC2 admits that a new instance exists (0)")
    add("--quiet", type=float, default=30, help="seconds in the quiet window (30)")
    add("--timeout", type=float, default=1800, help="seconds allowed for each phase (1800)")
    add("--etcd", type=Path, metavar="PROGRAM", help="etcd to run; a large --rollout needs 3.5.13 or later")
    add("--crds", type=Path, help="folder of CRDs to install in place of ours")
    add("--work-dir", type=Path, help="new folder in which to keep the logs (default: temporary)")
    add("--json", action="store_true", help="print JSON instead of a table")
    args = parser.parse_args()
    if args.machines < 1 or args.quiet >= args.timeout:
        parser.error("--machines must be positive, and --quiet shorter than --timeout")
    if args.cpu_limit and args.cpu_limit < 0.01:
        parser.error("--cpu-limit must be at least 0.01")
    if args.rollout and args.rounds:
        parser.error("give either --rollout or --rounds")
    return args


def main() -> None:
    args = parse_args()
    try:
        with tempfile.TemporaryDirectory(prefix="machine-bench-") as temporary:
            if args.work_dir:
                args.work_dir.mkdir(parents=True)
            result = asyncio.run(run(args, Path(args.work_dir or temporary).resolve()))
    except* asyncio.CancelledError:
        sys.exit("bench: interrupted")
    except* (BenchError, OSError) as errors:
        sys.exit(f"bench: {str(errors.exceptions[0]) or 'timed out'}")
    if args.json:
        print(json.dumps(result, indent=2))
    else:
        print_table(result)


if __name__ == "__main__":
    main()
