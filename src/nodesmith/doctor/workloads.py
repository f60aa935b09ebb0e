"""The Deployment and DaemonSets that tell whether nodesmith is installed, and with which options."""

import contextlib
import itertools
from dataclasses import replace
from pathlib import Path

from nodesmith.controllers.state.settings import Approval, Settings
from nodesmith.kube.meta import Object, Resource, Struct


class _Container(Struct, frozen=True):
    args: tuple[str, ...] = ()


class _PodSpec(Struct, frozen=True):
    service_account_name: str = "default"
    containers: tuple[_Container, ...] = ()


class _PodTemplate(Struct, frozen=True):
    spec: _PodSpec = _PodSpec()


class _DeploymentSpec(Struct, frozen=True):
    template: _PodTemplate = _PodTemplate()


class Deployment(Object, frozen=True):
    spec: _DeploymentSpec = _DeploymentSpec()

    @property
    def account(self) -> str:
        return self.spec.template.spec.service_account_name

    def settings(self) -> Settings:
        """Return the cluster's id, and those options of `nodesmith run` that decide which permissions it needs."""
        words = [word for each in self.spec.template.spec.containers for arg in each.args for word in arg.split("=", 1)]
        values = dict(itertools.pairwise(words))
        settings = Settings(
            namespace=self.namespace,
            cluster_id=values.get("--cluster-id", ""),
            leader_elect="--no-leader-elect" not in words,
            webhook_cert_dir=Path(values["--webhook-cert-dir"]) if "--webhook-cert-dir" in values else None,
        )
        with contextlib.suppress(KeyError, ValueError):
            settings = replace(settings, webhook_port=int(values["--webhook-port"]))
        with contextlib.suppress(KeyError, ValueError):
            settings = replace(settings, approve_certificates=Approval(values["--approve-certificates"]))
        return settings


DEPLOYMENTS = Resource("apps/v1", "Deployment", "deployments", Deployment)
DAEMON_SETS = Resource("apps/v1", "DaemonSet", "daemonsets", Object)
