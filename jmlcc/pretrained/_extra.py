"""The optional libraries, which are imported only where they are used."""

from importlib.util import find_spec


def require(*libraries: str) -> None:
    """Refuse to go on without them."""
    if missing := [name for name in libraries if find_spec(name) is None]:
        raise ImportError(
            f"A pretrained encoder needs {', '.join(missing)}. "
            "First run: pip install 'jmlcc[pretrained]'"
        )
