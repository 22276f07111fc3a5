"""The operator process: kopf feeds each pool, and one loop for each pool decides and writes."""
