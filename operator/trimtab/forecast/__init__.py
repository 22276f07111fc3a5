"""What a trace says of sizes and growth. It does no I/O and reads no clock.

The constants were chosen on the first two weeks of the traces in benchmarks/forecast.py, and tested on the next two.
"""
