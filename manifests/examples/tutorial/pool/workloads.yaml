# Seven VMs, most of them on pve1. A driver for a real platform writes these objects itself.
apiVersion: trimtab.dev/v1alpha1
kind: ComputeWorkload
metadata:
  name: erp
spec:
  nodeName: pve1
  resources: {cpu: 4, memory: 16Gi}
  usage: {cpu: 3, memory: 14Gi}
---
apiVersion: trimtab.dev/v1alpha1
kind: ComputeWorkload
metadata:
  name: db
spec:
  nodeName: pve1
  resources: {cpu: 4, memory: 16Gi}
  usage: {cpu: 3, memory: 13Gi}
---
apiVersion: trimtab.dev/v1alpha1
kind: ComputeWorkload
metadata:
  name: ci
spec:
  nodeName: pve1
  resources: {cpu: 4, memory: 12Gi}
  usage: {cpu: 3, memory: 11Gi}
---
apiVersion: trimtab.dev/v1alpha1
kind: ComputeWorkload
metadata:
  name: mail
spec:
  nodeName: pve1
  resources: {cpu: 2, memory: 12Gi}
  usage: {cpu: 2, memory: 10Gi}
---
apiVersion: trimtab.dev/v1alpha1
kind: ComputeWorkload
metadata:
  name: web-1
spec:
  nodeName: pve2
  resources: {cpu: 2, memory: 8Gi}
  usage: {cpu: 1, memory: 6Gi}
---
apiVersion: trimtab.dev/v1alpha1
kind: ComputeWorkload
metadata:
  name: web-2
spec:
  nodeName: pve2
  resources: {cpu: 2, memory: 8Gi}
  usage: {cpu: 1, memory: 6Gi}
---
apiVersion: trimtab.dev/v1alpha1
kind: ComputeWorkload
metadata:
  name: dns
spec:
  nodeName: pve3
  resources: {cpu: 1, memory: 4Gi}
  usage: {cpu: 1, memory: 3Gi}
