"""Method signatures, and the JSON encoding of arguments, results, events and errors."""

import inspect
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, get_args, get_type_hints

import msgspec
import numpy as np

from commonfinder import plugin
from commonfinder.plugin import CommonFinderError, Event, InvalidInputError, Peer, Trust

PARSE_ERROR, INVALID_REQUEST, METHOD_NOT_FOUND, INVALID_PARAMS = -32700, -32600, -32601, -32602
INTERNAL_ERROR, PEER_ERROR, CANCELLED = -32603, -32000, -32001

_JSON_TYPES: dict[str, Any] = {"weights": Trust | list[float], "on_progress": bool | None}
"""Replacement types for the parameters whose annotations msgspec cannot convert to."""

_EXTENSION_PARAMETERS = {
    "rpc.methods": [],
    "rpc.subscribe": [],
    "rpc.unsubscribe": [],
    "rpc.cancel": [inspect.Parameter("id", inspect.Parameter.POSITIONAL_OR_KEYWORD)],
}
EXTENSION_METHODS = frozenset(_EXTENSION_PARAMETERS)
REQUEST_FIELDS = frozenset({"jsonrpc", "id", "method", "params"})


def to_json(value: object) -> Any:
    return msgspec.to_builtins(value, enc_hook=_encode_custom_type)


def _encode_custom_type(value: Any) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "__fspath__"):
        return value.__fspath__()
    raise InvalidInputError(f"a {type(value).__name__} cannot be sent as JSON")


@cache
def get_signature(method: str) -> inspect.Signature:
    """Return the signature of `method` without `self`. A property has no parameters."""
    if method in EXTENSION_METHODS:
        return inspect.Signature(_EXTENSION_PARAMETERS[method])
    member = getattr(Peer, method)
    if not callable(member):
        return inspect.Signature()
    return inspect.Signature(list(inspect.signature(member).parameters.values())[1:])


def bind_arguments(method: str, args: Any, kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """Map each argument to its parameter name. Raise `TypeError` on a signature mismatch."""
    return dict(get_signature(method).bind(*args, **kwargs).arguments)


def decode_arguments(method: str, payload: dict[str, Any]) -> dict[str, Any]:
    """Convert the arguments whose types JSON lacks. The peer validates all other arguments."""
    converted = dict(payload)
    for name, value in payload.items():
        annotation = _JSON_TYPES.get(name, get_signature(method).parameters[name].annotation)
        if name in _JSON_TYPES or _needs_conversion(annotation):
            try:
                converted[name] = msgspec.convert(value, annotation)
            except msgspec.ValidationError as error:
                raise InvalidInputError(f"{name}: {error}") from None
            # msgspec drops the unknown fields of a dataclass, so they are absent from a round trip.
            _reject_unknown_fields(value, to_json(converted[name]), name)
    return converted


def _needs_conversion(annotation: Any) -> bool:
    return _contains_record_type(annotation) or bytes in (annotation, *get_args(annotation))


def _reject_unknown_fields(value: Any, expected: Any, path: str) -> None:
    """Raise `InvalidInputError` if `value` has a key, at any depth, that `expected` lacks."""
    if isinstance(value, dict):
        for key, item in value.items():
            if key not in expected:
                raise InvalidInputError(
                    f"{path}: unknown field {key!r}; expected one of {', '.join(expected)}"
                )
            _reject_unknown_fields(item, expected[key], f"{path}.{key}")
    elif isinstance(value, list):
        for index, (item, expected_item) in enumerate(zip(value, expected, strict=True)):
            _reject_unknown_fields(item, expected_item, f"{path}[{index}]")


@cache
def _get_result_decoder(method: str) -> Callable[[Any], Any]:
    if method == "estimate_many":
        return lambda result: tuple(map(np.array, result))
    member = getattr(Peer, method)
    value_type = get_type_hints(getattr(member, "fget", member))["return"]
    if not _contains_record_type(value_type):
        return lambda result: result
    return lambda result: msgspec.convert(result, value_type)


def _contains_record_type(value_type: Any) -> bool:
    """Return whether `value_type` contains a dataclass, a struct or a tuple."""
    if hasattr(value_type, "__dataclass_fields__") or hasattr(value_type, "__struct_fields__"):
        return True
    return getattr(value_type, "__origin__", None) is tuple or any(
        map(_contains_record_type, get_args(value_type))
    )


def decode_result(method: str, result: Any) -> Any:
    return _get_result_decoder(method)(result)


def encode_event(event: Event) -> dict[str, Any]:
    return {"type": type(event).__name__, **to_json(event)}


def decode_event(payload: dict[str, Any]) -> Event:
    return msgspec.convert(payload, _find_exported_class(payload["type"], Event))  # type: ignore[no-any-return]


def encode_error(error: CommonFinderError) -> dict[str, Any]:
    code = INVALID_PARAMS if isinstance(error, InvalidInputError) else PEER_ERROR
    return {"code": code, "message": str(error), "data": {"type": type(error).__name__}}


def decode_error(payload: dict[str, Any]) -> CommonFinderError:
    value_type = _find_exported_class(payload.get("data", {}).get("type", ""), CommonFinderError)
    return value_type(payload["message"])  # type: ignore[no-any-return]


def _find_exported_class(name: str, base: type) -> Any:
    """Return the plugin's subclass of `base` called `name`, or `base` if this release lacks it."""
    value_type = getattr(plugin, name, None)
    return value_type if isinstance(value_type, type) and issubclass(value_type, base) else base
