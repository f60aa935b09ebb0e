"""Compute Engine's names and links."""

import re

NAME = re.compile(r"[a-z]([-a-z0-9]{0,61}[a-z0-9])?")
LONGEST_NAME = 63
NAME_RULE = "at most 63 lower-case letters, digits and hyphens, starting with a letter and not ending with a hyphen"
PROJECT = re.compile(r"([a-z0-9][-a-z0-9.]*:)?[a-z0-9][-a-z0-9]*")  # it may be scoped by a domain or a universe
LABEL_KEY = re.compile(r"[a-z][-_a-z0-9]{0,62}")
EMAIL = re.compile(r"[-\w.]+@[-\w.]+", re.ASCII)


def last_segment(link: str) -> str:
    return link.rpartition("/")[2]


def zonal_path(link: str) -> str:
    """Return the part of a link from `zones/` on.

    The rest varies with the endpoint, and with how the project was spelt.
    """
    return "/".join(link.split("/")[-4:])
