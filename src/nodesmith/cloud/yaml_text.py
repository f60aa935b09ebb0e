"""YAML in a Secret or a ConfigMap."""

from typing import Any

import yaml

DEEPEST = 50  # the scanner's cost grows with the square of the depth


class TextLoader(yaml.SafeLoader):
    """Loads numbers, booleans and dates as text, and raises only YAMLError.

    A password of 0123, yes or 2024-01-01 is meant as it is written.
    """

    def get_single_data(self) -> Any:
        try:
            return super().get_single_data()
        except (ValueError, OverflowError, RecursionError):  # such as from the escape "\UFFFFFFFF"
            raise yaml.YAMLError from None

    def fetch_flow_collection_start(self, token_class: Any) -> None:
        if self.flow_level >= DEEPEST:
            raise yaml.YAMLError
        super().fetch_flow_collection_start(token_class)


for _type in ("int", "float", "bool", "timestamp"):
    TextLoader.add_constructor(f"tag:yaml.org,2002:{_type}", lambda _, node: str(node.value))
