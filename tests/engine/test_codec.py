import json

from hypothesis import given, settings
from hypothesis import strategies as st

from evolog.engine.outcome import Status
from evolog.engine.state import events
from evolog.engine.state.goals import Goals
from evolog.engine.storage import codec

counts = st.integers(0, 2**62)
finite = st.floats(allow_nan=False, allow_infinity=False)
names = st.text(max_size=6)
data = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**70), 2**70) | finite | names,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner, max_size=3),
    max_leaves=6,
)
coordinates = st.integers(-(2**70), 2**70) | finite | names | st.sampled_from(["1", "1.5", "inf"])
bounds = st.tuples(st.none() | finite, st.none() | finite)

FIELDS = {
    "until": st.none() | st.integers(1, 2**31),
    "final": st.booleans(),
    "visit": st.booleans(),
    "seq": counts,
    "time": st.floats(0, 1e10),
    "point": st.dictionaries(names, coordinates, max_size=4),
    "memo": data,
    "origin": st.sampled_from(events.Origin),
    "status": st.sampled_from(Status),
    "result": st.none()
    | st.floats()
    | st.dictionaries(names, st.floats() | st.integers() | st.booleans(), max_size=3),
    "value": st.floats(),
    "folders": names,
    "folder": st.none() | names,
    "moved": st.none() | st.integers(0, 2**32 - 1),
    "beyond": st.booleans(),
    "seconds": finite,
    "key": names,
    "duration": st.none() | finite,
    "environment": st.dictionaries(names, names, max_size=2),
    "space": st.dictionaries(names, st.dictionaries(names, data, max_size=2), max_size=2),
    "goals": st.builds(
        Goals,
        st.dictionaries(names, st.sampled_from(["minimize", "maximize"]), max_size=2),
        st.dictionaries(names, bounds, max_size=2),
    ),
    "excluded": st.lists(counts, max_size=2),
    "first": st.lists(counts, max_size=2),
    "outdated": st.dictionaries(names, st.lists(counts, max_size=2), max_size=2),
    "refuted": st.lists(st.dictionaries(st.sampled_from("vw"), st.integers(0, 9)), max_size=2),
    "parts": st.none() | st.dictionaries(names, names, max_size=2),
    "choices": st.dictionaries(names, st.dictionaries(names, names, max_size=2), max_size=2),
    "extras": st.dictionaries(names, data | st.lists(st.floats(), max_size=2), max_size=3),
    **dict.fromkeys(["allow", "forgives", "chosen", "cancelled"], st.booleans()),
    "settings": st.dictionaries(names, data, max_size=3),
    **dict.fromkeys(["seed", "epoch", "trial", "step", "heard", "revision", "batch"], counts),
    **dict.fromkeys(["block", "repeats", "trials", "concurrency", "enqueued"], st.none() | counts),
    "served": st.booleans(),
    "lost": st.booleans(),
    **dict.fromkeys(["source", "name", "reason"], names),
    **dict.fromkeys(["tag", "error", "pruner", "fingerprint"], st.none() | names),
    **dict.fromkeys(
        ["noisy", "noticed", "automatic", "ordered", "outside", "alone", "failing"], st.booleans()
    ),
}
FIELDS["runs"] = st.lists(
    st.builds(
        events.Excerpt,
        st.just({"x": {"float": [0, 1]}}),
        FIELDS["goals"],
        st.tuples(st.fixed_dictionaries({"x": st.floats(0, 1)})).map(list),
        st.tuples(st.none() | st.dictionaries(names, finite | st.lists(finite))).map(list),
        st.lists(names, max_size=2),
    ),
    max_size=2,
)
any_event = st.one_of(
    st.builds(cls, **{name: FIELDS[name] for name in cls.__struct_fields__})
    for cls in events.KINDS.values()
)


def refuse(constant):
    raise AssertionError(f"{constant} is not JSON")


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(any_event)
def test_every_event_comes_back_exactly_from_strict_json(event):
    row = codec.encode(event)
    assert repr(codec.decode(row)) == repr(event)  # repr tells 1 from 1.0, and has NaN equal NaN
    assert isinstance(json.loads(row[-1], parse_constant=refuse), dict)
