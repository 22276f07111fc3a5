# It has no nodeName, so the operator places it.
apiVersion: trimtab.dev/v1alpha1
kind: ComputeWorkload
metadata:
  name: reports
spec:
  resources: {cpu: 4, memory: 16Gi}
