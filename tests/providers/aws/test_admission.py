"""Verdicts that depend on the cluster, and words that upstream's end-to-end tests look for."""

import pytest

from nodesmith.providers.aws.admission import validate
from nodesmith.specs.fields import Field
from nodesmith.specs.rules import Context, Subject


def findings(backend, *, openshift=False, **patch):
    spec = Field(backend.plain_spec() | patch, (), [])
    validate(spec, Subject(), Context(openshift=openshift))
    return spec.findings


def test_an_image_by_filters_is_admitted_only_off_openshift(backend):
    ami = {"filters": [{"name": "name", "values": ["node-*"]}]}

    assert findings(backend, ami=ami) == []
    assert findings(backend, ami=ami, openshift=True)[0].path == ("ami", "id")


@pytest.mark.parametrize("group", [{}, {"arn": "arn:aws:ec2:us-east-1:111122223333:security-group/sg-1"}])
def test_groups_that_no_launch_could_look_up_are_reported(backend, group):
    assert [each.path for each in findings(backend, securityGroups=[group])] == [("securityGroups",)]


@pytest.mark.parametrize(
    ("patch", "words"),
    [
        (
            {"metadataServiceOptions": {"authentication": "fooobaar"}},
            "Invalid value: \"fooobaar\": Allowed values are either 'Optional' or 'Required'",
        ),
        (
            {"capacityReservationId": "fooobaar"},
            "invalid value for capacityReservationId: \"fooobaar\", it must start with 'cr-' and be exactly 20"
            " characters long with 17 hexadecimal characters",
        ),
    ],
)
def test_a_refusal_has_the_words_that_upstreams_tests_expect(backend, patch, words):
    assert [each.message for each in findings(backend, **patch)] == [words]
