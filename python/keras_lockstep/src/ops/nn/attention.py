"""Scaled dot-product attention."""

import math

import numpy as np

from keras_lockstep.src.conversion import Like, cast, promoted
from lockstep import _ops
from lockstep._ops import Tensor

# Finite, so that a query that may see nothing gets an average and not NaN.
_HIDDEN = -0.7 * float(np.finfo("float32").max)


def _for_each_head(x: Tensor, heads: int) -> Tensor:
    """Keys or values that groups of heads share."""
    batch, length, groups, width = x.shape
    if groups == heads:
        return x
    if heads % groups:
        raise ValueError(f"the {heads} query heads must be a multiple of the {groups} key heads")
    shared = _ops.broadcast_to(
        _ops.expand_dims(x, 3), (batch, length, groups, heads // groups, width)
    )
    return _ops.reshape(shared, (batch, length, heads, width))


def dot_product_attention(
    query: Like,
    key: Like,
    value: Like,
    bias: Like = None,
    mask: Like = None,
    scale: Like = None,
    is_causal: bool = False,
    flash_attention: bool | None = None,
    attn_logits_soft_cap: float | None = None,
) -> Tensor:
    """`flash_attention` changes no value, and Keras itself refuses a soft cap."""
    q, k, v = promoted(query, key, value)
    if (q.ndim, k.ndim, v.ndim) != (4, 4, 4):
        raise ValueError(
            "`dot_product_attention` only supports 4D inputs. Received: "
            f"query.shape={q.shape}, key.shape={k.shape}, value.shape={v.shape}."
        )
    _, length, heads, width = q.shape
    wide = "float64" if q.dtype == "float64" else "float32"
    logits = _ops.einsum("btnh,bsnh->bnts", [cast(q, wide), cast(_for_each_head(k, heads), wide)])
    logits = logits * cast(1 / math.sqrt(width) if scale is None else scale, wide)
    if bias is not None:
        logits = logits + cast(bias, q.dtype)
    visible = None if mask is None else cast(mask, "bool")
    if is_causal:
        is_past = _ops.arange(length, "int32")[:, None] >= _ops.arange(k.shape[1], "int32")
        visible = is_past if visible is None else visible & is_past
    if visible is not None:
        logits = _ops.where(visible, logits, _HIDDEN)
    weights = cast(_ops.softmax(logits, -1), v.dtype)
    return _ops.einsum("bnts,bsnh->btnh", [weights, _for_each_head(v, heads)])
