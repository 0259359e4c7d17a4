"""The JSON of TF Serving's predict call, for signatures whose inputs are encoded files.

Statuses and the key phrases of messages are TF Serving's, so that a client needs to know only one server.
"""

import base64
import io
import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

DEFAULT_SIGNATURE = "serving_default"


class RequestError(Exception):
    """A request that is answered with an error status."""

    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Predict:
    """A parsed request. `by_row` is the `instances` format, as against the columnar `inputs`."""

    signature: str
    inputs: dict[str, np.ndarray]
    by_row: bool


def to_b64(data: bytes) -> dict[str, str]:
    return {"b64": base64.b64encode(data).decode("ascii")}


def from_b64(value: Mapping[str, str]) -> bytes:
    """Decodes as TF Serving does: line breaks are skipped and padding is optional."""
    text = value["b64"].replace("\n", "").replace("\r", "")
    return base64.b64decode(text + "=" * (-len(text) % 4), validate=True)


def to_npy(values: np.ndarray) -> bytes:
    file = io.BytesIO()
    np.save(file, values)
    return file.getvalue()


def parse_request(body: bytes, inputs_of_signature: Mapping[str, Collection[str]]) -> Predict:
    try:
        request = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise RequestError(f"JSON Parse error: {error}") from error
    if not isinstance(request, dict):
        raise RequestError("JSON Value: Is not object")

    signature = request.get("signature_name", "")
    if not isinstance(signature, str):
        raise RequestError("'signature_name' key must be a string value")
    signature = signature or DEFAULT_SIGNATURE
    if signature not in inputs_of_signature:
        raise RequestError(f'Serving signature name: "{signature[:80]}" not found in signature def')
    names = sorted(inputs_of_signature[signature])

    by_row = "instances" in request
    if by_row and "inputs" in request:
        raise RequestError("Not formatted correctly: expecting only one of 'inputs' or 'instances' keys")
    if not by_row and "inputs" not in request:
        raise RequestError("Missing 'inputs' or 'instances' key")
    columns = _from_rows(request["instances"], names) if by_row else _from_columns(request["inputs"], names)
    return Predict(signature, {name: _strings(name, values) for name, values in columns.items()}, by_row)


def format_response(outputs: Mapping[str, np.ndarray], by_row: bool) -> bytes:
    columns = {
        name: _json_value(values.tolist(), name.endswith("_bytes")) for name, values in outputs.items()
    }
    if len(columns) == 1:
        (answer,) = columns.values()
    elif by_row:
        answer = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    else:
        answer = columns
    return json.dumps({"predictions" if by_row else "outputs": answer}).encode()


def _is_b64(value: Any) -> bool:
    return isinstance(value, dict) and list(value) == ["b64"] and isinstance(value["b64"], str)


def _is_named(value: Any) -> bool:
    return isinstance(value, dict) and not _is_b64(value)


def _from_rows(rows: Any, names: list[str]) -> dict[str, Any]:
    if not isinstance(rows, list):
        raise RequestError("Expecting 'instances' to be an list/array")
    if not rows:
        raise RequestError("No values in 'instances' array")
    if len(names) == 1 and not _is_named(rows[0]):
        return {names[0]: rows}
    for index, row in enumerate(rows):
        if not _is_named(row):
            raise RequestError(f"Item {index}: expecting list of objects with the keys {','.join(names)}")
        if unknown := sorted(row.keys() - names):
            raise RequestError(f"Item {index}: JSON object does not have named input: {unknown[0][:80]}")
        if len(row) < len(names):
            raise RequestError(f"Item {index}: keys must be equal to: {','.join(names)}")
    return {name: [row[name] for row in rows] for name in names}


def _from_columns(columns: Any, names: list[str]) -> dict[str, Any]:
    if not _is_named(columns):
        if len(names) > 1:
            raise RequestError(
                f"inputs is a plain value/list, but expecting an object with {','.join(names)}"
            )
        return {names[0]: columns}
    if missing := [name for name in names if name not in columns]:
        raise RequestError(f"Missing named input: {missing[0]} in 'inputs' object.")
    return {name: columns[name] for name in names}


def _strings(name: str, values: Any) -> np.ndarray:
    if not isinstance(values, list):
        raise RequestError(f"{name} must be a list, with one encoded file for each image")
    if not all(isinstance(value, str) or _is_b64(value) for value in values):
        raise RequestError(
            f'A value of {name} is not of expected type: string. Send files as {{"b64": "..."}}'
        )
    try:
        files = [value.encode() if isinstance(value, str) else from_b64(value) for value in values]
    except ValueError as error:
        raise RequestError(f"Unable to base64 decode {name}: {error}") from error
    return np.array(files, dtype=object)


def _json_value(value: Any, binary: bool) -> Any:
    if isinstance(value, list):
        return [_json_value(item, binary) for item in value]
    if isinstance(value, bytes):
        return to_b64(value) if binary else value.decode()
    return value
