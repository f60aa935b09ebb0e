"""What a launch resolved."""

from nodesmith.cloud.plan import StoredPlan


class LaunchPlan(StoredPlan, frozen=True, kw_only=True):
    """Its ids are vCenter's own."""

    datacenter: str
    folder: str  # vCenter refuses a second VM of one name in a folder, so a repeated clone must go to the same
    template: str
    vm_group: str = ""
