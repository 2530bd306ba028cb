"""One thread for linear algebra."""

from threadpoolctl import threadpool_limits


def one_blas_thread() -> threadpool_limits:
    """Threads would compete with the other workers, and change the last digits of a sum."""
    import scipy.linalg  # noqa: F401  (only a library that is already loaded can be limited)

    return threadpool_limits(1)
