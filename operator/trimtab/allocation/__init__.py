"""What is allocated on a node: one allocator, and one file, for each kind."""
