"""The command lines that install nodesmith, by Helm and by `nodesmith manifests`."""

from pathlib import Path

from tests.support.cluster import ACCOUNT

CHART = Path(__file__).parents[2] / "charts/nodesmith"
HERE = ("--namespace", ACCOUNT["namespace"])
HELM = ("nodesmith", CHART, *HERE, "--set=image=example.test/nodesmith:1")
MANIFESTS = ("nodesmith", "manifests", "--image=example.test/nodesmith:1")
