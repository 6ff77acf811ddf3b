"""From a saved file back to a result."""

from .result import Result
from .screen import ScreenResult
from .storage import read_saved
from .writing import PathLike


def load(path: PathLike) -> Result:
    """Read a result that `Result.save` wrote, with this or an earlier release.

    It has all the tables, explanations, predictions, plots and exports of the original, but not the rows.
    """
    saved = read_saved(path)
    return (ScreenResult if saved.setup.method == "screen" else Result)(*saved)
