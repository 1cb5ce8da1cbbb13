"""How a command crosses between processes. Both the caller (`remote`) and the holder use this.

    command -> wire -> Transport -> channel or HTTP -> Session.respond -> wire -> answer

`wire` spells commands, answers and errors as JSON, and `marks` the values that JSON lacks.
A `transport` carries those bytes. On one machine they go through the holder's `channel`.
"""
