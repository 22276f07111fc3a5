"""Things that are given out on a node: one allocator, and one file, for each kind."""
