"""One thread for linear algebra."""

import sys
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController


def one_blas_thread() -> Any:
    """Limit the threads at once. Used as a context, this restores them on leaving.

    Threads would compete with the other workers, and change the last digits of a sum.
    """
    return _libraries("scipy.linalg" in sys.modules).limit(limits=1)


@cache
def _libraries(with_scipy: bool) -> ThreadpoolController:
    """Only a library that is loaded can be limited, and SciPy has its own. The fit uses NumPy's."""
    return ThreadpoolController()
