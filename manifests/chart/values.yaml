image:
  # No image is published. Build the repository's Dockerfile, and name the result here.
  repository: trimtab
  # By default, the chart's appVersion.
  tag: ""
  # Takes the place of the tag.
  digest: ""
  # When the kubelet pulls the image.
  pullPolicy: IfNotPresent
# The Secrets for a private registry, each as `name: NAME`.
imagePullSecrets: []

# The pools to serve, whose namespaces must exist. The operator gets a Role in each, and no other permission.
# With none listed, it serves all namespaces, with a ClusterRole.
namespaces: []
# The pools whose encrypted volumes need keys. The operator can read every Secret there.
volumeKeyNamespaces: []

crds:
  # Installs the CRDs. They are upgraded with the release, and stay when it is uninstalled.
  # Only one release in a cluster can have them.
  enabled: true
userRoles:
  # Installs trimtab-view, trimtab-edit, trimtab-approver and trimtab-admin. Only one release in a cluster can have them.
  enabled: true

# The format of the operator's and the drivers' logs.
logFormat: json

operator:
  # How many operators run. One leads each pool, and the others stand by.
  replicas: 2
  # More options of `trimtab operator`.
  args: []
  # The operator's requests and limits.
  resources:
    requests: {cpu: 100m, memory: 256Mi}
  disruptionBudget:
    # Adds a PodDisruptionBudget for the operator.
    enabled: true

notifications:
  # A Secret in the release's namespace. Its key `urls` has an Apprise URL on each line.
  secretName: ""

pods:
  # More labels for the pods of the operator and the drivers.
  labels: {}
  # The annotations of those pods.
  annotations: {}
  # The node selector of those pods.
  nodeSelector: {}
  # The tolerations of those pods.
  tolerations: []
  # The affinity of those pods.
  affinity: {}
  # The priority class of those pods.
  priorityClassName: ""

# The drivers to run, each with a ServiceAccount and a Role of its own.
drivers: []
#  - platform: proxmox
#    namespace: lab
#    secretName: proxmox-access
#    args: [--interval=15]

monitoring:
  nodeMetrics:
    # Adds metrics for each node.
    enabled: false
  service:
    # Adds a Service for the operator's metrics, on port 8080.
    enabled: true
  serviceMonitor:
    # Adds a ServiceMonitor for the operator, and a PodMonitor for the drivers. It needs the Prometheus operator's CRDs.
    enabled: false
    # The labels by which your Prometheus selects monitors.
    labels: {}
    # The time between two scrapes.
    interval: 30s
  prometheusRule:
    # Adds the alerts as a PrometheusRule. It needs the Prometheus operator's CRDs.
    enabled: false
    # The labels by which your Prometheus selects rules.
    labels: {}
  dashboard:
    # Adds the dashboard as a ConfigMap for Grafana's sidecar.
    enabled: false
    # The labels by which the sidecar finds dashboards.
    labels: {grafana_dashboard: "1"}
