"""Serves moto, with a few more paths for the sandbox. Run it as a module, with the port as its argument."""

import io
import logging
import sys
import threading
from collections.abc import Iterable, Iterator
from http import HTTPStatus
from wsgiref.types import StartResponse, WSGIEnvironment

import msgspec
from moto.ec2.models.instance_types import INSTANCE_TYPES, InstanceTypeBackend
from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
from werkzeug import Request, Response
from werkzeug.serving import make_server

from nodesmith.api.core import Address
from nodesmith.providers.aws.simulator.account import Account
from nodesmith.providers.aws.simulator.sandbox import FURNISH_PATH, GUESTS_PATH, IMAGES_PATH, SOLD_OUT_PATH
from nodesmith.sandbox.clouds import Guest
from nodesmith.sandbox.faults import Faults
from nodesmith.sandbox.processes import LOOPBACK

STOCK_OUT = (
    "<Response><Errors><Error><Code>InsufficientInstanceCapacity</Code><Message>We currently do not have sufficient "
    "capacity in the Availability Zone you requested.</Message></Error></Errors></Response>"
)
TYPE_FIELDS = {"InstanceType", "ProcessorInfo", "VCpuInfo", "MemoryInfo", "GpuInfo"}  # those that the provider reads


def trim_catalogue() -> None:
    """Drop the fields of instance types that the provider does not read.

    moto lists every instance type in one page, which with all their fields can outlast a client's time-out.
    """
    for instance_type in InstanceTypeBackend.instance_types:
        for field in instance_type.keys() - TYPE_FIELDS:
            del instance_type[field]


class Application:
    """Answers the sandbox's own paths, and passes every other request to moto."""

    def __init__(self) -> None:
        self._account = Account()
        self._moto = DomainDispatcherApplication(create_backend_app)
        self._launches: dict[str, Response] = {}  # by client token
        self._faults = Faults()
        self._lock = threading.Lock()  # moto's state is not safe for threads

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        request = Request(environ)
        with self._lock:
            if request.path == GUESTS_PATH:
                response = Response(msgspec.json.encode(list(self._guests())))
            elif request.path == SOLD_OUT_PATH:
                self._faults.sold_out = frozenset(request.get_json()["types"])
                response = Response()
            elif request.path == IMAGES_PATH:
                self._account.publish_images(request.get_json())
                response = Response()
            elif request.path == FURNISH_PATH:
                response = Response(msgspec.json.encode(self._account.furnish(request.get_json())))
            else:
                response = self._aws(request)
        return response(environ, start_response)

    def _aws(self, request: Request) -> Response:
        """Pass a request to moto.

        As in EC2, and unlike in moto, a launch that is repeated with the same token gets its first answer.
        """
        body = request.get_data()
        token = request.form.get("ClientToken", "") if request.form.get("Action") == "RunInstances" else ""
        if token in self._launches:
            return self._launches[token]
        spot = "InstanceMarketOptions.MarketType" in request.form
        if token and self._faults.is_sold_out(request.form.get("InstanceType", ""), spot=spot):
            return Response(STOCK_OUT, HTTPStatus.INTERNAL_SERVER_ERROR)
        response = Response.from_app(self._moto, {**request.environ, "wsgi.input": io.BytesIO(body)}, buffered=True)
        if token and response.status_code == HTTPStatus.OK:
            self._launches[token] = response
        return response

    def _guests(self) -> Iterator[Guest]:
        for instance in self._account.running_instances():
            kind, name = INSTANCE_TYPES[instance.instance_type], instance.private_dns_name
            addresses = {
                "InternalIP": instance.private_ip,
                "ExternalIP": instance.public_ip,
                "InternalDNS": name,
                "Hostname": name,
            }
            yield Guest(
                provider_id=f"aws:///{instance.availability_zone}/{instance.id}",
                node_name=name,
                addresses=tuple(Address(type=key, address=value) for key, value in addresses.items() if value),
                instance_type=instance.instance_type,
                region=instance.region_name,
                zone=instance.availability_zone,
                architecture="arm64" if instance.architecture == "arm64" else "amd64",
                cpus=kind["VCpuInfo"]["DefaultVCpus"],
                memory_mib=kind["MemoryInfo"]["SizeInMiB"],
            )


if __name__ == "__main__":
    logging.getLogger("werkzeug").setLevel(logging.WARNING)  # the kubelets' polling would fill the log
    trim_catalogue()
    make_server(LOOPBACK, int(sys.argv[1]), Application(), threaded=True).serve_forever()
