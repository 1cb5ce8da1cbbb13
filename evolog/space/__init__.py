"""What a search ranges over: parameters, and the space that they span."""

from evolog.space.choice import Choice
from evolog.space.numeric import Float, Int
from evolog.space.parameter import Coordinate, Parameter, Units
from evolog.space.space import Key, Point, Space

__all__ = ["Choice", "Coordinate", "Float", "Int", "Key", "Parameter", "Point", "Space", "Units"]
