"""Calls of `keras.ops.nn` and `keras.ops.image`: a name, arrays, and options."""

import numpy as np

_rng = np.random.default_rng(0)


def normal(*shape):
    return _rng.normal(size=shape).astype("float32")


def unit(*shape):
    return _rng.uniform(0.05, 0.95, shape).astype("float32")


def ints(*values):
    return np.array(values, "int32")


def call(name, *arrays, **options):
    return name, arrays, options


ACTIVATIONS = """celu elu gelu glu hard_shrink hard_sigmoid hard_silu hard_tanh leaky_relu
log_sigmoid log_softmax normalize relu relu6 selu sigmoid silu soft_shrink softmax softplus softsign
sparse_plus sparse_sigmoid sparsemax squareplus tanh_shrink""".split()
KINKS = np.array([[-90, -3, -1, -0.5, -0.2, 0], [0.4, 0.5, 1, 3, 6, 90]], "float32")
FIRST = {"data_format": "channels_first"}
PICTURES, QUERY, KEYS = unit(2, 7, 6, 3), normal(2, 3, 4, 5), normal(2, 6, 4, 5)
SPELLED = ints([1, 1, 2], [3, 2, 0], [0, 0, 0]), normal(3, 7, 4), ints(3, 2, 0), ints(7, 4, 5)
CORNERS = np.array([[0, 0], [5, 0], [0, 6], [5, 6]], "float32")
TRANSFORMS = np.array([[0.9, 0.31, -2.2, -0.23, 1.4, 0.57, 0, 0]] * 2, "float32")
FILL_MODES = ("constant", "nearest", "wrap", "mirror", "reflect")

NN = [
    *(call(name, KINKS) for name in ACTIVATIONS),
    call("gelu", KINKS, approximate=False),
    call("celu", KINKS, alpha=0.3),
    call("elu", KINKS, alpha=0.3),
    call("threshold", KINKS, threshold=0.5, default_value=-2),
    call("softmax", normal(2, 3, 4), axis=1),
    call("softmax", normal(2, 3, 4), axis=None),
    call("log_softmax", normal(2, 3, 4), axis=(0, 2)),
    call("sparsemax", normal(5, 3), axis=0),
    call("conv", normal(2, 9, 3), normal(3, 3, 4), strides=2, padding="same"),
    call("conv", normal(2, 4, 7, 6), normal(2, 3, 2, 6), dilation_rate=(2, 1), **FIRST),
    call("conv", normal(1, 4, 5, 4, 2), normal(2, 3, 2, 2, 3), strides=(2, 1, 2), padding="same"),
    call("depthwise_conv", PICTURES, normal(3, 2, 3, 2), strides=2, padding="same"),
    call("separable_conv", normal(2, 3, 8), normal(3, 3, 2), normal(1, 6, 4), **FIRST),
    *(
        call("conv_transpose", normal(2, 3, 4, 2), normal(*kernel, 3, 2), padding=padding, **more)
        for padding in ("same", "valid")
        for kernel, more in [
            ((2, 3), {"strides": (3, 2)}),
            ((4, 3), {"strides": (2, 3), "output_padding": (1, 2)}),
            ((1, 2), {"strides": 2, "output_padding": 0}),
            ((2, 3), {"dilation_rate": (3, 2)}),
        ]
    ),
    call("conv_transpose", normal(1, 2, 2, 3, 2), normal(2, 2, 3, 3, 2), strides=2, **FIRST),
    *(
        case
        for kind in ("max", "average")
        for case in [
            call(f"{kind}_pool", normal(2, 7, 3), pool_size=2, strides=2),
            call(f"{kind}_pool", PICTURES, pool_size=(3, 2), strides=2, padding="same"),
            call(f"{kind}_pool", normal(1, 2, 5, 4, 3), pool_size=2, strides=1, **FIRST),
            call(f"adaptive_{kind}_pool", PICTURES, output_size=(3, 4)),
            call(f"adaptive_{kind}_pool", normal(2, 3, 8), output_size=4, **FIRST),
        ]
    ),
    call("unfold", PICTURES, kernel_size=2, dilation=(2, 1), padding=(1, 0), stride=(2, 1)),
    call("fold", normal(2, 8, 9), output_size=(4, 4), kernel_size=2),
    call("fold", normal(1, 18, 9), output_size=5, kernel_size=3, padding=1, stride=2),
    *(
        call(name, normal(2, 8, 4, 8), block_size=2, **layout)
        for name in ("depth_to_space", "space_to_depth")
        for layout in ({}, FIRST)
    ),
    call("moments", PICTURES, axes=[0, 1, 2]),
    call("moments", PICTURES, axes=[-1], keepdims=True),
    call("batch_normalization", PICTURES, normal(7), unit(7), axis=1, scale=normal(7)),
    call("batch_normalization", PICTURES, normal(3), unit(3), axis=-1, offset=normal(3)),
    call("layer_normalization", PICTURES, normal(7, 3), normal(7, 3), axis=[1, 3], epsilon=0.01),
    call("layer_normalization", normal(3, 5)),
    call("rms_normalization", normal(3, 5), normal(5)),
    call("dot_product_attention", QUERY, KEYS, -KEYS),
    call("dot_product_attention", QUERY, KEYS[:, :, :2], KEYS[:, :, 2:], is_causal=True, scale=2.0),
    call("dot_product_attention", QUERY, KEYS, KEYS, normal(1, 4, 3, 6), unit(2, 1, 3, 6) > 0.8),
    call("one_hot", ints([0, 3], [-1, 7]), num_classes=4, axis=1),
    call("multi_hot", ints([0, 3], [1, 1]), num_classes=4, dtype="int32"),
    call("binary_crossentropy", unit(3, 2), unit(3, 2)),
    call("binary_crossentropy", unit(2, 6), KINKS, from_logits=True),
    call("categorical_crossentropy", unit(3, 4), unit(3, 4), axis=0),
    call("categorical_crossentropy", unit(2, 6), KINKS, from_logits=True),
    call("sparse_categorical_crossentropy", ints([0], [3], [1]), unit(3, 4)),
    call("sparse_categorical_crossentropy", ints(5, 0), KINKS, from_logits=True),
    call("psnr", PICTURES, PICTURES[::-1], max_val=2),
    call("ctc_loss", *SPELLED),
    call("ctc_loss", SPELLED[0] % 3, *SPELLED[1:], mask_index=3),
    call("ctc_decode", SPELLED[1], SPELLED[3]),
    call("ctc_decode", SPELLED[1], SPELLED[3], merge_repeated=False, mask_index=None),
    call("ctc_decode", SPELLED[1], SPELLED[3], strategy="beam_search", beam_width=5, top_paths=3),
]

IMAGE = [
    call("rgb_to_grayscale", PICTURES),
    call("rgb_to_grayscale", (unit(3, 4, 5) * 255).astype("uint8"), **FIRST),
    call("rgb_to_hsv", PICTURES),
    call("hsv_to_rgb", unit(3, 4, 5), **FIRST),
    *(
        call("resize", PICTURES, size=(4, 9), interpolation=kind, antialias=kind != "bicubic")
        for kind in ("bilinear", "nearest", "bicubic", "lanczos3", "lanczos5")
    ),
    call("resize", unit(3, 9, 4), size=(3, 3), crop_to_aspect_ratio=True, **FIRST),
    call("resize", PICTURES, size=(3, 6), pad_to_aspect_ratio=True, fill_value=0.5),
    call("resize", (PICTURES * 255).astype("uint8"), size=(3, 4)),
    *(
        call("affine_transform", PICTURES, transform=TRANSFORMS, fill_mode=mode, fill_value=2)
        for mode in FILL_MODES
    ),
    call("affine_transform", unit(3, 5, 4), TRANSFORMS[0], interpolation="nearest", **FIRST),
    call("perspective_transform", PICTURES, start_points=CORNERS, end_points=CORNERS + unit(4, 2)),
    *(
        call("map_coordinates", normal(3, 4, 2), 5 * normal(3, 9), order=1, fill_mode=mode)
        for mode in FILL_MODES
    ),
    call("map_coordinates", ints(4, 9, 1), 2 * unit(1, 6), order=1),
    call("map_coordinates", normal(3, 4), 3 * normal(2, 2, 5), order=0, fill_value=3),
    call("gaussian_blur", PICTURES, kernel_size=(5, 2), sigma=(2.0, 0.7)),
    call("sobel_edges", PICTURES),
    call("sobel_edges", PICTURES, **FIRST),
    *(
        call(
            "scale_and_translate",
            PICTURES,
            output_shape=(2, 5, 9, 3),
            scale=np.array([0.6, 1.3], "float32"),
            translation=np.array([0.4, -1.1], "float32"),
            spatial_dims=(1, 2),
            method=method,
            antialias=method != "cubic",
        )
        for method in ("linear", "cubic", "lanczos3")
    ),
    call("extract_patches", PICTURES, size=(3, 2), padding="same"),
    call("extract_patches_3d", normal(1, 4, 4, 2, 2), size=2),
    call("reconstruct_patches", normal(1, 2, 3, 8), size=(2, 2), output_size=(4, 6)),
    call("pad_images", PICTURES, top_padding=1, left_padding=2, target_height=9, target_width=9),
    call("crop_images", PICTURES, top_cropping=1, left_cropping=2, target_height=3, target_width=3),
    call("ssim", PICTURES, PICTURES[::-1], filter_size=3),
]

WRONG = [
    call("glu", normal(2, 3)),
    call("softmax", normal(2, 3), axis=2),
    call("conv", PICTURES, normal(2, 2, 2, 4)),
    call("conv", PICTURES, normal(8, 2, 3, 4)),
    call("depthwise_conv", PICTURES, normal(2, 2, 4, 1)),
    call("conv_transpose", PICTURES, normal(2, 2, 3, 4)),
    call("max_pool", PICTURES, pool_size=2, padding="full"),
    call("adaptive_max_pool", normal(2, 3), output_size=1),
    call("binary_crossentropy", unit(3), unit(3, 1)),
    call("categorical_crossentropy", unit(3, 2), unit(3, 4)),
    call("sparse_categorical_crossentropy", ints(0, 1), unit(3, 4)),
    call("psnr", unit(2), unit(3), max_val=1),
    call("dot_product_attention", QUERY[0], KEYS[0], KEYS[0]),
    call("ctc_decode", SPELLED[1], SPELLED[3], strategy="best"),
    call("rgb_to_grayscale", unit(4, 4, 2)),
    call("rgb_to_hsv", np.zeros((4, 4, 3), "uint8")),
    call("hsv_to_rgb", unit(4, 3)),
    call("resize", PICTURES, size=(2, 2), interpolation="area"),
    call("affine_transform", PICTURES, unit(2, 6)),
    call("affine_transform", PICTURES, TRANSFORMS, fill_mode="edge"),
    call("perspective_transform", PICTURES, CORNERS, CORNERS[:3]),
    call("map_coordinates", unit(3, 3), unit(2, 4), order=2),
]
