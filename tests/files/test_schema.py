"""The schema agrees with the code, and can grow."""

import dataclasses
import json

import jax.numpy as jnp
import numpy as np
import pytest

import jmlcc
from jmlcc.files import _migrations, _schema
from jmlcc.files._kind import Kind, optional


@pytest.mark.parametrize("name", _schema.PARTS)
def test_a_part_lists_exactly_the_fields_of_its_class(name):
    kind = _schema.PARTS[name]
    cls = kind.target
    names = getattr(cls, "_fields", None) or [field.name for field in dataclasses.fields(cls)]
    assert sorted(field.attribute for field in kind.fields.values()) == sorted(names)


def test_every_place_holds_something_of_its_own():
    kinds = [*_schema.ESTIMATORS.values(), *_schema.PARTS.values()]
    kinds += [*_schema.STATES.values(), *_schema.FUNCTIONS.values()]
    assert len({id(kind.target) for kind in kinds}) == len(kinds)


def test_a_later_field_takes_its_default_and_others_are_needed():
    kind = Kind("x:Y", "a", b="_b", c=optional("_c", 3), d=optional("_d"))
    assert kind.attributes({"a": 1, "b": 2}) == {"a": 1, "_b": 2, "_c": 3}
    assert kind.attributes({"a": 1, "b": 2, "c": 4, "d": 5}) == {"a": 1, "_b": 2, "_c": 4, "_d": 5}
    for given in {"a": 1}, {"a": 1, "b": 2, "e": 0}:
        with pytest.raises(KeyError):
            kind.attributes(given)


def test_a_step_changes_the_arrays_of_earlier_formats_only(tmp_path, monkeypatch):
    monkeypatch.setattr(_migrations, "_STEPS", [])

    @_migrations.step(1, "linear")
    def double(node):
        node["fields"]["intercept"] = {"jax": 2 * node["fields"]["intercept"]["jax"]}

    linear = jmlcc.Linear(np.zeros((1, 1)), np.zeros((1, 1)), jnp.ones(1))
    jmlcc.save(jmlcc.Expert(jmlcc.structures.independent(1), linear), path := tmp_path / "m.npz")
    assert jmlcc.load(path).conditional.intercept == 1
    with np.load(path) as archive:
        arrays = dict(archive)
    header = json.loads(arrays["header"].tobytes()) | {"version": 1}
    np.savez(path, **arrays | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)})
    assert jmlcc.load(path).conditional.intercept == 2
