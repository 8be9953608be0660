"""Trees of arrays in the JSON form of HDF5, which Scalismo writes from version 0.92."""

import json
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mcmc_shape.arrays import Array

_TYPES = {"f": {"class": "H5T_FLOAT", "base": "H5T_IEEE_F32LE"}, "i": {"class": "H5T_INTEGER", "base": "H5T_STD_I32LE"}}
_STRING = {"class": "H5T_STRING", "charSet": "H5T_CSET_UTF8", "strPad": "H5T_STR_NULLPAD", "length": "H5T_VARIABLE"}
_SCALAR = {"class": "H5S_SCALAR"}


class JsonTree:
    """A parsed JSON document, as a `statismo.Tree`."""

    def __init__(self, document: Any) -> None:
        if not is_tree(document):
            raise ValueError("it is JSON, but not a model: that has the keys 'root', 'groups' and 'datasets'.")
        self._document = document

    def __contains__(self, path: str) -> bool:
        return bool(self._node(path))

    def children(self, path: str) -> list[str]:
        return [link["title"] for link in self._node(path).get("links", [])]

    def attribute(self, path: str, name: str) -> Any:
        return next((item["value"] for item in self._node(path).get("attributes", []) if item["name"] == name), None)

    def shape(self, path: str) -> tuple[int, ...]:
        return tuple(map(int, self._node(path)["shape"].get("dims", ())))

    def array(self, path: str) -> Array:
        node = self._node(path)
        dtype = {"H5T_FLOAT": np.float64, "H5T_INTEGER": np.int64}.get(node["type"]["class"], object)
        try:
            array = np.array(node["value"], dtype=dtype)
        except (TypeError, ValueError):
            raise ValueError(f"{path} is not a regular array of numbers.") from None
        if array.shape != self.shape(path) and (array.size > 1 or np.prod(self.shape(path)) != array.size):
            raise ValueError(f"{path} is declared with shape {self.shape(path)}, but its values have {array.shape}.")
        # The nearest float32, so that both forms of one model give the same numbers.
        return array.astype(np.float32) if "F32" in node["type"].get("base", "") else array

    def _node(self, path: str) -> dict[str, Any]:
        node = self._document["groups"][self._document["root"]]
        for title in filter(None, path.split("/")):
            link = next((link for link in node.get("links", []) if link["title"] == title), None)
            if link is None:
                return {}
            if link.get("class", "H5L_TYPE_HARD") != "H5L_TYPE_HARD":
                raise ValueError(f"its entry {title!r} is a link to somewhere else. Save a copy that holds its data.")
            node = self._document[link["collection"]][link["id"]]
        return node


def is_tree(document: Any) -> bool:
    return isinstance(document, dict) and {"root", "groups", "datasets"} <= document.keys()


def write_tree(arrays: Mapping[str, Array], groups: Mapping[str, Mapping[str, str]], path: Path) -> None:
    """Write float32 and int32 `arrays` by their paths, and `groups`, parents first, with their attributes."""
    document: dict[str, Any] = {"root": _id(""), "groups": {_id(""): {"alias": ["/"]}}, "datasets": {}}

    def add(collection: str, name: str, node: dict[str, Any]) -> None:
        parent, _, title = name.rpartition("/")
        link = {"title": title, "collection": collection, "id": _id(name), "class": "H5L_TYPE_HARD"}
        document["groups"][_id(parent)].setdefault("links", []).append(link)
        document[collection][_id(name)] = {"alias": [f"/{name}"], **node}

    for name, attributes in groups.items():
        items = [{"name": key, "type": _STRING, "shape": _SCALAR, "value": text} for key, text in attributes.items()]
        add("groups", name, {"attributes": items} if items else {})
    for name, array in arrays.items():
        shape = {"class": "H5S_SIMPLE", "dims": array.shape} if array.ndim else _SCALAR
        add("datasets", name, {"type": _TYPES[array.dtype.kind], "shape": shape, "value": array.tolist()})
    path.write_text(json.dumps(document | {"apiVersion": "1.0.0"}, separators=(",", ":")), encoding="ascii")


def _id(name: str) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_URL, f"/{name}"))
