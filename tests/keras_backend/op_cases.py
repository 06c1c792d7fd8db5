"""Calls of `keras.ops`, a case on each line. op_results.py has the inputs that they name."""

import re

# They need complex tensors.
MISSING = {"eig", "view_as_complex"}


def each(names, *patterns):
    return [re.sub(r"F\b", name, "; ".join(patterns)) for name in names.split()]


def lines(text):
    return [line.strip() for line in text.strip().splitlines()]


OF_FLOATS = """arccos arcsin arcsinh arctan arctanh cbrt cos cosh deg2rad erf erfc erfinv exp exp2
expm1 fabs i0 lgamma log log10 log1p log2 rad2deg reciprocal rsqrt sin sinc sinh sqrt tan tanh"""
UNARY = """abs absolute angle ceil conj conjugate copy floor imag isfinite isinf isnan isneginf
isposinf isreal logical_not nan_to_num negative real round sign signbit square trunc"""
BINARY = """add arctan2 copysign divide divide_no_nan equal floor_divide fmax fmin fmod greater
greater_equal heaviside hypot isclose less less_equal logaddexp logaddexp2 logical_and logical_or
logical_xor maximum minimum mod multiply not_equal subtract true_divide"""
BITWISE = """bitwise_and bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor gcd lcm
left_shift right_shift"""
REDUCTIONS = "all amax amin any logsumexp max mean median min prod ptp std sum var"
SKIPPING_NAN = "nanmax nanmean nanmedian nanmin nanprod nanstd nansum nanvar"

ELEMENTWISE = [
    *each(OF_FLOATS, "F(p)", "F(half)"),
    *each("arcsin cbrt erf erfc erfinv lgamma log1p sinc sqrt tanh", "F(odd)"),
    *each(UNARY, "F(x)", "F(i)", "F(odd)"),
    *each(BINARY, "F(x, v)", "F(i, j)", "F(2, x)", "F(i, 1.5)"),
    *each("equal fmax fmin isclose less maximum minimum copysign", "F(odd, odd[:, None])"),
    *each(BITWISE, "F(i, j)", "F(byte, 3)"),
    *each("power float_power", "F(p, x)", "F(x, 2)", "F(x, 5)", "F(2, x)", "F(i, j)", "F(i, 3)"),
    *each("add multiply maximum minimum bitwise_and bitwise_xor", "F(b, b[0])"),
    *lines("""
        arccosh(p + 1); bitwise_invert(i); bitwise_not(b); view_as_real(x)
        log(erfc(x * 3)); log(i0(x * 20)); erfinv(1 - 0.5 ** (j * 4)); erfinv(p - 1); lgamma(x * 9)
        gammainc(p * 9, x * x); gammainc(40.0, p * 80); gammainc(2.0, abs(odd))
        maximum(x, stop_gradient(x)); divide_no_nan(x, i)
        clip(x, -0.5, 0.5); clip(i, 0, 2.5); clip(x, v, None); clip(b, 0, 1); clip(byte, 3, 90)
        round(x, 1); round(i * 17, -1); round(x * 99, -1); ldexp(x, i); ldexp(p, 127)
        view(nextafter(i / 3, j - 3), "int32"); view(nextafter(odd[:5], -1.0), "int32")
        view(x, "uint8"); view(byte, "int32"); view(i); view(b, "int8")
        allclose(x, x + 1e-9); allclose(x, v); isclose(odd, odd, equal_nan=True)
        nan_to_num(odd, 1.0, 2.0, 3.0); where(b, x, 0); where(b, 1, 0); where(i, 1.0, 0.0)
        where(b, half, 2); where(b, i, x); select([b, i > 1], [x, p], 7)
        cast(x * 9, "int8"); cast(i, "bool"); cast(x, "float16"); saturate_cast(x * 300, "uint8")
    """),
]

REDUCING = [
    *each(REDUCTIONS, "F(t)", "F(t, 1)", "F(t, (0, -1), True)", "F(x, ())", "F(i, 0)"),
    *each(SKIPPING_NAN, "F(holes)", "F(holes, 1, True)", "F(x, 0)", "F(i)"),
    *each("argmax argmin nanargmax nanargmin", "F(t)", "F(t, 1, True)", "F(i, -1)", "F(holes, 0)"),
    *each("cumsum cumprod", "F(t)", "F(t, 1)", "F(b, 0)", "F(byte, 1)", "F(i, 0, 'float32')"),
    *each("nancumsum nancumprod", "F(holes)", "F(x, 1)"),
    *each("quantile nanquantile", "F(t, 0.3)", "F(t, array([0.1, 1]), (0, 2), keepdims=True)"),
    *each("percentile nanpercentile", "F(t, 30, 1)", "F(holes, 40, 1)"),
    *each("lower higher midpoint nearest", "quantile(x, array([0.2, 0.5, 0.9]), 1, 'F')"),
    *each("sum", "F(b)", "F(byte)", "F(half)", "F(x[:0], 0)"),
    *each("sum max min", "segment_F(x.T, ids, 4)", "segment_F(i.T, ids - 1, 2)"),
    "segment_prod(stop_gradient(x.T), ids, 4); segment_prod(i.T, ids - 1, 2)",
    *each("sort argsort", "F(t)", "F(t, 0)", "F(i, None)", "F(holes)", "F(b)"),
    *lines("""
        max(x, 0, initial=0.5); min(x[:0], 0, initial=2); max(b, 0); prod(i, 1, dtype="float32")
        average(x); average(x, 1, p[0]); average(x, weights=p); count_nonzero(i, 0)
        diff(t); diff(t, 2, 1); diff(b); trapezoid(t); trapezoid(x, v); trapezoid(t, dx=2.0, axis=1)
        cov(x); corrcoef(x); histogram(v, 3); histogram(v, 4, (-1.0, 1.0))
        top_k(t, 2); in_top_k(ids[:3], x, 2); sort(argpartition(v, 2)[:2]); cdist(t, x)
        searchsorted(sort(v), x); searchsorted(sort(ids), j, "right"); searchsorted(sort(odd), odd)
        digitize(x, sort(v)); digitize(x, -sort(v)); isin(i, ids); isin(i, ids, invert=True)
        unique(i, True, True, True, True, size=12); unique(v, size=6, fill_value=9)
    """),
]

SHAPING = [
    *each("hstack vstack dstack column_stack stack concatenate", "F([x, p])", "F([v, ids])"),
    *each("tril triu diag diagflat trace diagonal", "F(x)", "F(i, 1)", "F(x, -2)"),
    *each("zeros_like ones_like", "F(x)", "F(b)", "F(x, 'int8')"),
    *each("flip fliplr flipud ravel transpose rot90 squeeze array", "F(t)"),
    *each("hsplit vsplit dsplit", "F(t, [1])", "F(t[:, :2], 2)"),
    *each("bartlett blackman hamming hanning", "F(6)", "F(1)"),
    *each("linspace logspace geomspace", "F(1, 3, 5)", "F(p[0], 2.0, 3, False, axis=1)"),
    *each(
        "constant edge reflect symmetric wrap maximum minimum mean median linear_ramp",
        "pad(x, ((1, 2), (0, 5)), 'F')",
    ),
    *lines("""
        zeros((2, 3)); ones(2, "int8"); full((2, 4), v); full((2,), 3); full_like(i, 2.5)
        empty((2, 3)).shape; empty_like(i).shape; shape(t); ndim(t); size(t)
        is_tensor(x); is_tensor([1]); dtype(i) == "int32"; convert_to_tensor([v, v * 2])
        convert_to_tensor([1, 2]); convert_to_tensor(1.5); array([[1.5], [2]], "float16")
        eye(3); eye(2, 4, 1, "int32"); identity(2); tri(3, 4, -1); kaiser(5, 3.0); diag(v, -1)
        arange(4); arange(1, 9, 3); arange(0, 1, 0.25); arange(5, 0, -2, "float32"); arange(3.0)
        linspace(0, 9, 4, retstep=True); linspace(0, 10, 4, dtype="int32"); linspace(2, 3, 1)
        meshgrid(v, ids[:2], p[:, 0]); meshgrid(v, ids, indexing="ij")
        vander(v); vander(ids, 3, True)
        reshape(t, (4, -1)); broadcast_to(v, (2, 4)); expand_dims(x, (0, -1)); squeeze(x[:1], 0)
        transpose(t, (1, -1, 0)); swapaxes(t, 0, -1); moveaxis(t, (0, 1), (2, 0)); flip(t, (0, 2))
        rot90(t, 2); rot90(t, -1, (2, 1)); roll(t, 5); roll(t, (1, -1), (1, 2)); roll(x, ids[1], 1)
        append(x, i); append(x, p, 1); concatenate([x, half], -1)
        stack([x, p], -1); unstack(t, axis=1)
        split(x, 2, 1); split(t, [1, 3], -1); array_split(x, 3, 1); rearrange(t, "a b c -> c (b a)")
        tile(x, 2); tile(v, (2, 1, 2)); repeat(x, 2); repeat(t, 3, 1); repeat(x, [1, 0, 2], 0)
        pad(x, 1, constant_values=2.5); pad(b, ((0, 1), (1, 0))); pad(x, 1, constant_values=v[0])
        take(x, j); take(t, -ids, 2); take(x, 1, 0); take_along_axis(x, j % 3, 0)
        take_along_axis(x, ids[None], -1); unravel_index(j, (2, 3)); diagonal(t, 1, 2, 1)
        extract_sequences(t, 2, 2); extract_sequences(wave, 7, 3)
    """),
]

EDGES = [
    *each("sum mean prod all any cumsum sort ravel flip argsort", "F(x[:0])", "F(x[:, :0])"),
    *each("sum mean max var argmax cumsum median ravel transpose squeeze flip", "F(v[0])", "F(2)"),
    *each("add multiply maximum power divide mod equal dot", "F(2, 3)", "F([1, 2], [0.5, 3])"),
    *each("mod floor_divide fmod", "F(-j, 3)", "F(j, -2)", "F(x * 9, -p)"),
    *lines("""
        tile(x, (0, 2)); repeat(x, 0, 1); concatenate([x[:0], x]); matmul(x[:, :0], p.T[:0])
        take(x, ids[:0], 1); split(x, [0, 4], 1); diagonal(x, 9); roll(x[:0], 1, 0); tile(2, 3)
        arange(0); arange(3, 1); linspace(0, 1, 0); eye(0); isin(i, ids[:0]); searchsorted(v[:0], x)
        sum(x, np.int64(1)); reshape(x, np.array([2, 6]))
        expand_dims(x, [0]); tile(v, np.array([2]))
        multiply(half, np.float64(2)); add(byte, True)
        where(b, True, False); full((), True, "bool")
        det(outer(ids, ids) * 1.0); slogdet(zeros((4, 4)))
        inv(eye(3)[::-1] * v[0]); inv(spd[:1, :1])
        stack([1, 2.5]); stack([v[0], 1]); array([v[0], 2]); hstack([1, v])
        power(j * 0.0, 0); power(-j, j); power(-1, j * 33)
        power(half, 2); sqrt(x * 0 + 4); top_k(b * 1, 3)
    """),
]

ALGEBRA = [
    *each("matmul dot", "F(x, p.T)", "F(t, v)", "F(v, v)", "F(i, x.T)"),
    *each("inner outer kron vdot", "F(x, p)", "F(i, j)"),
    *each("det inv slogdet lu_factor", "F(m)", "F(m[0, :3, :3])", "F(m[:, :2, :2])"),
    *each("None 1 0 3 inf -inf", "norm(t, F, 1)", "norm(v, F, keepdims=True)"),
    *each("None 'fro' 1 -1 inf", "norm(x, F)", "norm(t, F, (2, 0), True)"),
    *each("valid same full", "correlate(wave[0, :9], v, 'F')", "correlate(v[:2], v, 'F')"),
    *each("fft fft2 ifft2", "F((x, p))", "F((wave / 9, wave[::-1] / 9))"),
    *lines("""
        matmul(t, swapaxes(t, 1, 2)); matmul(cast(i, "int8"), cast(j.T, "int8")); matmul(b, b.T)
        dot(x, swapaxes(t, 1, 2)); dot(x, 2); tensordot(t, x); tensordot(t, t, ((0, 2), (0, 2)))
        einsum("abc,dc->adb", t, x); einsum("...c,c", t, v); einsum("aii->a", m); einsum("ij->", i)
        einsum("ab,cb,cd->ad", x, p, x); einsum("bii->bi", m); einsum("ij,ij->i", byte, byte)
        cross(x, p, axis=0); cross(x[:, :2], p[:, :2]); cross(x[:, :2], p[:, :3])
        cholesky(spd); cholesky(spd, True); logdet(spd); lu_factor(x); lu_factor(x.T)
        cholesky_inverse(tril(spd)); cholesky_inverse(triu(spd), True)
        solve(m, t[:, 0]); solve(m[0], x.T)
        solve_triangular(spd, x.T); solve_triangular(spd, v, True)
        matrix_power(m, 0); matrix_power(m, 3); matrix_power(spd, -2); matrix_power(i[:, :3], 2)
        rfft(x); rfft(x, 7); rfft(wave / 9, 600)
        irfft((x, p)); irfft((x, p), 5); irfft((x, p), 200)
        stft(wave, 12, 5, 16); stft(wave, 8, 8, 8, "hamming", False); stft(wave, 4, 3, 7, v)
        stft(wave, 6, 4, 8, None); istft((t, t * t), 6, 2, 6); istft((t, -t), 4, 2, 6, 5, "hamming")
        istft((t, t), 6, 3, 6, window=None, center=False)
        jvp(lambda a, c: (sin(a) * c, sum(a)), (x, v), (p, v))
        jvp(lambda a: (a * a, i), [x], [p], True)
    """),
]

CORE = lines("""
    x + 1; 1 - x; x * v; 2 / p; x // p; i % 3; 7 % j; p ** x; 2 ** j; x @ v; -x; +x; abs(i); i / j
    i & j; i | 1; 3 ^ j; ~i; ~b; b & (i > 0); i << 1; i >> j; half * 2.5; half + x; byte + 1
    x < v; x <= 0; 0 > x; i >= j; i == j; i != 1; np.float32(2) * x; np.ones(4, "float32") - x
    x.T; x.astype("int32"); x.reshape(2, 6); x.sum(0)
    x.mean(); t.max(axis=1, keepdims=True); list(x)
    t[1]; t[-1, 2]; t[:, 1:]; t[..., ::2]; t[::-1, None, 2:0:-1]; t[1, ..., None]; t[:, 5:]; t[()]
    t[ids % 2]; t[:, ids % 3]; t[ids % 2, :, ids]; t[:, j % 3, ids]; t[0, :, ids]; t[..., -ids]
    x[ids[1]]; x[np.array([True, False, True])]; x[np.array([0, 2]), 1:]; get_item(t, (0, 1))
    slice(t, (0, 1, 1), (2, 2, 2)); slice(x, [ids[1], 0], (1, 4)); slice(x, (1, 1), (-1, 2))
    slice_update(x, (1, 2), p[:2, :2]); slice_update(x, [ids[1], ids[0]], p[:1, :2])
    scatter(ids[:, None], v, (5,)); scatter_update(x, array([[0, 1], [2, 3]]), v[:2])
    [scatter_update(x, ids[:, None] % 3, m[0], how) for how in ("add", "max", "min")]
    scatter_update(i, array([[2], [2]]), j[:2], "mul"); stop_gradient(x) * x
    cond(v[0] > 0, lambda: x * v, lambda: x + p); cond(v[0] < 0, lambda: (x, i), lambda: (p, j))
    [switch(k, [sin, cos, lambda a: a * v], x) for k in (ids[0], ids[1], ids[2], ids[2] + 5)]
    while_loop(lambda k, a: k < 3, lambda k, a: (k + 1, a + j), (0, i))
    while_loop(lambda a: sum(a) < 999, lambda a: a * 2, j, maximum_iterations=3)
    fori_loop(1, 4, lambda k, a: sin(a) * v + k, x); fori_loop(0, ids[2], lambda k, a: a + k, 0)
    scan(lambda c, a: (c * a + 1, c), v, x)
    scan(lambda c, a: (c + sum(a), a * c), 0.0, x, reverse=True)
    scan(lambda c, _: (c * v, {"a": c}), v, length=3); map(lambda a: a[0] * a[1], (x, p))
    vectorized_map(lambda a: outer(a, v), x); vectorized_map(lambda a: a[0] + a[1], [x, p])
    associative_scan(add, x); associative_scan(matmul, stack([*m, spd]) / 4, True)
    associative_scan(lambda a, c: (a[0] * c[0], a[1] * c[0] + c[1]), (x, p), axis=1)
    vectorize(lambda a, c: a * c)(x, v); vectorize(dot, signature="(n),(n)->()")(t, v)
    vectorize(lambda a, c: a * sum(c), excluded={1})(x, t)
    grad(lambda a: sum(sin(a) * v))(x); grad(lambda a, c: sum(a * a * c), (0, 1))(x, v)
    grad(lambda a: sum(a["w"] * x))({"w": x, "unused": v}); grad(grad(lambda a: a ** 4))(v[0])
    custom_gradient(lambda a: (round(a), lambda *args, upstream=None: args[0] * 3))(x)
    custom_gradient(lambda a, c: (a * c, lambda *args, upstream=None: (args[0], c * args[0])))(x, p)
""")

# Their shapes depend on values.
UNTRACEABLE = lines("""
    nonzero(i); where(b); x[b]; t[:, b[:, 0]]
    convert_to_numpy(i); repeat(x, ids, 1); arange(ids[2])
    bincount(ids); bincount(j, minlength=9); bincount(ids, v); bincount(j, x, 7)
    unique(i); unique(j % 2, True, True, True, True, axis=1); unique(stop_gradient(odd[2:]))
""")

# Ours are computed on the host. Squares hide the signs of vectors, which are arbitrary.
DECOMPOSITIONS = lines("""
    eigh(spd)[0]; square(eigh(m)[1]); matrix_rank(m); matrix_rank(outer(v, v), 1e-4)
    svd(t, compute_uv=False); [square(a) for a in svd(x, False)]
    [square(a) for a in svd(x.T, False)]
    [square(a) for a in svd(stop_gradient(x))]; qr(m); qr(x.T); qr(stop_gradient(x.T), "complete")
    pinv(x); pinv(x.T); lstsq(x.T, v); norm(x, 2); norm(t, "nuc", (1, 2), True); norm(x, -2)
""")

# Both raise, and the same kind of error.
REFUSED = lines("""
    rot90(v); rot90(x, 1, (0, 0)); cross(x, p); ldexp(x, p); pad(x, 1, "edge", 1); pad(x, -1)
    searchsorted(x, v); sum(x, 2); sum(x, (0, 0)); squeeze(x, 0); split(x, 2); stack([]); tril(v)
    meshgrid(v, indexing="z"); meshgrid(x); quantile(x, 0.5, method="z"); diff(x, -1); diag(t)
    linspace(0, 1, -1); average(x, 0, v); bitwise_and(x, p); power(i, -1); bincount(v)
    fft(x); fft((x, v)); fft((i, j)); stft(i, 2, 1, 2); stft(x, 4, 1, 2); stft(x, 2, 1, 2, "z")
    stft(x, 2, 1, 2, v); istft((v, v), 6, 2, 6); cdist(v, v); cdist(x, x.T); qr(x, "z"); pinv(v)
    matrix_rank(v); cholesky(-spd); norm(v, "fro"); norm(x, 3); norm(t, 2); slogdet(x); x[0, 0, 0]
    scatter_update(x, ids[:1, None], v, "z"); scan(1, x, x); scan(add, x, x, unroll=0); len(v[0])
""")

TRACEABLE = {
    "elementwise": ELEMENTWISE,
    "reducing": REDUCING,
    "shaping": SHAPING,
    "edges": EDGES,
    "algebra": ALGEBRA,
    "core": CORE,
}
GROUPS = TRACEABLE | {"untraceable": UNTRACEABLE, "decompositions": DECOMPOSITIONS}

# Only their dtypes are compared, with each dtype for `a` and for `c`.
OF_EACH_DTYPE = [
    *each(f"{OF_FLOATS} {UNARY} {REDUCTIONS} {SKIPPING_NAN} cumsum cumprod sort trace", "F(a)"),
    *each("argsort average corrcoef cov diag diagflat diff nancumsum nancumprod trapezoid", "F(a)"),
    *each("det inv norm tril triu", "F(a)"),
    *each("percentile pad tile repeat roll", "F(a, 1)"),
    *each("quantile nanquantile", "F(a, 0.5)"),
    *each("bitwise_and cross float_power gcd inner kron lcm ldexp nextafter tensordot", "F(a, c)"),
    *["clip(a, 0, 1)", "clip(a, c, c)", "where(True, a, c)", "vander(a[0])"],
    "einsum('ij,jk', a, c)",
    *each(f"{BINARY} power matmul dot outer append left_shift", "F(a, c)"),
    *each("add subtract multiply divide power maximum mod", "F(a, 2)"),
    *each("add subtract multiply divide power maximum mod", "F(2.5, a)"),
]
