"""A store's list of its own files and their checksums, which its root attributes hold.

Zarr reads a missing chunk as NaN and DVC delivers an altered one without complaint, so every file
is checked against this list as it is read.
"""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from starloom.errors import StarloomError
from starloom.store.folders import sha256

FORMAT_VERSION = 3
"""2 records the lattice, and gives spectra segments and priors. 3 keeps covariances whole."""
ROOT = "zarr.json"
FILES = "file_sha256"
SEAL = "store_sha256"
_UNREADABLE = (OSError, ValueError, KeyError, TypeError)


@dataclass(frozen=True)
class Manifest:
    folder: Path
    files: dict[str, str]
    """The SHA-256 of each file but the root's, by its path inside the store."""
    attrs: dict[str, Any]
    """The store's attributes. Their ``store_sha256`` identifies its whole content."""

    @classmethod
    def read(cls, path: Path, kind: str | None = None) -> "Manifest":
        """That of a store which has all its files, and holds this kind of product, if any."""
        if not path.exists():
            raise StarloomError(
                f"{path} does not exist. Build it with `dvc repro`, or `dvc pull` it."
            )
        try:
            attrs = dict(json.loads((path / ROOT).read_bytes())["attributes"])
            version, seal = int(attrs["format_version"]), attrs.pop(SEAL)
        except _UNREADABLE as error:
            fault = f"is missing or damaged, or not from starloom ({error!r})"
            raise _refusal(path, ROOT, fault) from error
        if version > FORMAT_VERSION:
            raise StarloomError(
                f"{path} has format version {version}, and this starloom reads up to "
                f"{FORMAT_VERSION}. Upgrade starloom."
            )
        if seal != seal_of(attrs):
            raise _refusal(path, ROOT, "is damaged: its checksum does not match")
        if kind not in (None, attrs["product"]):
            raise StarloomError(f"{path} holds a {attrs['product']} product, not a {kind} product")
        manifest = cls(path, json.loads(attrs.pop(FILES)), attrs | {SEAL: seal})
        for name in manifest.files:
            if not (path / name).is_file():
                raise _refusal(path, name, "is missing, so the store is incomplete")
            if name.endswith(ROOT):  # Zarr opens these all at once, and would log each fault.
                manifest.check(name, sha256(path / name))
        return manifest

    def check(self, name: str, checksum: str) -> None:
        """Refuse a file whose content has another SHA-256 than the listed one."""
        if checksum != self.files[name]:
            raise _refusal(self.folder, name, "is damaged: its checksum does not match")


def _refusal(folder: Path, name: str, fault: str) -> StarloomError:
    """The error for a fault in one of a store's files, which need not be damage."""
    if _is_saved_again(folder):
        return StarloomError(
            f"{folder} was saved by another program, such as xarray, so starloom cannot verify it. "
            "Open it with xarray.open_zarr, or use the store that starloom wrote."
        )
    if name != ROOT and not (folder / (array := name.partition("/")[0])).exists():
        return StarloomError(
            f"{folder} has no {array}. If it is a selection of columns that was saved again, open "
            "it with xarray.open_zarr. If not, it is incomplete."
        )
    return StarloomError(f"{folder / name} {fault}")


def _is_saved_again(folder: Path) -> bool:
    """xarray copies a dataset's attributes into a store that it saves, whose files they do not fit.

    It then indexes the arrays in the root, or the list of files is gone, or else most of the arrays
    have another shape. Damage does none of these.
    """
    try:
        root = json.loads((folder / ROOT).read_bytes())
        attrs = root["attributes"]
        if root.get("consolidated_metadata") or (
            "starloom_version" in attrs and FILES not in attrs
        ):
            return True
        files = json.loads(attrs[FILES])
    except _UNREADABLE:
        return (folder / ".zgroup").exists()  # Zarr's older format, which starloom never writes
    arrays = [name for name in files if name.endswith(ROOT) and (folder / name).is_file()]
    changed = [name for name in arrays if sha256(folder / name) != files[name]]
    return len(changed) > max(len(arrays) / 2, 1)


def seal_of(attrs: Mapping[str, Any]) -> str:
    """The checksum of a store's root attributes, the list of its files among them."""
    return hashlib.sha256(json.dumps(attrs, sort_keys=True).encode()).hexdigest()


def read_attributes(path: Path) -> dict[str, Any]:
    """The verified attributes of a store, of whatever kind."""
    return Manifest.read(path).attrs


def verify_store(path: Path) -> None:
    """Check every file of a store, of whatever kind."""
    manifest = Manifest.read(path)
    for name in manifest.files:
        manifest.check(name, sha256(path / name))
