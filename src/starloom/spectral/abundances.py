"""The Galaxy's usual pattern of abundances."""

import numpy as np

from starloom.schema import Array


def usual_alpha(feh: float | Array, halo_alpha: float) -> Array:
    """The [α/Fe] of most Galactic stars: 0 at [Fe/H] ≥ 0, rising to ``halo_alpha`` at −1."""
    return halo_alpha * np.minimum(np.maximum(-feh, 0), 1)
