"""Figures that pyplot knows nothing of, and names drawn as they are spelt."""

from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from math import ceil
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

VERBATIM: dict[str, Any] = {"parse_math": False, "usetex": False}
"""Text properties under which `$5 to $10` is not taken for a formula."""

Result = TypeVar("Result")

MAX_NAMED = 200
MAX_NAME_LENGTH = 32
INCHES_PER_NAME = 0.16


def require_matplotlib() -> None:
    if find_spec("matplotlib") is None:
        raise ImportError("Plots need matplotlib. First run: pip install 'jmlcc[plots]'")


def new_figure(width: float, height: float) -> "Figure":
    require_matplotlib()
    from matplotlib.figure import Figure

    return Figure((width, height), layout="constrained")


def look(place: int) -> dict[str, Any]:
    """A colour and a marker. The ten colours repeat, but not with the same markers."""
    return {"color": f"C{place % 10}", "marker": "os^Dv<>"[place % 7]}


def by_name(values: Result | Mapping[str, Result]) -> dict[str, Result]:
    """Several methods' results, or one with an empty name."""
    if not isinstance(values, Mapping):
        return {"": values}
    if not values:
        raise ValueError("There is nothing to draw: give the results of at least one method.")
    return {str(name): value for name, value in values.items()}


def add_legend(owner: "Axes | Figure", entries: Mapping[str, "Artist"], **options: Any) -> None:
    legend = owner.legend(list(entries.values()), list(entries), frameon=False, **options)
    for text in legend.get_texts():
        text.set(**VERBATIM)


def height_for(n_labels: int) -> float:
    """The inches that a list of labels takes."""
    return INCHES_PER_NAME * min(n_labels, MAX_NAMED)


def name_rows(axes: "Axes", names: Sequence[str]) -> None:
    """List labels down the side, from the top. Of very many, only every so many are named."""
    rows = range(0, len(names), ceil(len(names) / MAX_NAMED))
    axes.set_yticks(rows, [_shortened(names[row]) for row in rows], fontsize=8, **VERBATIM)
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)


def count_along(axes: "Axes") -> None:
    """Tick the horizontal axis at whole numbers only."""
    axes.locator_params(axis="x", integer=True, min_n_ticks=1)


def _shortened(name: str) -> str:
    """Long names often share their start, so the middle goes."""
    name = " ".join(name.split())
    half = MAX_NAME_LENGTH // 2
    return name if len(name) <= MAX_NAME_LENGTH else f"{name[: half - 1]}…{name[-half:]}"
