"""The usage model: who is where and who uses what, as numpy arrays."""
