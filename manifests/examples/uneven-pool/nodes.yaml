# Four hosts. They report no usage, so each one's load is its spec.reserved plus its workloads' usage.
apiVersion: trimtab.dev/v1alpha1
kind: ComputeNode
metadata:
  name: pve1
spec:
  capacity: {cpu: 32, memory: 128Gi}
  reserved: {cpu: 1, memory: 4Gi}
---
apiVersion: trimtab.dev/v1alpha1
kind: ComputeNode
metadata:
  name: pve2
spec:
  capacity: {cpu: 32, memory: 128Gi}
  reserved: {cpu: 1, memory: 4Gi}
---
apiVersion: trimtab.dev/v1alpha1
kind: ComputeNode
metadata:
  name: pve3
spec:
  capacity: {cpu: 32, memory: 128Gi}
  reserved: {cpu: 1, memory: 4Gi}
---
apiVersion: trimtab.dev/v1alpha1
kind: ComputeNode
metadata:
  name: pve4
spec:
  capacity: {cpu: 16, memory: 64Gi}
  reserved: {cpu: 1, memory: 4Gi}
