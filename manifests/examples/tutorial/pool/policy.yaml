apiVersion: trimtab.dev/v1alpha1
kind: SchedulingPolicy
metadata:
  name: default
spec:
  rebalancing:
    mode: Recommend
    # These waits keep a real pool calm. They are off so that the tutorial is quick: on real hosts, leave them out.
    holdSeconds: 0
    cooldownSeconds: 0
  usage:
    settleSeconds: 0
