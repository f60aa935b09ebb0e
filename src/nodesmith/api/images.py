"""What is said of the image that a set follows."""

from enum import StrEnum


class ImageEvent(StrEnum):
    """The reasons of Events on a MachineSet."""

    UNKNOWN = "ImageUnknown"
