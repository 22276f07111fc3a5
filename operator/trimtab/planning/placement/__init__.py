"""Finding a node for new workloads and replicas, and counting how many more would fit."""
