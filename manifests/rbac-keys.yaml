# Optional: lets the operator keep the keys of encrypted volumes in Secrets. Apply it, and bind it with a RoleBinding,
# in each namespace that has such volumes. The right to list Secrets is the right to read all of that namespace's.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: trimtab-volume-keys
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, delete, list, patch]
