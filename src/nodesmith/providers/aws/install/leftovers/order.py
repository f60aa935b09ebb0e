"""The order in which AWS lets things go. Each step costs a listing, so there are few."""

from enum import IntEnum, auto


class Order(IntEnum):
    INSTANCES = auto()  # while they run, the cluster makes things anew
    ATTACHED = auto()  # volumes, interfaces, NAT gateways; and records, which are known by the balancers they reach
    BALANCERS = auto()  # and the private zone
    RULES = auto()  # and all else that holds a network: addresses, target groups, route tables
    NETWORK = auto()  # and instance profiles, which hold roles
    LAST = auto()  # the VPC, and all that nothing waits for
