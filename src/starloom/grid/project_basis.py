"""A project's models on a lattice other than its own."""

from starloom.grid.basis import Basis
from starloom.grid.default import cached_basis
from starloom.grid.source import load_models
from starloom.project import Project
from starloom.spectral.lattice import Lattice


def project_basis(project: Project, own: Basis, lattice: Lattice) -> Basis:
    """The basis of a built project's models on ``lattice``, which is kept in the user's cache.

    It is made from the project's model files, with its settings, and is made again when the
    project's ``own`` basis changes.
    """
    if own.lattice == lattice:
        return own
    params = project.params
    identity = own.key + params.models.model_dump_json()
    if own.name == params.models.source == "starter":
        identity = "starter"  # the same as outside a project, so the two share a cache
    return cached_basis(
        lambda: load_models(project, lattice), identity, lattice, params.grid, params.basis
    )
