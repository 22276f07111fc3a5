# Fourteen running VMs, most of them on pve1.
apiVersion: trimtab.dev/v1alpha1
kind: ComputeWorkload
metadata:
  name: db
spec:
  nodeName: pve1
  resources: {cpu: 8, memory: 32Gi}
  usage: {cpu: 6, memory: 30Gi}
  mobility: Never
---
apiVersion: trimtab.dev/v1alpha1
kind: ComputeWorkload
metadata:
  name: erp
spec:
  nodeName: pve1
  resources: {cpu: 8, memory: 24Gi}
  usage: {cpu: 5.5, memory: 22Gi}
---
apiVersion: trimtab.dev/v1alpha1
kind: ComputeWorkload
metadata:
  name: web-1
spec:
  nodeName: pve1
  resources: {cpu: 4, memory: 16Gi}
  usage: {cpu: 3.5, memory: 14Gi}
---
apiVersion: trimtab.dev/v1alpha1
kind: ComputeWorkload
metadata:
  name: web-2
spec:
  nodeName: pve1
  resources: {cpu: 4, memory: 16Gi}
  usage: {cpu: 3, memory: 14Gi}
---
apiVersion: trimtab.dev/v1alpha1
kind: ComputeWorkload
metadata:
  name: ci
spec:
  nodeName: pve1
  resources: {cpu: 8, memory: 16Gi}
  usage: {cpu: 6, memory: 15Gi}
---
apiVersion: trimtab.dev/v1alpha1
kind: ComputeWorkload
metadata:
  name: mail
spec:
  nodeName: pve1
  resources: {cpu: 2, memory: 8Gi}
  usage: {cpu: 1, memory: 7Gi}
---
apiVersion: trimtab.dev/v1alpha1
kind: ComputeWorkload
metadata:
  name: wiki
spec:
  nodeName: pve1
  resources: {cpu: 2, memory: 8Gi}
  usage: {cpu: 500m, memory: 6Gi}
---
apiVersion: trimtab.dev/v1alpha1
kind: ComputeWorkload
metadata:
  name: git
spec:
  nodeName: pve1
  resources: {cpu: 2, memory: 4Gi}
  usage: {cpu: 1, memory: 4Gi}
---
apiVersion: trimtab.dev/v1alpha1
kind: ComputeWorkload
metadata:
  name: files
spec:
  nodeName: pve2
  resources: {cpu: 4, memory: 32Gi}
  usage: {cpu: 2, memory: 26Gi}
---
apiVersion: trimtab.dev/v1alpha1
kind: ComputeWorkload
metadata:
  name: metrics
spec:
  nodeName: pve2
  resources: {cpu: 4, memory: 16Gi}
  usage: {cpu: 3, memory: 14Gi}
---
apiVersion: trimtab.dev/v1alpha1
kind: ComputeWorkload
metadata:
  name: dns
spec:
  nodeName: pve3
  resources: {cpu: 1, memory: 2Gi}
  usage: {cpu: 200m, memory: 1Gi}
---
apiVersion: trimtab.dev/v1alpha1
kind: ComputeWorkload
metadata:
  name: backup
spec:
  nodeName: pve3
  resources: {cpu: 4, memory: 16Gi}
  usage: {cpu: 1, memory: 10Gi}
---
apiVersion: trimtab.dev/v1alpha1
kind: ComputeWorkload
metadata:
  name: vpn
spec:
  nodeName: pve4
  resources: {cpu: 2, memory: 4Gi}
  usage: {cpu: 1, memory: 3Gi}
---
apiVersion: trimtab.dev/v1alpha1
kind: ComputeWorkload
metadata:
  name: ldap
spec:
  nodeName: pve4
  resources: {cpu: 2, memory: 16Gi}
  usage: {cpu: 2, memory: 14Gi}
