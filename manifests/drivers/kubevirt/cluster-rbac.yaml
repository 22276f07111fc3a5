# The objects that kube-scheduler decides on, read-only and for the whole cluster.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: trimtab-driver-kubevirt-cluster
rules:
  - apiGroups: [""]
    resources: [nodes, pods, namespaces, persistentvolumes]
    verbs: [list]
  - apiGroups: [metrics.k8s.io]
    resources: [nodes]
    verbs: [list]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [virtualmachineinstancemigrations.kubevirt.io]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: trimtab-driver-kubevirt-cluster
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: trimtab-driver-kubevirt-cluster}
subjects:
  - {kind: ServiceAccount, name: trimtab-driver-kubevirt, namespace: default}  # kustomize sets the pool's
---
# Bind this in each namespace whose VMIs feed the pool. Below, that is the pool's own.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: trimtab-driver-kubevirt-vmis
rules:
  - apiGroups: [kubevirt.io]
    resources: [virtualmachines]
    verbs: [list]
  - apiGroups: [kubevirt.io]
    resources: [virtualmachineinstances]
    verbs: [get, list]
  - apiGroups: [kubevirt.io]
    resources: [virtualmachineinstancemigrations]
    verbs: [get, list, create, delete]
  - apiGroups: [metrics.k8s.io]
    resources: [pods]
    verbs: [list]
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: trimtab-driver-kubevirt-vmis
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: trimtab-driver-kubevirt-vmis}
subjects:
  - {kind: ServiceAccount, name: trimtab-driver-kubevirt}
