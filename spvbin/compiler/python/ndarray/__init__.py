"""NumPy's functions, methods and operators, as tables of handlers. Each takes the writer and the call's arguments.

| File | Job |
| --- | --- |
| `elementwise`, `ufuncs` | ufuncs on arrays, and on one element |
| `reductions`, `products` | sums, statistics and scans; contractions |
| `creation`, `joining` | new arrays |
| `views`, `indexing`, `masks` | views and shapes; assignment, gathers and scatters; what a mask selects |
| `conversion` | arrays, dtypes and axes from a call's arguments |
| `forms` | the map and the fold that all of those emit |
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from spvbin.compiler.python.ndarray import creation, elementwise, indexing, joining, products, reductions, views
from spvbin.compiler.python.values import NO_COMPLEX

_TOPICS = {
    "Elementwise": elementwise,
    "Reductions and scans": reductions,
    "Products": products,
    "New arrays": creation,
    "Joining": joining,
    "Views and shapes": views,
    "Indexing": indexing,
}

BY_TOPIC: dict[str, dict[object, Callable[..., object]]] = {name: file.FUNCTIONS for name, file in _TOPICS.items()}
FUNCTIONS = {function: handler for table in BY_TOPIC.values() for function, handler in table.items()}
METHODS: dict[str, Callable[..., object]] = {n: h for file in _TOPICS.values() for n, h in file.METHODS.items()}
ATTRIBUTES = views.ATTRIBUTES

_MASK = "keep a mask, and write np.where(mask, x, y) or a loop"
_COUNT = "count with np.add.at(counts, values, 1), into an array of a fixed size"
_SIZED_BY_DATA = {
    **dict.fromkeys(("nonzero", "flatnonzero", "argwhere", "compress", "extract", "trim_zeros", "delete"), _MASK),
    **dict.fromkeys(("unique", "bincount"), _COUNT),
}
_OUT_OF_SCOPE = {
    "numpy.random": "a kernel has no random numbers; draw them outside, and pass them in as an array",
    "numpy.linalg": "of np.linalg, a kernel has only norm(); call this outside, or write it with loops and `@`",
    "numpy.fft": NO_COMPLEX,
}


def refusal(function: object) -> str | None:
    """Why a function of NumPy's, or an array's method of this name, has no handler."""
    name = function if isinstance(function, str) else getattr(function, "__name__", "")
    if name in _SIZED_BY_DATA and (isinstance(function, str) or function is getattr(np, name)):
        return f"the size of what {name}() gives depends on data; {_SIZED_BY_DATA[name]}"
    homes = getattr(function, "__module__", None), type(getattr(function, "__self__", None)).__module__
    return next((why for home, why in _OUT_OF_SCOPE.items() if any(str(own).startswith(home) for own in homes)), None)
