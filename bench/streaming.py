"""Trains on some streamed data and on ten times as much, and compares the time and the memory.

    python streaming.py PATH/TO/lockstep [FORMAT...]

`./dev bench streaming` runs it. Each figure is the least of ROUNDS runs of one shuffled epoch, for
the whole process. It needs about 1.5 GB of temporary disk. Exits 1 past a bar.
"""

import gzip
import os
import random
import struct
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Callable
from pathlib import Path

ROUNDS = int(os.environ.get("ROUNDS", 3))
MOST_TIME, MOST_MEMORY = 12.0, 1.2
SIDE, CLASSES = 16, 10
WIDTH = SIDE * SIDE * 3

# A child's peak memory starts at its parent's, so this process imports nothing large.
MAKE_MODEL = f"""
import sys, keras
from keras import layers
model = keras.Sequential([keras.Input(({SIDE}, {SIDE}, 3)), layers.Flatten(),
    layers.Rescaling(1 / 255), layers.Dense(64, "relu"), layers.Dense({CLASSES}, "softmax")])
model.compile("adam", "sparse_categorical_crossentropy")
model.save(sys.argv[1])

# For the table of texts. None of its layers is adapted.
town, user, note = (keras.Input((1,), dtype="string", name=n) for n in ("town", "user", "note"))
income = keras.Input((1,), name="income")
words = layers.TextVectorization(2000, output_sequence_length=12)(note)
parts = [layers.StringLookup(64, output_mode="one_hot", pad_to_max_tokens=True)(town),
    layers.Hashing(32, output_mode="one_hot")(user), layers.Normalization()(income),
    layers.GlobalAveragePooling1D()(layers.Embedding(2000, 8)(words))]
scores = layers.Dense(2, "softmax")(layers.Dense(32, "relu")(layers.Concatenate()(parts)))
model = keras.Model([town, user, note, income], scores)
model.compile("adam", "sparse_categorical_crossentropy")
model.save(sys.argv[2])
"""

# Each file repeats these hundred examples.
BLOCK = [(random.Random(i).randbytes(WIDTH), i % CLASSES) for i in range(100)]


def write_repeated(path: Path, head: bytes, block: bytes, rows: int) -> None:
    with path.open("wb") as file:
        file.write(head)
        for _ in range(rows // len(BLOCK)):
            file.write(block)


def floats(pixels: bytes) -> bytes:
    return struct.pack(f"<{WIDTH}f", *pixels)


def write_npy(folder: Path, rows: int) -> list[str]:
    x = b"".join(floats(pixels) for pixels, _ in BLOCK)
    y = bytes(label for _, label in BLOCK)
    for name, dtype, shape, block in ("x", "<f4", (SIDE, SIDE, 3), x), ("y", "|u1", (), y):
        fields = {"descr": dtype, "fortran_order": False, "shape": (rows, *shape)}
        head = b"\x93NUMPY\1\0\x76\0" + f"{fields!s:117}\n".encode()
        write_repeated(folder / f"{name}.npy", head, block, rows)
    return [str(folder)]


def write_csv(folder: Path, rows: int) -> list[str]:
    head = "".join(f"p{i}," for i in range(WIDTH)) + "y\n"
    block = "".join(",".join(map(str, x)) + f",class {y}\n" for x, y in BLOCK)
    write_repeated(folder / "table.csv", head.encode(), block.encode(), rows)
    return [str(folder / "table.csv"), "--target", "y"]


def write_texts(folder: Path, rows: int) -> list[str]:
    """Every user is another, and one income in ten is missing."""
    draw = random.Random(0)
    words = [f"Wörd{i}," for i in range(5000)]
    with (folder / "table.csv").open("w", encoding="utf-8") as file:
        file.write("town,user,note,income,y\n")
        for row in range(rows):
            note = " ".join(draw.choices(words, k=8))
            income = draw.randrange(100_000) if row % 10 else ""
            file.write(f'town {row % 50},u{row},"{note}",{income},{draw.choice("ab")}\n')
    return [str(folder / "table.csv"), "--target", "y", "--missing-value", "median"]


def with_checksum(content: bytes) -> bytes:
    crc = 0xFFFFFFFF
    for byte in content:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    crc ^= 0xFFFFFFFF
    return content + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def field(number: int, content: bytes) -> bytes:
    size = len(content)
    return (
        bytes([number << 3 | 2, *([size] if size < 128 else [size & 127 | 128, size >> 7])])
        + content
    )


def write_tfrecords(folder: Path, rows: int, pack: Callable[[bytes], bytes] = bytes) -> list[str]:
    block = b""
    for pixels, label in BLOCK:
        lists = {b"x": field(2, field(1, floats(pixels))), b"y": field(3, field(1, bytes([label])))}
        entries = (field(1, field(1, name) + field(2, values)) for name, values in lists.items())
        example = field(1, b"".join(entries))
        block += with_checksum(struct.pack("<Q", len(example))) + with_checksum(example)
    for shard in range(4):
        write_repeated(folder / f"{shard}.tfrecord", b"", pack(block), rows // 4)
    return [str(folder / "*.tfrecord")]


def write_images(folder: Path, rows: int) -> list[str]:
    for index, (pixels, label) in enumerate(BLOCK):
        lines = (
            b"".join(b"\0" + pixels[i : i + SIDE * 3] * 4 for i in range(0, WIDTH, SIDE * 3)) * 4
        )
        header = b"IHDR" + struct.pack(">IIBBBBB", 4 * SIDE, 4 * SIDE, 8, 2, 0, 0, 0)
        png = b"\x89PNG\r\n\x1a\n" + b"".join(
            struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
            for chunk in (header, b"IDAT" + zlib.compress(lines), b"IEND")
        )
        (folder / str(label)).mkdir(exist_ok=True)
        for row in range(index, rows, len(BLOCK)):
            (folder / str(label) / f"{row}.png").write_bytes(png)
    return [str(folder)]


# Format: (its writer, the rows of the smaller run).
FORMATS: dict[str, tuple[Callable[[Path, int], list[str]], int]] = {
    "npy": (write_npy, 20_000),
    "csv": (write_csv, 20_000),
    "csv-texts": (write_texts, 100_000),
    "tfrecord": (write_tfrecords, 20_000),
    "tfrecord-gzip": (lambda folder, rows: write_tfrecords(folder, rows, gzip.compress), 20_000),
    "images": (write_images, 5_000),
}


def measure(command: list[str]) -> tuple[float, float]:
    """CPU seconds, which other jobs disturb little, and the peak resident megabytes."""
    process = subprocess.Popen(command)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {' '.join(command)}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main(program: str, *names: str) -> int:
    met = []
    with tempfile.TemporaryDirectory() as scratch:
        model, text_model = f"{scratch}/model.keras", f"{scratch}/text.keras"
        env = os.environ | {"KERAS_BACKEND": "tensorflow"}
        make = [sys.executable, "-c", MAKE_MODEL, model, text_model]
        subprocess.run(make, env=env, check=True, capture_output=True)
        train = [program, "train", "--output", f"{scratch}/trained.keras", "--verbose", "0"]
        train += ["--threads", "1", "--batch-size", "128"]
        for name in names or FORMATS:
            write, rows = FORMATS[name]
            figures = []
            for count in rows, 10 * rows:
                with tempfile.TemporaryDirectory() as folder:
                    chosen = text_model if write is write_texts else model
                    command = [*train, chosen, "--data", *write(Path(folder), count)]
                    runs = [measure(command) for _ in range(ROUNDS)]
                figures.append([min(side) for side in zip(*runs, strict=True)])
            (time, memory), (more_time, more_memory) = figures
            print(
                f"{name:14} {rows:6} rows: {time:5.2f} s {memory:5.1f} MB;"
                f" ten times: {more_time:5.2f} s {more_memory:5.1f} MB;"
                f" {more_time / time:4.1f}x the time, {more_memory / memory:.2f}x the memory",
                flush=True,
            )
            met.append(more_time / time <= MOST_TIME and more_memory / memory < MOST_MEMORY)
    return not all(met)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
