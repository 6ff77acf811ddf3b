"""Array types shared by all packages.

Every square matrix of directed relations is indexed ``[effect, cause]``, as B is in ``x = Bx + e``.
"""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Floats: TypeAlias = NDArray[Any]
Ints: TypeAlias = NDArray[Any]
# NumPy's own annotations let a reduction such as ``any(axis)`` return a scalar, so a mask is left untyped.
Mask: TypeAlias = Any
