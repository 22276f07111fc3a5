apiVersion: v1
kind: ServiceAccount
metadata:
  name: trimtab-driver-kubevirt
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: trimtab-driver-kubevirt
rules:
  - apiGroups: [trimtab.dev]
    resources: [computenodes, computeworkloads, placementrules]
    verbs: [get, list, create, patch, delete]
  - apiGroups: [trimtab.dev]
    resources: [usagereports]
    verbs: [list, create, patch, delete]
  - apiGroups: [trimtab.dev]
    resources: [schedulingpolicies]
    verbs: [get]
  - apiGroups: [trimtab.dev]
    resources: [migrations]
    verbs: [get, list, watch]
  - apiGroups: [trimtab.dev]
    resources: [migrations/status, drivers/status]
    verbs: [patch]
  - apiGroups: [trimtab.dev]
    resources: [drivers]
    verbs: [get, create]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: trimtab-driver-kubevirt
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: trimtab-driver-kubevirt}
subjects:
  - {kind: ServiceAccount, name: trimtab-driver-kubevirt}
