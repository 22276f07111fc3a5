# Each list of objects that a spec can have, with as little in its items as is allowed. The defaults fill the rest.
apiVersion: trimtab.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: default}
spec:
  placement:
    penalties:
      - percent: 10
        selector: &old {matchExpressions: [{key: old, operator: Exists}]}
    sliceMemory: [{memoryPerCore: 4Gi}]
  rebalancing:
    windows: [{days: [Sat]}]
    blackouts: [{days: [Sun]}]
  overrides:
    nodes: [{selector: *old, reserved: {}}]
    workloads: [{selector: *old}]
---
apiVersion: trimtab.dev/v1alpha1
kind: ComputeNode
metadata: {name: a}
spec:
  capacity: {cpu: 16, memory: 64Gi}
  topology:
    threadsPerCore: 2
    siblings: [{cpus: 0-15}]
    numa: [{cpus: 0-15}]
  gpus: [{address: "0000:41:00.0"}]
  storage:
    devices: [{name: ssd, capacity: 100Gi}]
    backends: [{name: local}]
  images: [{name: debian}]
  leave: {selector: {matchExpressions: [{key: old, operator: Exists}]}}
---
apiVersion: trimtab.dev/v1alpha1
kind: ComputeWorkload
metadata: {name: db}
spec:
  resources: {cpu: 0.5, memory: 1Gi}
  image: debian
  gpus: {count: 0}
  nodes: {prefer: {zone: [east]}}
  volumes: [{name: data, size: 1Gi}]
---
apiVersion: trimtab.dev/v1alpha1
kind: ComputeWorkloadSet
metadata: {name: web}
spec:
  template:
    spec:
      resources: {cpu: 1, memory: 1Gi}
      volumes: [{name: data, size: 1Gi}]
---
apiVersion: trimtab.dev/v1alpha1
kind: PlacementRule
metadata: {name: off-old}
spec:
  type: OffNodes
  workloads: {selector: {matchExpressions: [{key: new, operator: DoesNotExist}]}}
  nodes: {selector: {matchExpressions: [{key: old, operator: Exists}]}}
---
apiVersion: trimtab.dev/v1alpha1
kind: PlacementRule
metadata: {name: away-from-old}
spec:
  type: Apart
  workloads: {selector: {matchExpressions: [{key: new, operator: Exists}]}}
  awayFrom: {selector: {matchExpressions: [{key: old, operator: Exists}]}}
---
apiVersion: trimtab.dev/v1alpha1
kind: RollingMaintenance
metadata: {name: skipped}
spec:
  # It is healthy only once it has succeeded, so it has a node and nothing to do there.
  nodes: {selector: {matchExpressions: [{key: old, operator: DoesNotExist}]}}
  skip: [a]
  leave: {selector: {matchExpressions: [{key: new, operator: DoesNotExist}]}}
---
apiVersion: trimtab.dev/v1alpha1
kind: UsageReport
metadata: {name: a}
spec:
  workloads: [{name: db}]
