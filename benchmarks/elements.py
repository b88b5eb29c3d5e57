"""The independent reference for reaction, advection and diffusion: scikit-fem's quadratic elements on graded meshes."""

import numpy as np
import skfem
from skfem.helpers import dot, grad


def graded(thinnest: float, widest: float, growth: float) -> np.ndarray:
    """Nodes on [0, 1] whose spacing grows from both ends."""
    half = [0.0]
    while half[-1] < 0.5:
        half.append(half[-1] + min(thinnest + growth * half[-1], widest))
    nodes = 0.5 * np.array(half) / half[-1]
    return np.r_[nodes, 1 - nodes[-2::-1]]


def solve(lines, k, a, sigma, f, wall=lambda x: 0 * x[0]) -> np.ndarray:
    """u at the nodes of the grid of these lines, given on all walls. Coefficients are numbers or functions of x."""
    mesh = skfem.MeshLine(lines[0]) if len(lines) == 1 else skfem.MeshQuad.init_tensor(*lines)
    basis = skfem.Basis(mesh, skfem.ElementLineP2() if len(lines) == 1 else skfem.ElementQuad2(), intorder=5)
    x = np.asarray(basis.global_coordinates())
    k, sigma, f, *a = (0 * x[0] + (c(x) if callable(c) else c) for c in (k, sigma, f, *a))
    a = np.array(a)
    form = skfem.BilinearForm(lambda u, v, w: dot(k * grad(u) - a * u, grad(v)) + sigma * u * v)
    load = skfem.LinearForm(lambda v, w: f * v).assemble(basis)
    u = skfem.solve(*skfem.condense(form.assemble(basis), load, x=wall(basis.doflocs), D=basis.get_dofs()))
    return u[basis.nodal_dofs[0]][np.lexsort(mesh.p[::-1])].reshape([len(line) for line in lines])
