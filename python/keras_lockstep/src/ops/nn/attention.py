"""Scaled dot-product attention."""

import math

from keras_lockstep.src.conversion import Like, cast, is_number, promoted
from lockstep import _ops
from lockstep._ops import Tensor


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
    if scale is not None and not is_number(scale):
        q, scale = q * cast(scale, q.dtype), 1
    return _ops.attention(
        q,
        k,
        v,
        None if mask is None else cast(mask, "bool"),
        None if bias is None else cast(bias, q.dtype),
        bool(is_causal),
        1 / math.sqrt(q.shape[-1]) if scale is None else float(scale),
    )
