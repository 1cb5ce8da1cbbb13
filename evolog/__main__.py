"""`python -m evolog`."""

from evolog.cli import main

main()
