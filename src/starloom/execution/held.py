"""Large objects, such as the fitter, that a worker gets once and not with every task."""

import pickle
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, Generic, TypeVar, cast

from starloom.errors import StarloomError

Value = TypeVar("Value")

LOADERS: dict[str, Callable[[], Any]] = {}
"""What this process holds, by name. A forked worker inherits all of it."""


class NotShared(StarloomError):
    """This worker does not see the files, or the memory, that its task refers to."""


@dataclass(frozen=True)
class Held(Generic[Value]):
    """Stands for an object in a task."""

    name: str = field(default_factory=lambda: uuid.uuid4().hex)

    def get(self) -> Value:
        """The object, in whichever process this is."""
        if self.name not in LOADERS:
            raise NotShared("this worker was not given the object")
        return cast(Value, LOADERS[self.name]())


def pickled(objects: Mapping[str, Any]) -> dict[str, bytes]:
    """Objects by name, for a worker that is no fork of this process."""
    import cloudpickle

    return {name: cloudpickle.dumps(value) for name, value in objects.items()}


def receive(objects: Mapping[str, bytes]) -> None:
    """Hold what was ``pickled``. It is loaded by a task, whose failure reaches the caller."""
    LOADERS.update({name: cache(partial(pickle.loads, data)) for name, data in objects.items()})
