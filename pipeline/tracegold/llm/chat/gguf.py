"""The digest and quantization of a model file. Hashing gigabytes is slow, so it is done once for each file."""

import hashlib
import json
import os
import re
import struct
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from tracegold.util import events, files, jsontext

# llama_ftype in llama.h.
FILE_TYPES = {
    0: "F32", 1: "F16", 2: "Q4_0", 3: "Q4_1", 7: "Q8_0", 8: "Q5_0", 9: "Q5_1", 10: "Q2_K", 11: "Q3_K_S",
    12: "Q3_K_M", 13: "Q3_K_L", 14: "Q4_K_S", 15: "Q4_K_M", 16: "Q5_K_S", 17: "Q5_K_M", 18: "Q6_K",
    19: "IQ2_XXS", 20: "IQ2_XS", 21: "Q2_K_S", 22: "IQ3_XS", 23: "IQ3_XXS", 24: "IQ1_S", 25: "IQ4_NL",
    26: "IQ3_S", 27: "IQ3_M", 28: "IQ2_S", 29: "IQ2_M", 30: "IQ4_XS", 31: "IQ1_M", 32: "BF16", 36: "TQ1_0",
    37: "TQ2_0", 38: "MXFP4_MOE", 39: "NVFP4", 40: "Q1_0",
}  # fmt: skip
WIDTHS = {0: 1, 1: 1, 2: 2, 3: 2, 4: 4, 5: 4, 6: 4, 7: 1, 10: 8, 11: 8, 12: 8}
STRING, ARRAY = 8, 9
FIRST_PART = re.compile(r"-00001-of-(\d{5})\.gguf$")


def examine(path: Path, root: Path) -> tuple[str, str | None]:
    """SHA-256 and quantization. A model in several files gets the hash of all of them, joined in order.

    The result is kept in the private folder of the project at `root`.
    """
    parts = [path]
    if split := FIRST_PART.search(path.name):
        stem = path.name[: split.start()]
        total = split[1]
        parts = [path.with_name(f"{stem}-{number + 1:05}-of-{total}.gguf") for number in range(int(total))]
    stats = [part.stat() for part in parts]
    key = jsontext.digest([str(path.resolve()), [(s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in stats]])
    memo = files.private_dir(root) / "models" / f"{key}.json"
    if not memo.exists():
        if sum(stat.st_size for stat in stats) > 2**30:
            events.note(f"Hashing {path.name}, which is done only once.")
        digest = hashlib.sha256()
        for part in parts:
            with part.open("rb") as file:
                hashlib.file_digest(file, lambda: digest)
        files.write_atomically(memo, json.dumps([digest.hexdigest(), _quantization(path)]).encode())
    sha256, quantization = json.loads(memo.read_bytes())
    return sha256, quantization


def _quantization(path: Path) -> str | None:
    # Without a header that we can read, the digest still says which file it was.
    with path.open("rb") as file, suppress(struct.error, KeyError, ValueError):
        magic, _version, _tensors, entries = struct.unpack("<4sIQQ", file.read(24))
        for _ in range(entries if magic == b"GGUF" else 0):
            key = file.read(min(_number(file, "<Q"), 2**16))
            kind = _number(file, "<I")
            if key == b"general.file_type":
                return FILE_TYPES.get(_number(file, "<I"))
            _skip(file, kind)
    return None


def _number(file: BinaryIO, layout: str) -> int:
    return int(struct.unpack(layout, file.read(struct.calcsize(layout)))[0])


def _skip(file: BinaryIO, kind: int) -> None:
    kind, count = (_number(file, "<I"), _number(file, "<Q")) if kind == ARRAY else (kind, 1)
    if kind != STRING:
        file.seek(WIDTHS[kind] * count, os.SEEK_CUR)
        return
    for _ in range(count):
        file.seek(_number(file, "<Q"), os.SEEK_CUR)
