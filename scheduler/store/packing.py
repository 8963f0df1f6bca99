"""Arrays of records as compact blobs, which say what fields they have.

The bytes go plane by plane: the first byte of every record, then the second, and so on. Most
planes are then constant or nearly so, and the quickest compression does well on them.
"""

import json
import zlib

import numpy as np
from numpy.typing import NDArray

Records = NDArray[np.void]


def pack(records: Records) -> bytes:
    kind = records.dtype
    planes = np.ascontiguousarray(records).view(np.uint8).reshape(len(records), kind.itemsize).T
    packer = zlib.compressobj(1, strategy=zlib.Z_RLE)
    fields = json.dumps(kind.descr, separators=(",", ":")).encode()
    return b"".join([fields, b"\n", packer.compress(planes.copy().data), packer.flush()])


def unpack(blob: bytes, wanted: np.dtype[np.void]) -> Records:
    """Fields that are not wanted are passed over. Raises ValueError for a damaged blob."""
    fields, _, packed = blob.partition(b"\n")
    try:
        kind = np.dtype([tuple(field) for field in json.loads(fields)])
        planes = np.frombuffer(zlib.decompress(packed), np.uint8).reshape(kind.itemsize, -1)
        stored = planes.T.copy().view(kind).ravel()
    except (zlib.error, TypeError) as error:
        raise ValueError(error) from None
    records = unmeasured(len(stored), wanted)
    for name in {*(wanted.names or ())} & {*(kind.names or ())}:
        records[name] = stored[name]
    return records


def unmeasured(count: int, kind: np.dtype[np.void]) -> Records:
    """Their times are NaN, and their counts -1."""
    records = np.zeros(count, kind)
    for name in kind.names or ():
        records[name] = {"f": np.nan, "i": -1}.get(kind[name].kind, 0)
    return records
