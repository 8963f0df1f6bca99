"""The numpy arrays that cross between layers."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

GOOD, BAD, THROTTLED, OTHER = range(4)
Attempts = NDArray[np.void]
ATTEMPT = np.dtype(
    [
        ("serial", "i8"),
        ("job", "i4"),
        ("lane", "i4"),
        ("slot", "i4"),
        ("started", "f8"),
        ("waited", "f4"),
        ("first_byte", "f4"),  # from its start; negative if there was none
        ("took", "f4"),
        ("backoff", "f4"),
        ("tokens", "i4"),
        ("result", "u1"),
    ]
)
