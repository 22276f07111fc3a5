# Two hosts with two NUMA nodes each, and a set of pinned replicas. They have a namespace, and so a pool, of their own.
apiVersion: v1
kind: Namespace
metadata:
  name: pinned
---
apiVersion: trimtab.dev/v1alpha1
kind: ComputeNode
metadata:
  name: box1
  namespace: pinned
spec:
  capacity: {cpu: 16, memory: 64Gi, example.com/bandwidth: 10G}
  reserved: {memoryPercent: 20}
  topology:
    reservedCpus: "0"
    numa: [{cpus: "0-7"}, {cpus: "8-15"}]
---
apiVersion: trimtab.dev/v1alpha1
kind: ComputeNode
metadata:
  name: box2
  namespace: pinned
spec:
  capacity: {cpu: 16, memory: 64Gi, example.com/bandwidth: 4G}
  reserved: {memoryPercent: 20}
  topology:
    reservedCpus: "0"
    numa: [{cpus: "0-7"}, {cpus: "8-15"}]
---
apiVersion: trimtab.dev/v1alpha1
kind: ComputeWorkloadSet
metadata:
  name: proxy
  namespace: pinned
spec:
  replicas: 5
  strategy: Auto
  template:
    metadata:
      labels: {app: proxy}
    spec:
      cpuPolicy: Pinned
      resources: {cpu: 1.5, memory: 4Gi, example.com/bandwidth: 1G}
