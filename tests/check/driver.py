"""Runs `nodesmith check` in this process, and reads its report."""

import json

import yaml
from typer.testing import CliRunner

from nodesmith.cli import app
from tests.admission.samples import spec

AWS = spec("aws")


def check(*arguments, stdin=None):
    return CliRunner().invoke(app, ["check", *map(str, arguments)], input=stdin, catch_exceptions=False)


def problems(*objects, options=()):
    result = check("-", "-o", "json", *options, stdin=yaml.safe_dump_all(objects))
    return [(each["severity"], each["field"], each["suggestion"]) for each in json.loads(result.stdout)["problems"]]
