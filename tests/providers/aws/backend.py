"""The simulated EC2 behind HTTP, with its access keys and faults."""

import base64
import contextlib
import json
import re
import uuid
from dataclasses import dataclass

from aiohttp import web
from botocore import xform_name

from nodesmith.sandbox.faults import Faults, Traffic
from tests.providers.aws import iam
from tests.providers.aws.ec2 import ACCOUNT, GROUP, IMAGE, OTHER_ACCOUNT, REGION, SUBNET, ZONE, Ec2
from tests.providers.aws.elb import Elb
from tests.providers.aws.wire import Refusal, error_body, reply_body, unflatten
from tests.support.backend import CLUSTER_ID, USER_DATA_SECRET, CloudInstance

DYNAMIC_HOST = {
    "tenancy": "host",
    "host": {"affinity": "DedicatedHost", "dedicatedHost": {"allocationStrategy": "Dynamic"}},
}


@dataclass(frozen=True)
class Request:
    action: str
    query: dict
    key_id: str
    region: str  # that it was signed for


class AwsBackend(iam.Gate):
    roles = iam.ROLES
    credentials_secret = "aws-cloud-credentials"
    accounts = (ACCOUNT, OTHER_ACCOUNT)
    type_field = "instanceType"
    malformed = ({"blockDevices": [{"ebs": {"volumeSize": "large"}}]}, "blockDevices[0].ebs.volumeSize")
    unknown_image = {"ami": {"id": "ami-0000000000000dead"}}
    moving_image = {"ami": {"id": None, "filters": [{"name": "name", "values": ["workers-*"]}]}}

    def __init__(self, clock):
        super().__init__()
        self.faults, self.traffic = Faults(), Traffic()
        self.ec2 = Ec2(clock, self.faults)
        self.other_ec2 = Ec2(clock, self.faults, OTHER_ACCOUNT, first_number=0x8000)
        self.elb = Elb()
        self.url, self.environ = "", {}
        self.requests = []
        self.honours_dry_runs = True
        self.never_dry = set()  # actions that ignore DryRun, whatever the others do
        self.refusals = {}  # by action: a Refusal, or a function that makes a whole response
        self._keys = [_new_key()]
        self._other_key = _new_key()

    def plain_spec(self):
        """What an installer writes: no side resources."""
        return {
            "apiVersion": "machine.openshift.io/v1beta1",
            "kind": "AWSMachineProviderConfig",
            "ami": {"id": IMAGE},
            "instanceType": "m6i.xlarge",
            "blockDevices": [{"ebs": {"encrypted": True, "iops": 0, "volumeSize": 120, "volumeType": "gp3"}}],
            "iamInstanceProfile": {"id": "worker-profile"},
            "placement": {"region": REGION, "availabilityZone": ZONE},
            "securityGroups": [{"filters": [{"name": "tag:Name", "values": ["node"]}]}],
            "subnet": {"filters": [{"name": "tag:Name", "values": ["private"]}]},
            "credentialsSecret": {"name": self.credentials_secret},
            "userDataSecret": {"name": USER_DATA_SECRET},
        }

    def provider_spec(self, namespace):
        spec = self.plain_spec()
        if self.role == self.roles["openshift-4.17"]:  # that release has no dedicated hosts
            return spec
        return spec | {"placement": spec["placement"] | DYNAMIC_HOST}

    def config_maps(self):
        return {}

    def credentials(self):
        return dict(self._keys[-1])

    async def other_account_credentials(self):
        return dict(self._other_key)

    def secret_values(self):
        return [value for key in (*self._keys, self._other_key) for value in key.values()]

    async def rotate_credentials(self):
        self._keys.append(_new_key())

    async def instances(self):
        return [
            CloudInstance(
                each.tags.get("Name", ""),
                provider_id(each),
                each.request["InstanceType"],
                base64.b64decode(each.request.get("UserData", "")),
                each.id in self.other_ec2.instances,
            )
            for each in (self.ec2.instances | self.other_ec2.instances).values()
            if each.state != "terminated"
        ]

    async def leftovers(self):
        hosts = [host.id for host in (self.ec2.hosts | self.other_ec2.hosts).values() if host.state != "released"]
        return [each.provider_id for each in await self.instances()] + hosts

    async def destroy(self, provider_id):
        (self.ec2.instances | self.other_ec2.instances)[provider_id.rpartition("/")[2]].state = "terminated"

    async def launch_as_upstream(self, machine_name, machine_uid, namespace, cluster_id):
        if "host" not in self.provider_spec(namespace)["placement"]:
            return provider_id(self.add_instance(machine_name, cluster_id))
        host = self.add_host({"Name": machine_name, f"kubernetes.io/cluster/{cluster_id}": "owned"})
        return provider_id(self.add_instance(machine_name, cluster_id, Placement={"HostId": host.id}))

    def instance(self, provider_id):
        return self.ec2.instances[provider_id.rpartition("/")[2]]

    def tag_key(self, name):
        return name

    async def tags_of(self, provider_id):
        instance = self.instance(provider_id)
        return [instance.tags, *(volume.tags for volume in instance.volumes.values())]

    async def tag_by_hand(self, provider_id, key):
        self.instance(provider_id).tags[key] = "theirs"

    async def publish_image(self):
        number = len(self.ec2.images)
        image = {"name": f"workers-{number}", "creationDate": f"{2025 + number}-01-01T00:00:00.000Z"}
        self.ec2.images[image_id := f"ami-{number:016x}b"] = image
        return image_id

    async def image_of(self, provider_id):
        return self.instance(provider_id).request["ImageId"]

    def upstream_status(self, provider_id):
        """The providerStatus that the Go controller writes once it has launched."""
        instance = self.ec2.instances[provider_id.rpartition("/")[2]]
        host_id = instance.request.get("Placement", {}).get("HostId")
        return {"instanceId": instance.id} | ({"dedicatedHost": {"id": host_id}} if host_id else {})

    def add_instance(self, name, cluster_id=CLUSTER_ID, state="running", **request):
        """One that the provider did not launch."""
        tags = [{"Key": "Name", "Value": name}, {"Key": f"kubernetes.io/cluster/{cluster_id}", "Value": "owned"}]
        request |= {
            "ClientToken": str(uuid.uuid4()),
            "ImageId": IMAGE,
            "InstanceType": "m6i.xlarge",
            "NetworkInterface": [{"SubnetId": SUBNET, "SecurityGroupId": [GROUP]}],
            "TagSpecification": [{"ResourceType": "instance", "Tag": tags}],
        }
        instance = self.ec2.instances[self.ec2.run_instances(request)["instancesSet"][0]["instanceId"]]
        instance.state, instance.visible_from = state, 0
        return instance

    def add_host(self, tags):
        (host_id,) = self.ec2.allocate_hosts({"AvailabilityZone": ZONE, "InstanceType": "m6i.xlarge"})["hostIdSet"]
        host = self.ec2.hosts[host_id]
        host.tags, host.visible_from = tags, 0
        return host

    def sent(self, action):
        return [request.query for request in self.requests if request.action == action]

    async def handle(self, request):
        if target := request.headers.get("X-Amz-Target"):
            query, action = json.loads(await request.read()), target.partition(".")[2]
        else:
            query = unflatten(await request.post())
            action, _ = query.pop("Action"), query.pop("Version")
        scope = re.search(r"Credential=([^/]+)/\d+/([^/]+)/([^/]+)/", request.headers["Authorization"])
        key_id, region, service = scope.groups()
        dry_run = query.get("DryRun") == "true" and self.honours_dry_runs and action not in self.never_dry
        changing = not (dry_run or action.startswith(("Describe", "Get")))
        self.requests.append(Request(action, query, key_id, region))
        self.traffic.note(action, changing=changing)
        if callable(make_response := self.refusals.get(action)):
            return make_response()
        try:
            self._admit(action, key_id, changing)
            ec2 = self.other_ec2 if key_id == self._other_key["aws_access_key_id"] else self.ec2
            if permission := self.lacking(f"{service}:{action}", query):
                status, code, message = iam.denial(ec2.account, service, permission)
                raise Refusal(code, message, status)
            if dry_run:
                raise Refusal("DryRunOperation", "Request would have succeeded, but DryRun flag is set.", 412)
            ec2.may_use_keys = self.role.issuperset(iam.KEY_USE)
            answer = getattr(self.elb if service == iam.ELB else ec2, xform_name(action))(query)
        except Refusal as refusal:
            if target:
                return web.json_response({"__type": refusal.code, "message": refusal.message}, status=refusal.status)
            delay = self.faults.retry_after if refusal.code == "RequestLimitExceeded" else None
            headers = {"Retry-After": str(delay)} if delay else {}
            return web.Response(status=refusal.status, text=error_body(refusal, service), headers=headers)
        if target:
            return web.json_response(answer)
        if changing:
            await self.traffic.changed(action)
        if action == "RunInstances" and self.faults.lose_launch_replies:
            self.faults.lose_launch_replies -= 1
            request.transport.abort()
        return web.Response(text=reply_body(action, answer, service), content_type="text/xml")

    def _admit(self, action, key_id, changing):
        if self.faults.outage:
            raise Refusal("Unavailable", "The server is overloaded and can't handle the request.", 503)
        if key_id not in (key["aws_access_key_id"] for key in (self._keys[-1], self._other_key)):
            raise Refusal("AuthFailure", f"AWS was not able to validate the provided access credentials {key_id}", 401)
        if self.faults.throttle_changes if changing else self.faults.throttle_reads:
            raise Refusal("RequestLimitExceeded", "Request limit exceeded.", 503)
        if action in self.refusals:
            raise self.refusals[action]


def provider_id(instance):
    return f"aws:///{instance.zone}/{instance.id}"


def _new_key():
    return {"aws_access_key_id": f"TESTKEY{uuid.uuid4().hex[:13].upper()}", "aws_secret_access_key": uuid.uuid4().hex}


@contextlib.asynccontextmanager
async def serve(handler, tls=None):
    """Yields the URL."""
    runner = web.ServerRunner(web.Server(handler, access_log=None), shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
        yield f"{'https' if tls else 'http'}://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


@contextlib.asynccontextmanager
async def start(clock, tmp_path):
    backend = AwsBackend(clock)
    async with serve(backend.handle) as backend.url:
        backend.environ = {
            "AWS_ENDPOINT_URL": backend.url,
            # Even a Machine that names no Secret must find nothing of the developer's, and ask no metadata service.
            "AWS_ACCESS_KEY_ID": "TESTKEYOFTHEPROCESS",
            "AWS_SECRET_ACCESS_KEY": "unknown-to-the-cloud",
            "AWS_CONFIG_FILE": str(tmp_path / "no-aws-config"),
            "AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "no-aws-credentials"),
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        yield backend
