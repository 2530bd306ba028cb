"""A store as zarr reads it, with each file checked against the manifest."""

import hashlib

from zarr.abc.buffer import Buffer, BufferPrototype
from zarr.abc.store import ByteRequest
from zarr.storage import LocalStore, WrapperStore

from starloom.store.manifest import ROOT, Manifest


class CheckedStore(WrapperStore[LocalStore]):
    """Serves only the files that the writer listed, and only with their listed checksums."""

    def __init__(self, manifest: Manifest) -> None:
        super().__init__(LocalStore(manifest.folder, read_only=True))
        self.manifest = manifest

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        if key != ROOT and key not in self.manifest.files:
            return None
        buffer = await super().get(key, prototype, byte_range)
        if key != ROOT:
            content = buffer.to_bytes() if buffer else b""
            self.manifest.check(key, hashlib.sha256(content).hexdigest())
        return buffer
