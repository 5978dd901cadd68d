"""A column and its encodings as JSON data, and back."""

from dataclasses import fields, replace
from typing import Any

import numpy as np

from sapwood.data.dates import CALENDAR, SECONDS, check_zone
from sapwood.data.encodings import ENCODINGS, Elapsed, Encoding, Lookup
from sapwood.data.inputs import Input
from sapwood.data.labels import MOST_LABELS
from sapwood.model.document import check

_MOST_INDICATORS = 200
_FIELDS = {
    "fill": float,
    "was_missing": bool,
    "origin": str,
    "unit": str,
    "day_first": bool | None,
    "values": list[float],
    "default": float,
    "part": str,
    "zone": str,
}


def input_to_dict(one: Input) -> dict[str, Any]:
    data: dict[str, Any] = {"name": one.name}
    data |= {"labels": list(one.labels)} if one.labels else {"low": one.low, "high": one.high}
    data |= {"unit": one.unit} if one.unit else {}
    data |= {"ordered": True} if one.is_ordered else {}
    if one.given is not None:
        data["variables"] = [_encoding_to_dict(*item) for item in one.given.items()]
    return data


def _encoding_to_dict(name: str, encoding: Encoding) -> dict[str, Any]:
    own = {key: value for key, value in vars(encoding).items() if key in _FIELDS}
    if not own.get("part"):
        own.pop("zone", None)
    own |= {"values": list(own["values"])} if "values" in own else {}
    return {"name": name, "kind": type(encoding).__name__.lower()} | own


def input_from_dict(data: dict[str, Any]) -> Input:
    name, data = data["name"], {"unit": "", "ordered": False, **data}
    check(data, {"unit": str, "ordered": bool}, name)
    if "labels" in data:
        check(data, {"labels": list[str | None]}, name)
        most = MOST_LABELS if "variables" in data else _MOST_INDICATORS
        if not 0 < len(data["labels"]) <= most + 1:  # one may be missing
            raise ValueError(f"{name!r} should have 1 to {most} labels")
        one = Input(name, tuple(data["labels"]), is_ordered=data["ordered"])
    else:
        check(data, {"low": float, "high": float}, name)
        if not data["low"] <= data["high"]:
            raise ValueError(f"the range of {name!r} is empty")
        one = Input(name, (), float(data["low"]), float(data["high"]), data["unit"])
    if "variables" not in data:
        return one
    check(data, {"variables": [{"name": str, "kind": str}]}, name)
    return replace(one, given={row["name"]: _encoding(one, row) for row in data["variables"]})


def _encoding(one: Input, data: dict[str, Any]) -> Encoding:
    kind, data = ENCODINGS[data["kind"]], {"zone": "UTC" if data.get("part") else "", **data}
    shape = {field.name: _FIELDS[field.name] for field in fields(kind) if field.name in _FIELDS}
    check(data, shape, data["name"])
    own: dict[str, Any] = {
        key: float(data[key]) if shape[key] is float else data[key] for key in shape
    }
    if issubclass(kind, Lookup):
        own["labels"] = CALENDAR[own["part"]] if own["part"] else one.labels
        check_zone(own["zone"])
        own["values"] = tuple(map(float, own["values"]))
        own["is_ordered"] = one.is_ordered and kind is Lookup
        if not 0 < len(own["values"]) == len(own["labels"]) or not np.isfinite(own["values"]).all():
            raise ValueError(f"{data['name']!r} should have a number for each label")
    if kind is Elapsed and (own["unit"] not in SECONDS or np.isnat(np.datetime64(own["origin"]))):
        raise ValueError(f"{data['name']!r} should have an origin and a unit of time")
    return kind(one.name, **own)
