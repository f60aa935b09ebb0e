"""What changes beside a template's revision: user data, images, tags and stock, and a restart or a retry."""

from datetime import datetime, timedelta

from nodesmith.api.machine import MACHINES
from nodesmith.api.machineset import MACHINE_SETS
from nodesmith.api.policy import POLICIES
from nodesmith.kube.meta import timestamp
from tests.chaos.machines import created, set_of, staying
from tests.support.backend import USER_DATA_SECRET
from tests.support.cluster import name_of, phase
from tests.support.policies import CLOUDS as FALLBACKS
from tests.support.world import USER_DATA

# The API server dates a Machine by the real clock, so by ours each is old at birth. A limit is never met, or at once.
PATIENT, IMPATIENT = "100h", "1s"
NEW_USER_DATA = USER_DATA.replace("3.2.0", "3.4.0")
TAG = "cost-centre"
NEW_TAGS = {
    "aws": {"tags": [{"name": TAG, "value": "blue"}]},
    "azure": {"tags": {TAG: "blue"}},
    "gcp": {"labels": {TAG: "blue"}},
}
SMALLER = {"aws": "m5.large", "azure": "Standard_D2s_v3", "gcp": "n2-standard-2"}


class Changes:
    def __init__(self, world, schedule, happened):
        self._world, self._admin, self._backend = world, world.admin, world.backend
        self._cloud, self._pool, self._happened = schedule.cloud, schedule.pool, happened
        self.own_type = FALLBACKS[self._cloud][0] if schedule.sells_out else None
        self.instances = {}  # by Machine name: the last that the cloud showed for it
        self._images = {}  # of those instances
        self._newest_image = None
        self._existing = {}  # by the rollout's setting for an input that has changed: the Machines of that time
        self._replacing = set()  # the settings that say Replace
        self._restarted_at = self._retried_at = ""
        self._retagged = set()  # sets
        self.short_of_stock = False

    async def create(self):
        """Return what the sets' providerSpec needs."""
        if self._pool.returns:
            await self.run_short()
        if not self._pool.moving_image:
            return {}
        self._newest_image = await self._backend.publish_image()
        return self._backend.moving_image

    # Steps

    async def edit_user_data(self):
        await self._world.write_secret(USER_DATA_SECRET, {"userData": NEW_USER_DATA})
        await self._note_change("userDataChanges")

    async def publish_image(self):
        self._newest_image = await self._backend.publish_image()
        await self._note_change("imageChanges")

    async def replace_on(self, setting):
        self._replacing.add(setting)
        await self._edit_rollout({setting: "Replace"})

    async def edit_tags(self, name):
        self._retagged.add(name)
        template = {"spec": {"providerSpec": {"value": NEW_TAGS[self._cloud]}}}
        await self._admin.patch(MACHINE_SETS, name, {"spec": {"template": template}})
        self._happened.add("an edit of tags alone")

    async def restart(self):
        self._restarted_at = await self._after_every_machine()
        await self._edit_rollout({"restartedAt": self._restarted_at})
        self._happened.add("a restart of the pool")

    async def retry(self):
        self._retried_at = await self._after_every_machine()
        await self._edit_rollout({"retriedAt": self._retried_at})
        self._happened.add("a retry")

    async def lose_patience(self):
        """Make every new Machine overdue until it is available, which halts the rollout."""
        await self._edit_rollout({"readyTimeout": IMPATIENT})
        yield
        await self._edit_rollout({"readyTimeout": PATIENT})

    async def run_short(self):
        """Sell the template's type out, until `restock`."""
        self.short_of_stock = True
        self._backend.faults.sold_out |= {self.own_type.lower()}

    async def restock(self):
        self.short_of_stock = False
        self._backend.faults.sold_out = frozenset()

    async def _note_change(self, setting):
        self._existing[setting] = set(map(name_of, await self._admin.list(MACHINES)))

    async def _edit_rollout(self, fields):
        await self._admin.patch(POLICIES, "pool", {"spec": {"rollout": fields}})

    async def _after_every_machine(self):
        """Return the next second by the API server's clock."""
        objects = [*await self._admin.list(MACHINES), await self._admin.get(POLICIES, "pool")]
        return timestamp(datetime.fromisoformat(max(map(created, objects))) + timedelta(seconds=1))

    # What follows from them

    async def look(self, machines):
        for machine in staying(machines) if self._pool.moving_image else ():
            name = name_of(machine)
            if set_of(machine) and phase(machine) in ("Provisioned", "Running") and name not in self._images:
                self._images[name] = await self._backend.image_of(machine["spec"]["providerID"])

    def calls_for_replacing(self, machine):
        """Tell whether a restart or an input does. A launch that was under way may have had either version of it."""
        name = name_of(machine)
        inputs = self._replacing & self._existing.keys()
        may_differ = any(name in self._existing[each] or self._differs(name, each) for each in inputs)
        return may_differ or created(machine) < self._restarted_at

    def is_retried(self, machine):
        return created(machine) < self._retried_at

    def is_to_return(self, name):
        return self._pool.returns and name in self.instances and self.instances[name].instance_type != self.own_type

    def keeps_drift(self, machines):
        """Tell whether the policy must say that it keeps a difference, and whether it may."""
        names, kept = [name_of(each) for each in machines if set_of(each)], self._existing.keys() - self._replacing
        must = any(self._differs(name, each) for name in names for each in kept)
        return must, must or any(self._existing[each].intersection(names) for each in kept)

    def _differs(self, name, setting):
        if setting == "imageChanges":
            return self._images.get(name, self._newest_image) != self._newest_image
        return name in self.instances and self.instances[name].user_data != NEW_USER_DATA.encode()

    async def unconverged(self, machines):
        """Say what the cloud still has that the operator has asked to be rid of."""
        for machine in filter(set_of, machines):
            name = name_of(machine)
            if left := [each for each in self._replacing & self._existing.keys() if self._differs(name, each)]:
                return f"{name} has outlived {left[0]}: Replace"
            if created(machine) < self._restarted_at:
                return f"{name} has outlived the restart"
            if self.is_to_return(name) and not self.short_of_stock:
                return f"{name} is still on a fallback"
            if set_of(machine) in self._retagged and not await self._has_new_tag(machine):
                return f"the instance of {name} lacks the new tag"
        return ""

    async def _has_new_tag(self, machine):
        instance_tags, *_ = await self._backend.tags_of(machine["spec"]["providerID"])
        return TAG in instance_tags

    def note_outcome(self):
        for setting in self._existing:
            self._happened.add(f"a change under {setting}: {'Replace' if setting in self._replacing else 'Keep'}")
