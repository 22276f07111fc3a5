# Three hosts. A driver for a real platform writes these objects itself.
apiVersion: trimtab.dev/v1alpha1
kind: ComputeNode
metadata:
  name: pve1
spec:
  capacity: {cpu: 16, memory: 64Gi}
---
apiVersion: trimtab.dev/v1alpha1
kind: ComputeNode
metadata:
  name: pve2
spec:
  capacity: {cpu: 16, memory: 64Gi}
---
apiVersion: trimtab.dev/v1alpha1
kind: ComputeNode
metadata:
  name: pve3
spec:
  capacity: {cpu: 16, memory: 64Gi}
