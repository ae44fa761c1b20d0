"""Holds a record to docs/record.schema.json, and refuses any field that it does not declare."""

import json
from pathlib import Path

import jsonschema
from paths import ROOT

SCHEMA = json.loads((ROOT / "docs" / "record.schema.json").read_text())


def _closed(schema):
    if isinstance(schema, list):
        return [_closed(part) for part in schema]
    if not isinstance(schema, dict):
        return schema
    closing = schema.get("type") in ("object", ["object", "null"])
    inner = {key: _closed(part) for key, part in schema.items()}
    return {**inner, "unevaluatedProperties": False} if closing else inner


def check(path):
    """Returns the types of its rows."""
    validator = jsonschema.Draft202012Validator(_closed(SCHEMA))
    rows = [json.loads(line) for line in Path(path).read_bytes().splitlines()]
    for row in rows:
        validator.validate(row)
    return {row["type"] for row in rows}
