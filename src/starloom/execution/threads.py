"""One thread for linear algebra."""

from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController


def one_blas_thread() -> Any:
    """Limit the threads at once. Used as a context, this restores them on leaving.

    Threads would compete with the other workers, and change the last digits of a sum.
    """
    return _libraries().limit(limits=1)


@cache
def _libraries() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (only a library that is already loaded can be limited)

    return ThreadpoolController()
