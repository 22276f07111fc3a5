# The operator without its RBAC permissions. Install ../cluster or ../namespaced, which add them.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [service-account.yaml, deployment.yaml, disruption-budget.yaml, service.yaml]
