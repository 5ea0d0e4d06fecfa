"""Turns Python objects into the JSON documents that the binary reads.

A plain dict is taken as written. What comes from `to_dict()` has snake_case keys and None for what
is unset, so there fields are renamed or dropped, while the keys that users chose are left alone.
"""

from __future__ import annotations

import enum
import numbers
import os
import re
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta, timezone
from decimal import Decimal
from typing import Any

# Every field under a pod template that the general rule gets wrong.
_IRREGULAR = {
    "dataset_uuid": "datasetUUID",
    "disk_uri": "diskURI",
    "downward_api": "downwardAPI",
    "host_ip": "hostIP",
    "host_ipc": "hostIPC",
    "host_pid": "hostPID",
    "pd_id": "pdID",
    "scale_io": "scaleIO",
    "set_hostname_as_fqdn": "setHostnameAsFQDN",
    "storage_policy_id": "storagePolicyID",
    "target_ww_ns": "targetWWNs",
    "volume_id": "volumeID",
}

# Maps whose keys are the user's, and whose values have fields again.
_MAPS_OF_OBJECTS = re.compile(r"roles|env|replicaStatuses|\w+ReplicaSpecs")
# Maps that are the user's all the way down.
_USERS_MAPS = re.compile(
    r"labels|matchLabels|annotations|userAnnotations|nodeSelector|limits|requests|overhead|capacity"
    r"|minResources|resourcesPerNode|allocatedResources|allocatedResourceStatuses|options"
    r"|volumeAttributes|data|stringData|binaryData|fieldsV1|params|plugins|dependsOn"
)

# The SDK's models leave `kind` unset unless they are told it.
_KINDS = {
    "jaxReplicaSpecs": "JAXJob",
    "mpiReplicaSpecs": "MPIJob",
    "mxReplicaSpecs": "MXJob",
    "paddleReplicaSpecs": "PaddleJob",
    "pytorchReplicaSpecs": "PyTorchJob",
    "tfReplicaSpecs": "TFJob",
    "xgbReplicaSpecs": "XGBoostJob",
}


def camel_case(name: str) -> str:
    """Return an attribute's JSON key. A Python keyword is spelt like `_exec` or `var_from`."""
    if not re.fullmatch(r"_?[a-z][a-z0-9]*(_[a-z0-9]+)*", name):
        return name
    first, *rest = name.removeprefix("_").removeprefix("var_").split("_")
    return _IRREGULAR.get(name) or first + "".join(word.capitalize() for word in rest)


def to_document(source: Any, *, snake_case: bool = False) -> dict[str, Any]:
    """Convert a mapping, or an object that has `to_dict()`. Raises TypeError."""
    if not isinstance(source, Mapping) and not hasattr(source, "to_dict"):
        raise TypeError(
            f"a job is a path, a dict or an object with to_dict(), not {type(source).__name__}"
        )
    document: dict[str, Any] = _convert(source, "", snake_case)
    if isinstance(spec := document.get("spec"), dict):
        for key in spec.keys() & _KINDS.keys():
            document = {"apiVersion": "kubeflow.org/v1", "kind": _KINDS[key], **document}
    return document


def _convert(value: Any, path: str, snake_case: bool) -> Any:
    if isinstance(names := getattr(value, "attribute_map", None), Mapping):
        fields = {key: getattr(value, attribute, None) for attribute, key in names.items()}
        return _convert_fields(fields, path)
    if hasattr(value, "to_dict"):
        return _convert(value.to_dict(), path, snake_case=True)
    if isinstance(value, Mapping):
        # These two mark what a `to_dict()` gave: a whole object, or a pod template.
        if snake_case or "api_version" in value or _is_pod_template(path, value):
            return _convert_fields({camel_case(str(k)): v for k, v in value.items()}, path)
        return _convert_entries(value, path, snake_case=False)
    if isinstance(value, Sequence) and not isinstance(value, (str, bytes, bytearray)):
        return [_convert(item, f"{path}[{i}]", snake_case) for i, item in enumerate(value)]
    return to_scalar(value, path.removeprefix("."))


def _is_pod_template(path: str, value: Mapping[Any, Any]) -> bool:
    return path.endswith((".pod", ".supervisorPod", ".template")) and "spec" in value


def _convert_fields(fields: Mapping[str, Any], path: str) -> dict[str, Any]:
    converted = {}
    for key, value in fields.items():
        if isinstance(value, Mapping) and _USERS_MAPS.fullmatch(key):
            converted[key] = _convert_users(value, f"{path}.{key}")
        elif isinstance(value, Mapping) and _MAPS_OF_OBJECTS.fullmatch(key):
            converted[key] = _convert_entries(value, f"{path}.{key}", snake_case=True)
        elif value is not None:
            converted[key] = _convert(value, f"{path}.{key}", snake_case=True)
    return converted


def _convert_entries(entries: Mapping[Any, Any], path: str, snake_case: bool) -> dict[str, Any]:
    converted = {}
    for key, value in entries.items():
        is_users = isinstance(value, Mapping) and not snake_case and _USERS_MAPS.fullmatch(str(key))
        at = f"{path}.{key}"
        converted[str(key)] = (
            _convert_users(value, at) if is_users else _convert(value, at, snake_case)
        )
    return converted


def _convert_users(value: Any, path: str) -> Any:
    """Leave every key alone, even one such as `api_version`."""
    if isinstance(value, Mapping):
        return {str(key): _convert_users(item, f"{path}.{key}") for key, item in value.items()}
    return _convert(value, path, snake_case=False)


def to_scalar(value: Any, what: str) -> str | int | float | bool | None:
    """Return a value as JSON has it. `what` names it in a TypeError."""
    if isinstance(value, enum.Enum):
        return to_scalar(value.value, what)
    if value is None or isinstance(value, (bool, str)):
        return value
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real):
        return float(value)
    if isinstance(value, Decimal):
        return str(value)
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, timedelta):
        return f"{value / timedelta(milliseconds=1):.0f}ms"
    if isinstance(value, datetime):
        moment = value.astimezone(timezone.utc) if value.tzinfo else value
        return moment.replace(tzinfo=None).isoformat() + "Z"
    raise TypeError(f"{what} is of the type {type(value).__name__}, which a job cannot hold")
