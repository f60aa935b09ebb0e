"""`nodesmith webhooks`"""

import pytest
from typer.testing import CliRunner

from nodesmith.cli import app


@pytest.mark.parametrize("namespace", ["1e3", "09", "y"])
def test_a_namespace_that_kubectl_would_read_as_a_number_or_a_boolean_is_quoted(namespace):
    printed = CliRunner().invoke(app, ["webhooks", "-n", namespace]).stdout
    assert f"namespace: '{namespace}'" in printed
    assert f"namespace: {namespace}" not in printed
