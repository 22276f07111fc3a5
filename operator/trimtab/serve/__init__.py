"""`trimtab serve`: a durable control plane, the operator and the drivers, on one machine."""
