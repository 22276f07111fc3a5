apiVersion: v1
kind: ServiceAccount
metadata:
  name: trimtab-driver-exec
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: trimtab-driver-exec
rules:
  - apiGroups: [trimtab.dev]
    resources: [computenodes]
    verbs: [list]
  - apiGroups: [trimtab.dev]
    resources: [computeworkloads]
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
  name: trimtab-driver-exec
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: trimtab-driver-exec}
subjects:
  - {kind: ServiceAccount, name: trimtab-driver-exec}
