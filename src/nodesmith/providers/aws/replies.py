"""Parses EC2's bulky replies. botocore converts every field, at six times the cost of taking the few we use."""

import io
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from xml.etree.ElementTree import Element, iterparse

from botocore.parsers import ResponseParserError

from nodesmith.api.core import Json
from nodesmith.cloud.provider import Capacity
from nodesmith.providers.aws.instance import Ec2Instance, Volume


def read_instances(body: bytes) -> Json:
    """Parse a listing of instances.

    `Instances` holds those of every reservation. EC2 shows a caller only its own, so they have one `OwnerId`.
    """
    reply = _read(body, "Instances", "instancesSet", _instance)
    return reply | {"Instances": [replace(instance, account=reply["OwnerId"]) for instance in reply["Instances"]]}


def read_types(body: bytes) -> Json:
    return _read(body, "InstanceTypes", "instanceTypeSet", _capacity)


READERS: dict[str, Callable[[bytes], Json]] = {
    "DescribeInstances": read_instances,
    "RunInstances": read_instances,
    "DescribeInstanceTypes": read_types,
}


def read_reply(action: str, body: bytes, reader: Callable[[bytes], Json] | None) -> Json:
    """Check that the body is the action's reply, and return what the reader, if there is one, makes of it."""
    # botocore would take a proxy's page for an empty list, and so for proof of absence.
    if f"<{action}Response".encode() not in body:
        raise ResponseParserError(action)
    try:
        return reader(body) if reader else {}
    except (ValueError, LookupError):  # a number that cannot be parsed, or an unknown encoding
        raise ResponseParserError(action) from None


def _read(body: bytes, key: str, set_tag: str, read_item: Callable[[Element], object]) -> Json:
    items: list[object] = []
    # Without its namespace, a tag can be looked up by its plain name, which is the parser's fast path.
    for _, element in iterparse(io.BytesIO(re.sub(rb' xmlns="[^"]*"', b"", body, count=1))):
        if element.tag == set_tag:
            items += map(read_item, element)
            element.clear()  # a whole page as a tree is ten times the size of its text
    root = element  # the root is the last element to end
    owner = _interned(root, "ownerId") or _interned(root, "reservationSet/item/ownerId")
    return {key: items, "NextToken": root.findtext("nextToken"), "OwnerId": owner}


def _instance(item: Element) -> Ec2Instance:
    return Ec2Instance(
        id=_text(item, "instanceId"),
        state=_interned(item, "instanceState/name"),
        state_reason=_interned(item, "stateReason/message"),
        type=_interned(item, "instanceType"),
        image_id=_interned(item, "imageId"),
        root_device=_interned(item, "rootDeviceName"),
        volumes=tuple(sorted(map(_volume, item.iterfind("blockDeviceMapping/item")))),
        zone=_interned(item, "placement/availabilityZone"),
        host_id=_text(item, "placement/hostId"),
        vpc_id=_interned(item, "vpcId"),
        launch_time=_text(item, "launchTime"),
        client_token=_text(item, "clientToken"),
        spot=_text(item, "instanceLifecycle") == "spot",
        tags={_interned(tag, "key"): _interned(tag, "value") for tag in item.iterfind("tagSet/item")},
        interface_ips=tuple(filter(None, _interface_ips(item))),
        interface_public_ips=tuple(sorted(filter(None, _public_ips(item)))),
        private_ip=_text(item, "privateIpAddress"),
        public_ip=_text(item, "ipAddress"),
        private_dns=_text(item, "privateDnsName"),
        public_dns=_text(item, "dnsName"),
    )


def _volume(item: Element) -> Volume:
    return Volume(
        _text(item, "ebs/volumeId"), _interned(item, "deviceName"), _text(item, "ebs/deleteOnTermination") == "true"
    )


def _capacity(item: Element) -> Capacity:
    architectures = {entry.text for entry in item.iterfind("processorInfo/supportedArchitectures/item")}
    return Capacity(
        type=_text(item, "instanceType"),
        cpus=int(_text(item, "vCpuInfo/defaultVCpus") or 0),
        memory_mib=int(_text(item, "memoryInfo/sizeInMiB") or 0),
        gpus=sum(int(_text(gpu, "count") or 0) for gpu in item.iterfind("gpuInfo/gpus/item")),
        architecture="arm64" if architectures & {"arm64", "arm64_mac"} else "amd64",
    )


def _interface_ips(item: Element) -> Iterator[str]:
    in_use = [
        interface for interface in item.iterfind("networkInterfaceSet/item") if _text(interface, "status") == "in-use"
    ]
    # EC2 lists interfaces in no fixed order.
    for interface in sorted(in_use, key=lambda interface: int(_text(interface, "attachment/deviceIndex") or 0)):
        yield from (_text(entry, "ipv6Address") for entry in interface.iterfind("ipv6AddressesSet/item"))
        yield from (_text(entry, "privateIpAddress") for entry in interface.iterfind("privateIpAddressesSet/item"))


def _public_ips(item: Element) -> Iterator[str]:
    for association in item.iterfind("networkInterfaceSet/item/privateIpAddressesSet/item/association"):
        yield _text(association, "publicIp") or _text(association, "carrierIp")


def _text(element: Element, path: str) -> str:
    return element.findtext(path) or ""


def _interned(element: Element, path: str) -> str:
    """Return one shared copy of a value that repeats across a fleet."""
    return sys.intern(_text(element, path))
