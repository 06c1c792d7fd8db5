"""The draws of the random image layers, which the layer harness cannot compare with Keras's."""

import keras
import numpy as np
from harness import PLACEMENTS, assert_close, lockstep, normal
from keras import layers as L

IMAGES = normal(200, 5, 6, 2)


def predicted(folder, model, x, *options):
    model.save(folder / "model.keras")
    np.savez(folder / "x.npz", x=x)
    files = ["--data", folder / "x.npz", "--output", folder / "y.npy"]
    lockstep("predict", folder / "model.keras", *files, *options)
    return np.load(folder / "y.npy")


def augmented(folder, layer, x=IMAGES, *options):
    images = keras.Input(x.shape[1:])
    return predicted(folder, keras.Model(images, layer(images, training=True)), x, *options)


def assert_spans(values, low, high):
    expected = np.linspace(low, high, 5)
    np.testing.assert_allclose(
        np.quantile(values, [0, 0.25, 0.5, 0.75, 1]), expected, 0, 0.1 * (high - low)
    )
    assert low - 1e-4 <= values.min() and values.max() <= high + 1e-4


def test_about_half_of_the_images_get_the_flip_that_keras_gives(tmp_path):
    for mode in ["horizontal", "vertical", "horizontal_and_vertical"]:
        layer = L.RandomFlip(mode, seed=1)
        flipped = np.asarray(layer.transform_images(IMAGES, {"flips": np.array(True)}))
        ours = augmented(tmp_path, layer)
        is_flipped = (ours != IMAGES).any((1, 2, 3), keepdims=True)
        np.testing.assert_array_equal(ours, np.where(is_flipped, flipped, IMAGES))
        assert 75 < is_flipped.sum() < 125


def test_draws_fill_their_ranges(tmp_path):
    """Each pixel holds its own row and column, so it shows where it came from."""
    places = np.tile(np.moveaxis(np.mgrid[-4:5, -4:5], 0, -1).astype("float32"), (200, 1, 1, 1))
    turned = augmented(tmp_path, L.RandomRotation(0.1, seed=1), places)[:, 4, 5]
    assert_spans(np.arctan2(*turned.T) / (2 * np.pi), -0.1, 0.1)
    zoomed = augmented(tmp_path, L.RandomZoom((-0.5, 0.2), seed=1), places)[:, 5, 5]
    assert_spans(zoomed, 0.5, 1.2)
    assert_close(*zoomed.T)
    moved = augmented(tmp_path, L.RandomTranslation(0.2, (0, 0.3), seed=1), places)[:, 4, 4] / -9
    assert_spans(moved[:, 0], -0.2, 0.2)
    assert_spans(moved[:, 1], 0, 0.3)
    assert abs(np.corrcoef(moved.T)[0, 1]) < 0.25
    assert_spans(
        augmented(tmp_path, L.RandomContrast((0.2, 0.5), (-9, 9), 1), places)[:, 5, 5], 0.8, 1.5
    )
    assert_spans(augmented(tmp_path, L.RandomBrightness(0.2, (-5, 5), 1), places)[:, 4, 4], -2, 2)


def test_a_crop_lies_anywhere_in_training_and_outside_it_in_the_middle(tmp_path):
    layer = L.RandomCrop(3, 3, seed=1)
    windows = np.lib.stride_tricks.sliding_window_view(IMAGES, (3, 3), (1, 2))
    crops = np.moveaxis(augmented(tmp_path, layer, IMAGES, "--batch-size", 2), -1, 1)
    matches = (windows == crops[:, None, None]).all((3, 4, 5))
    assert (matches.sum((1, 2)) == 1).all() and matches.any(0).all()

    small = IMAGES[:, :2, :2]
    assert_close(augmented(tmp_path, layer, small), layer(small, training=True))

    # Keras documents this, and 3.16 leaves the images as they are.
    ours = predicted(tmp_path, keras.Sequential([keras.Input((5, 6, 2)), layer]), IMAGES)
    assert_close(ours, L.Resizing(3, 3, crop_to_aspect_ratio=True)(IMAGES))


def test_every_placement_draws_the_same(tmp_path):
    layers = [L.RandomFlip(seed=1), L.RandomRotation(0.2, seed=2), L.RandomCrop(3, 4, seed=3)]
    first, *others = [
        augmented(tmp_path, keras.Sequential(layers), IMAGES[:11], "--batch-size", 4, *placement)
        for placement in PLACEMENTS
    ]
    for other in others:
        assert_close(other, first)
