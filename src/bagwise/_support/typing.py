"""Type aliases."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
# A 2-D NumPy array or a SciPy CSR matrix; SciPy ships no types that would say more.
Matrix: TypeAlias = Any
