"""A master's routes to the API, on the real kernel, in a network namespace of the test's own."""

import shutil
import subprocess
from types import SimpleNamespace

import pytest

from nodesmith.install.boot import hairpin
from nodesmith.providers.azure.install import builder as azure
from nodesmith.providers.gcp.install import nodes as gcp

DOMAIN, BALANCER, OWN = "demo.example.test", "10.0.0.2", "10.0.0.5"
GCP_CONFIG = SimpleNamespace(domain=DOMAIN, settings=SimpleNamespace(project_id="demo"))
SETUPS = {
    "azure": lambda role: azure.node_setup(DOMAIN, "group", role),
    "gcp": lambda role: gcp.node_setup(GCP_CONFIG, role),
}
AGENTS = {"azure": "", "gcp": f"ip route add local {BALANCER} dev eth0"}  # what the cloud's guest agent does
NETWORK = f"""
ip link set lo up
ip link add eth0 type veth peer name fabric
ip link set eth0 up
ip link set fabric up
ip address add {OWN}/32 dev eth0
ip route add default dev eth0
way() {{ ip route get "$@" | head -n 1 | cut -d ' ' -f 1; }}
"""
WAY = f"way {BALANCER}"
# As curl reports the master's own API server.
READY, DOWN, UNREADY, SLOW = (f"export API={status}" for status in (0, 7, 22, 28))
PASS = f"sh -eu {hairpin.SCRIPT_FILE} once"  # what the service does every few seconds, and first at each boot
STAND_INS = {
    "getent": f'[ -n "${{NO_DNS-}}" ] || echo "{BALANCER}      STREAM $2"',
    "curl": 'exit "$API"',
    "systemctl": f'[ "$1" != restart ] || {PASS}',
    "journalctl": "",
}


def in_a_namespace(script):
    return subprocess.run(["unshare", "-rn", "sh", "-euc", script], capture_output=True, text=True, check=False)


@pytest.fixture
def on_master(tmp_path):
    """Run steps on a master that has not joined. The step "before" stands for the lines of its user data."""
    if not (shutil.which("unshare") and shutil.which("ip")) or in_a_namespace(NETWORK).returncode:
        pytest.skip("this machine gives no network namespace")

    def relocated(text):
        return text.replace(hairpin.SCRIPT_FILE, f"{tmp_path}/script").replace(hairpin.UNIT_FILE, f"{tmp_path}/unit")

    for name, body in STAND_INS.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{relocated(body)}\n")
        (tmp_path / name).chmod(0o755)

    def run(platform, *steps):
        before = "\n".join(SETUPS[platform]("master").before)
        steps = [before if step == "before" else step for step in steps]
        return in_a_namespace(relocated("\n".join([f"PATH={tmp_path}:$PATH", NETWORK, AGENTS[platform], DOWN, *steps])))

    return run


CASES = {
    "a master that has not joined asks the others": (["before"], BALANCER),
    "so it does at a second attempt": (["before", "before", PASS], BALANCER),
    "and while its API server starts": (["before", UNREADY, PASS], BALANCER),
    "a ready master answers itself": (["before", READY, PASS, PASS], "local"),
    "a further attempt leaves that so": (["before", READY, PASS, "before"], "local"),
    "and so does a hiccup": (["before", READY, PASS, UNREADY, PASS, SLOW, PASS], "local"),
    "one whose API server has stopped asks the others": (["before", READY, PASS, DOWN, PASS], BALANCER),
}


@pytest.mark.parametrize("platform", SETUPS)
@pytest.mark.parametrize(("steps", "way"), CASES.values(), ids=list(CASES))
def test_where_a_masters_calls_go(on_master, platform, steps, way):
    done = on_master(platform, *steps, WAY, f"way {OWN}")
    assert (done.stdout.split(), done.stderr) == ([way, "local"], "")


@pytest.mark.parametrize("platform", SETUPS)
def test_a_name_that_does_not_resolve_fails_the_attempt_and_says_so(on_master, platform):
    done = on_master(platform, "export NO_DNS=1", "before")
    assert done.returncode
    assert done.stderr == f"api-int.{DOMAIN} has no address in DNS\n"


def test_probes_and_replies_still_arrive_during_the_detour(on_master):
    probe, reply = f"way {BALANCER} from 35.191.0.1 iif eth0", f"way {OWN} from {BALANCER} iif eth0"
    assert on_master("gcp", "before", probe, reply).stdout.split() == ["local", "local"]


@pytest.mark.parametrize("plugin", ["", "ip rule add pref 100 lookup local; ip rule del pref 0"])
def test_a_ready_master_has_the_rules_that_it_had_before(on_master, plugin):
    done = on_master("gcp", plugin, "ip rule", "echo", "before", WAY, "echo", READY, PASS, "ip rule")
    before, way, after = map(str.strip, done.stdout.split("\n\n"))
    assert (way, after) == (BALANCER, before)


@pytest.mark.parametrize("platform", SETUPS)
def test_a_worker_is_no_backend(platform):
    assert not SETUPS[platform]("worker").before
