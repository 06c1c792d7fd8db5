"""The decompositions that NumPy computes on the host.

Each result gets its first-order change added, for a change of the input that is zero. That leaves
the value as it is, and gives the engine its gradient.
"""

from typing import Any

import numpy as np

from keras_lockstep.src.conversion import Like, floats, on_host
from keras_lockstep.src.ops import numpy as knp
from lockstep import _ops
from lockstep._ops import Tensor


def transposed(x: Tensor) -> Tensor:
    return knp.swapaxes(x, -1, -2)


def _matrices(x: Like) -> tuple[Tensor, Tensor]:
    """With the change, which is zero."""
    a = floats(x)
    if a.ndim < 2:
        raise ValueError(f"Expected input to have rank >= 2. Received input with shape {a.shape}.")
    return a, a - _ops.stop_gradient(a)


def _over_gaps(x: Tensor, values: Tensor) -> Tensor:
    return _ops.divide_no_nan(x, values[..., None, :] - values[..., None])


def _plus_columns(x: Tensor, change: Tensor) -> Tensor:
    """The further columns of a complete basis are arbitrary, and so have no gradient."""
    return x + _ops.pad(change, -1, 0, x.shape[-1] - change.shape[-1], "zeros")


def eigh(x: Like) -> tuple[Tensor, Tensor]:
    a, da = _matrices(x)
    values, vectors = on_host("eigh", lambda m: tuple(np.linalg.eigh(m)), (a + transposed(a)) / 2)
    turned = transposed(vectors) @ ((da + transposed(da)) / 2) @ vectors
    return values + knp.diagonal(turned, 0, -2, -1), vectors + vectors @ _over_gaps(turned, values)


def svd(x: Like, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    a, da = _matrices(x)
    is_full = full_matrices and compute_uv
    whole_u, s, whole_vt = on_host("svd", lambda m: tuple(np.linalg.svd(m, is_full)), a)
    whole_v = transposed(whole_vt)
    u, v, row = whole_u[..., : s.shape[-1]], whole_v[..., : s.shape[-1]], s[..., None, :]
    turned = transposed(u) @ da @ v
    values = s + knp.diagonal(turned, 0, -2, -1)
    if not compute_uv:
        return values

    def change(basis: Tensor, inner: Tensor, image: Tensor) -> Tensor:
        within = _over_gaps(inner * row + transposed(inner * row), s * s)
        return basis @ within + _ops.divide_no_nan(image - basis @ inner, row)

    du, dv = change(u, turned, da @ v), change(v, transposed(turned), transposed(da) @ u)
    return _plus_columns(whole_u, du), values, transposed(_plus_columns(whole_v, dv))


def qr(x: Like, mode: str = "reduced") -> tuple[Tensor, Tensor]:
    if mode not in ("reduced", "complete"):
        raise ValueError(
            "`mode` argument value not supported. "
            f"Expected one of {{'reduced', 'complete'}}. Received: mode={mode}"
        )
    a, da = _matrices(x)
    whole_q, whole_r = on_host("qr", lambda m: tuple(np.linalg.qr(m, mode)), a)  # type: ignore[call-overload]
    rank = min(a.shape[-2:])
    q, r = whole_q[..., :rank], whole_r[..., :rank, :]
    # A zero on the diagonal has no derivative, and must not spoil the value.
    square = knp.where(knp.eye(rank, dtype="bool") & (r[..., :rank] == 0), 1, r[..., :rank])
    moved = da[..., :rank] @ on_host("qr", np.linalg.inv, square)
    turned = transposed(q) @ moved
    spin = knp.tril(turned, -1) - transposed(knp.tril(turned, -1))
    dr = transposed(q) @ da - spin @ r
    dq = q @ (spin - turned) + moved
    return _plus_columns(whole_q, dq), transposed(
        _plus_columns(transposed(whole_r), transposed(dr))
    )


def _pseudoinverse(name: str, x: Like, rcond: Like, roundings: int) -> Tensor:
    a, da = _matrices(x)
    if rcond is None:
        rcond = roundings * max(a.shape[-2:]) * np.finfo("float32").eps
    p: Tensor = on_host(name, np.linalg.pinv, a, rcond)
    pt, dat = transposed(p), transposed(da)
    left, right = p @ pt @ dat, dat @ pt @ p
    return p - p @ da @ p + (left - left @ a @ p) + (right - p @ a @ right)


def pinv(x: Like, rcond: Like = None) -> Tensor:
    return _pseudoinverse("pinv", x, rcond, 10)


def lstsq(a: Like, b: Like, rcond: Like = None) -> Tensor:
    if knp.ndim(a) != 2 or knp.ndim(b) not in (1, 2):
        raise TypeError(f"lstsq takes ranks 2, and 1 or 2, got {knp.ndim(a)} and {knp.ndim(b)}")
    return knp.matmul(_pseudoinverse("lstsq", a, rcond, 1), b)


def matrix_rank(x: Like, tol: Like = None) -> Tensor:
    a = _matrices(x)[0]
    limits = [] if tol is None else [tol]
    return _ops.cast(on_host("matrix_rank", np.linalg.matrix_rank, a, *limits), "int32")
