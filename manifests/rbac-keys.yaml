# Optional: lets the operator keep the keys of encrypted volumes in Secrets. Apply it, and bind it with a RoleBinding,
# in each namespace that has such volumes. Listing Secrets lets the operator read every Secret in that namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: trimtab-volume-keys
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, delete, list, patch]
