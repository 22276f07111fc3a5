apiVersion: trimtab.dev/v1alpha1
kind: SchedulingPolicy
metadata:
  name: default
spec:
  rebalancing:
    mode: Recommend  # Moves wait for approval. With Auto, they run.
    holdSeconds: 5   # The default of 60 suits real load better.
