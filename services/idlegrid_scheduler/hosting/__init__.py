"""Jobs that other grids send here: the policy for them, and the room that they are told of."""
