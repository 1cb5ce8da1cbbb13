"""Fingerprints: digests of all that can be seen of an objective, in named parts.

A fingerprint only raises the question whether the objective has changed. Evaluating known points
answers it (`engine/decide/identity.py`). So one that is too eager costs an evaluation, while one
that misses a change leaves a false best. When in doubt, this package includes.

`code` says what a function does and refers to, `data` takes values apart, `files` looks at the
disk, and `reader` walks from an objective through all three.
"""
