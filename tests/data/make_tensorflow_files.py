"""Writes TFRecords and images into a folder, and what TensorFlow reads from them.

It runs in a process of its own, which keeps TensorFlow out of the tests' process.
"""

import io
import os
import struct
import sys
import zlib
from pathlib import Path

os.environ["KERAS_BACKEND"] = "tensorflow"

import keras
import numpy as np
import tensorflow as tf
from PIL import Image

rng = np.random.default_rng(0)
folder = Path(sys.argv[1])
expected = {}


def pixels(*shape, limit=256):
    return rng.integers(0, limit, shape).astype("uint8" if limit <= 256 else "uint16")


def png(rows, width, depth, colour, *chunks):
    header = struct.pack(">IIBBBBB", width, len(rows), depth, colour, 0, 0, 0)
    data = zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows))
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in (b"IHDR" + header, *chunks, b"IDAT" + data, b"IEND")
    )


def cmyk_jpeg(inks, adobe):
    """One flat block of 8 by 8 pixels, which TensorFlow cannot write."""

    def segment(marker, body):
        return bytes([255, marker]) + struct.pack(">H", len(body) + 2) + body

    bits = ""
    for level in (ink - 128 for ink in inks):
        size = abs(level).bit_length()
        bits += f"{size:04b}{level if level > 0 else level + 2**size - 1:0{size}b}0"
    bits += "1" * (-len(bits) % 8)
    return b"".join(
        [
            b"\xff\xd8",
            segment(0xEE, b"Adobe\0\x64\0\0\0\0\0") if adobe else b"",
            segment(0xDB, bytes([0] + [8] * 64)),
            segment(0xC0, bytes([8, 0, 8, 0, 8, 4, 1, 17, 0, 2, 17, 0, 3, 17, 0, 4, 17, 0])),
            segment(0xC4, bytes([0, 0, 0, 0, 12] + [0] * 12 + list(range(12)))),
            segment(0xC4, bytes([16, 1] + [0] * 16)),
            segment(0xDA, bytes([4, 1, 0, 2, 0, 3, 0, 4, 0, 0, 63, 0])),
            int(bits, 2).to_bytes(len(bits) // 8, "big").replace(b"\xff", b"\xff\0"),
            b"\xff\xd9",
        ]
    )


def encoded(encode, *shape, limit=256, **options):
    return encode(pixels(*shape, limit=limit), **options).numpy()


palette = b"PLTE" + pixels(16, 3).tobytes()
PNGS = {
    "dog/rgb.png": encoded(tf.io.encode_png, 23, 31, 3),
    "dog/Exact.PNG": encoded(tf.io.encode_png, 10, 12, 3),
    "dog/more/grey.png": encoded(tf.io.encode_png, 4, 5, 1),
    "dog/rgba.png": encoded(tf.io.encode_png, 9, 40, 4),
    "cat/grey_alpha.png": encoded(tf.io.encode_png, 7, 7, 2),
    "cat/deep.png": encoded(tf.io.encode_png, 11, 6, 3, limit=65536),
    "cat/clear_palette.png": png(pixels(6, 8, limit=16), 8, 8, 3, palette, b"tRNS\0\x80"),
}
# TensorFlow gives these an alpha of 15 and 1, not 255, so they stay out of the set with alpha.
SHALLOW = {
    "cat/palette.png": png(pixels(6, 4), 8, 4, 3, palette),
    "cat/one_bit.png": png(pixels(5, 2), 16, 1, 0),
}
JPEGS = {
    "ant/colour.jpg": encoded(tf.io.encode_jpeg, 33, 47, 3),
    "ant/grey.jpeg": encoded(tf.io.encode_jpeg, 20, 9, 1),
    "ant/progressive.jpg": encoded(tf.io.encode_jpeg, 17, 30, 3, progressive=True),
}
INKS = {f"bee/{i}.jpg": cmyk_jpeg([200, 30, 150, 90], adobe=i) for i in (0, 1)}
PLAIN = PNGS | SHALLOW | JPEGS
for mode, images in {"rgb": PLAIN | INKS, "grayscale": PLAIN, "rgba": PNGS}.items():
    for name, content in images.items():
        (folder / mode / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / mode / name).write_bytes(content)
    dataset = keras.utils.image_dataset_from_directory(
        folder / mode, color_mode=mode, image_size=(10, 12), batch_size=99, shuffle=False
    )
    expected[mode], expected[f"{mode}_labels"] = next(iter(dataset))


def saved(kind, *frames, mode="RGB", **options):
    first, *others = (Image.fromarray(frame).convert(mode) for frame in frames)
    file = io.BytesIO()
    first.save(file, kind, save_all=bool(others), append_images=others, **options)
    return file.getvalue()


# None has the ending of its format. TensorFlow paints the rest of a JPEG that ends early grey.
OTHERS = {
    "0.png": saved("BMP", pixels(21, 13, 3)),
    "1.jpg": saved("BMP", pixels(9, 7, 3), mode="P"),
    "2": saved("BMP", pixels(5, 6, 4), mode="RGBA"),
    "3.txt": saved("GIF", pixels(21, 19, 3), interlace=True),
    "4.bmp": saved("GIF", pixels(8, 9, 3), pixels(8, 9, 3), mode="P", transparency=0),
    "5.jpg": saved("WEBP", pixels(20, 14, 3), lossless=True),
    "6.gif": saved("WEBP", pixels(20, 14, 3)),
    "7.png": JPEGS["ant/colour.jpg"][:-500] + b"\xff\xd9",
}
(folder / "others").mkdir()
for name, content in OTHERS.items():
    (folder / "others" / name).write_bytes(content)
decoded = [tf.io.decode_image(content, 3, expand_animations=False) for content in OTHERS.values()]
# TensorFlow takes the indices of a BMP's palette for grey levels.
decoded[1] = np.array(Image.open(folder / "others/1.jpg").convert("RGB"))
expected["others"] = [tf.image.resize(image, (10, 12)) for image in decoded]


def feature(value):
    if isinstance(value, bytes):
        return tf.train.Feature(bytes_list=tf.train.BytesList(value=[value]))
    if value.dtype.kind == "f":
        return tf.train.Feature(float_list=tf.train.FloatList(value=value.ravel()))
    return tf.train.Feature(int64_list=tf.train.Int64List(value=value.ravel()))


ROWS = 23
expected |= {
    "x": rng.normal(size=(ROWS, 2, 3)).astype("float32"),
    "y": rng.integers(0, 3, ROWS),
    "sample_weight": rng.random(ROWS).astype("float32"),
    "wide": rng.integers(-(2**40), 2**40, (ROWS, 2, 3)),
    "raw": pixels(ROWS, 2, 3),
    "tensor": rng.normal(size=(ROWS, 2, 3)),
    "picture": pixels(ROWS, 2, 3),
}
for compression in ("", "GZIP", "ZLIB"):
    for shard, rows in enumerate(np.split(np.arange(ROWS), [0, 9, 10])):
        with tf.io.TFRecordWriter(
            str(folder / f"records{compression}-{shard}"), compression
        ) as out:
            for row in rows:
                values = {name: expected[name][row] for name in ("x", "y", "sample_weight", "wide")}
                values["raw"] = expected["raw"][row].tobytes()
                values["tensor"] = tf.io.serialize_tensor(expected["tensor"][row]).numpy()
                values["picture"] = tf.io.encode_png(expected["picture"][row, ..., None]).numpy()
                values["tokens"] = np.arange(1, row % 4 + 2)
                features = tf.train.Features(feature={k: feature(v) for k, v in values.items()})
                out.write(tf.train.Example(features=features).SerializeToString())


def write_examples(name, rows, options=None):
    with tf.io.TFRecordWriter(str(folder / name), options) as out:
        for row in rows:
            features = tf.train.Features(feature={k: feature(v) for k, v in row.items()})
            out.write(tf.train.Example(features=features).SerializeToString())


for level, window in [(0, 15), (1, 9), (5, 12), (9, 15)]:
    options = tf.io.TFRecordOptions("ZLIB", compression_level=level, window_bits=window)
    write_examples(f"zlib{level}", ({"x": row} for row in expected["x"]), options)
raw = zip(expected["x"], expected["y"].astype("int16"), strict=True)
write_examples("bytes", ({"x": x.tobytes(), "y": y.tobytes()} for x, y in raw))
in_order = np.argsort(expected["y"])
for shard, rows in enumerate(np.array_split(in_order, 2)):
    examples = ({"x": expected["x"][i], "y": expected["y"][i]} for i in rows)
    write_examples(f"sorted-{shard}", examples, "GZIP" if shard else "")
pictures = [PNGS["dog/rgb.png"]] * 30 + [PNGS["dog/rgb.png"][:-200]]
write_examples("damaged", ({"image": png, "label": np.array(0)} for png in pictures))
np.savez(folder / "expected.npz", **expected)
