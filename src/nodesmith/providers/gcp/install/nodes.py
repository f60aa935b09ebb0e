"""What a kubeadm Node needs on Compute Engine."""

from nodesmith.install.boot import hairpin
from nodesmith.install.builder import NodeSetup
from nodesmith.install.config.model import MASTER
from nodesmith.providers.gcp.install.config import GcpConfig
from nodesmith.userdata.placeholders import Placeholder

DETOUR, LOCAL = 5, 10  # the priorities of two routing rules
LOCAL_RULE = "lookup local protocol kernel"  # systemd-networkd removes the rules of any other protocol

# A backend has the balancer's address as a local route, so a joining master would ask itself, and get no answer.
# A rule ahead of the local table sends its own packets to the balancer instead. That must end once its API server
# is ready: the balancer then sends some of them back, and the kernel drops those.
# The local table's rule makes way only while it is first. Some network plugins move it themselves.
ROUTING = f"""\
has_rule() {{ ip rule | grep -q "^$1:.* lookup $2"; }}
to_balancer() {{
  has_rule {DETOUR} main || ip rule add pref {DETOUR} iif lo to "$api" lookup main
  has_rule 0 local || return 0
  has_rule {LOCAL} local || ip rule add pref {LOCAL} {LOCAL_RULE}
  ip rule del pref 0 lookup local
}}
to_self() {{
  ! has_rule {DETOUR} main || ip rule del pref {DETOUR} lookup main
  has_rule {LOCAL} local || return 0
  has_rule 0 local || ip rule add pref 0 {LOCAL_RULE}
  ip rule del pref {LOCAL} lookup local
}}
"""


def node_setup(config: GcpConfig, role: str) -> NodeSetup:
    provider_id = f"gce://{config.settings.project_id}/{{{{ v1.availability_zone }}}}/{Placeholder.MACHINE_NAME}"
    before = hairpin.service_lines(f"api-int.{config.domain}", ROUTING) if role == MASTER else []
    return NodeSetup(provider_id=provider_id, before=before)
