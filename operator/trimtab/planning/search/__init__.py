"""Ways to find moves. They ask the constraints what is allowed, and are told by a goal what for."""
