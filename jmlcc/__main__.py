"""`python -m jmlcc` is the `jmlcc` command."""

from .cli import main

main()
