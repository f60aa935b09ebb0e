import pytest
from hypothesis import given
from hypothesis import strategies as st

from nodesmith.cloud.errors import InvalidConfiguration
from nodesmith.specs.catalogue import resolve_type
from nodesmith.specs.model import Choice, SpecModel, parse_spec, text_at


class Market(Choice):
    ON_DEMAND = "OnDemand"
    SPOT = "Spot"


class Disk(SpecModel):
    volume_size: int = 0


class Spec(SpecModel):
    zone: str = ""
    market: Market = Market.ON_DEMAND
    disks: tuple[Disk, ...] = ()


CLEAN = {"zone": "1", "market": "Spot", "disks": [{"volumeSize": 120}]}
AS_WRITTEN = {
    "keys in another case": {"Zone": "1", "MARKET": "Spot", "disks": [{"volumesize": 120}]},
    "a choice in another case": CLEAN | {"market": "spot"},
    "numbers quoted and unquoted": CLEAN | {"zone": 1, "disks": [{"volumeSize": "120"}]},
    "unknown fields and nulls": CLEAN | {"retired": 1, "Zone": None},
}


@pytest.mark.parametrize("value", AS_WRITTEN.values(), ids=list(AS_WRITTEN))
def test_a_spec_as_people_write_it_reads_as_the_clean_one(value):
    assert parse_spec(Spec, value) == Spec.model_construct(zone="1", market=Market.SPOT, disks=(Disk(volumeSize=120),))


def test_every_fault_is_named_by_its_path():
    with pytest.raises(InvalidConfiguration) as error:
        parse_spec(Spec, {"market": "free", "disks": [{"volumeSize": "big"}, 7]})
    paths = [
        problem.partition(":")[0].removeprefix("spec.providerSpec.value.") for problem in str(error.value).split("; ")
    ]
    assert paths == ["market", "disks[0].volumeSize", "disks[1]"]


def test_two_spellings_that_disagree_are_refused():
    with pytest.raises(InvalidConfiguration, match="zone is given twice"):
        parse_spec(Spec, {"zone": "a", "Zone": "b"})


KEYS = st.sampled_from(["zone", "Zone", "disks", "volumeSize", "market"])
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner),
    max_leaves=8,
)


@given(st.dictionaries(KEYS, ANY_JSON))
def test_any_json_gives_a_spec_or_a_named_error_and_can_be_salvaged(value):
    assert isinstance(text_at(value, "disks", "zone"), str | None)
    try:
        outcome = parse_spec(Spec, value)
    except InvalidConfiguration as error:
        outcome = str(error)
    assert isinstance(outcome, Spec) or outcome.startswith("spec.providerSpec.value")


NAMES = ["m6i.xlarge", "Standard_D8s_v4", "Tiny", "tiny"]


@pytest.mark.parametrize(
    ("wanted", "name"), [("m6i.XLARGE", "m6i.xlarge"), ("Standard_D8s_V4", "Standard_D8s_v4"), ("Tiny", "Tiny")]
)
def test_s5_a_type_resolves_to_the_catalogues_spelling(wanted, name):
    assert resolve_type(wanted, NAMES, "type") == name


@pytest.mark.parametrize(
    ("wanted", "said"), [("TINY", "ambiguous: write one of Tiny, tiny"), ("m6i.xlrge", "nearest are m6i.xlarge")]
)
def test_an_ambiguous_or_unknown_type_lists_candidates(wanted, said):
    with pytest.raises(InvalidConfiguration, match=said):
        resolve_type(wanted, NAMES, "type")
