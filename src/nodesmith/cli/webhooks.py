"""`nodesmith webhooks`"""

import sys
from typing import Annotated

from typer import BadParameter, Option

from nodesmith.api.keys import DEFAULT_NAMESPACE


def webhooks(
    namespace: Annotated[
        str, Option("--namespace", "-n", envvar="NODESMITH_NAMESPACE", help="Where the webhooks' Service is.")
    ] = DEFAULT_NAMESPACE,
    url: Annotated[str, Option(help="https://HOST:PORT of a nodesmith that runs outside the cluster.")] = "",
) -> None:
    """Print the webhook configurations, for `kubectl apply -f -`. `run --webhook-port` serves them."""
    import yaml

    from nodesmith.admission.webhook.hooks import configurations
    from nodesmith.deploy.text import KubernetesDumper

    if url and not url.startswith("https://"):
        raise BadParameter("must begin with https://", param_hint="--url")
    yaml.dump_all(configurations(namespace, url), sys.stdout, Dumper=KubernetesDumper, sort_keys=False)
