"""What a search ranges over: parameters, and the space that they span."""

from evolog.space.choice import Choice
from evolog.space.layout import Point, Row
from evolog.space.numeric import Float, Int
from evolog.space.parameter import Coordinate, Parameter, Scalar, Units
from evolog.space.permutation import Permutation
from evolog.space.shares import Shares
from evolog.space.space import Key, Space
from evolog.space.vector import Vector

__all__ = [
    "Choice",
    "Coordinate",
    "Float",
    "Int",
    "Key",
    "Parameter",
    "Permutation",
    "Point",
    "Row",
    "Scalar",
    "Shares",
    "Space",
    "Units",
    "Vector",
]
