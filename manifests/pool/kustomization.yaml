# The operator's RBAC permissions in one namespace. If it runs in another, patch the namespace of the binding's subject.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [role.yaml, binding.yaml]
