"""Checks a manifest against its published CustomResourceDefinition, and a job against Covey's."""

import functools
import gzip
from collections.abc import Iterator
from typing import Any

import pytest
import yaml
from harness import Covey
from manifests import SHARED, Document

_TYPES = {"object": dict, "array": list, "string": str, "integer": int, "boolean": bool}


@functools.cache
def _schema(api_version: str, kind: str) -> Document | None:
    group, _, version = api_version.partition("/")
    path = SHARED / f"reference/crds/{group}_{version}_{kind.lower()}s.yaml.gz"
    if not path.exists():
        return None
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    versions = yaml.load(gzip.decompress(path.read_bytes()), loader)["spec"]["versions"]
    return next(each["schema"]["openAPIV3Schema"] for each in versions if each["name"] == version)


def _violations(value: Any, schema: Document, path: str) -> Iterator[str]:
    if not isinstance(value, _TYPES.get(schema.get("type", ""), object)):
        yield f"{path} is not of type {schema['type']}"
    elif value not in schema.get("enum", [value]):
        yield f"{path} cannot be {value}"
    elif isinstance(value, list):
        for item in value:
            yield from _violations(item, schema.get("items", {}), f"{path}[]")
    elif isinstance(value, dict):
        yield from (
            f"{path}.{key} is missing" for key in set(schema.get("required", [])) - {*value}
        )
        for key, item in value.items():
            known = schema.get("properties", {}).get(key, schema.get("additionalProperties"))
            if known is None and "properties" in schema:
                yield f"{path}.{key} is unknown"
            elif item is not None:
                yield from _violations(item, known or {}, f"{path}.{key}")


def validator_of_jobs(covey: Covey) -> Any:
    validator = pytest.importorskip("jsonschema").Draft7Validator
    schema = covey("schema").json
    validator.check_schema(schema)
    return validator(schema)


def violations(manifest: Document) -> list[str]:
    """Return what is wrong with a manifest; nothing if its schema is not at hand."""
    schema = _schema(manifest.get("apiVersion", ""), manifest.get("kind", ""))
    return list(_violations(manifest, schema, "")) if schema else []
