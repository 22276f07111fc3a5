"""The simulated state of a pool, on which placements and moves are tried."""
