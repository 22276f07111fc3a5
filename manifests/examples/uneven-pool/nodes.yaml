# Four hosts. Without samples of their own, each carries its reserve and its workloads' samples.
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
