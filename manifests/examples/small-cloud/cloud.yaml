# A small cloud in a namespace of its own: three hosts that are packed, and VMs in slices.
# The encrypted volume needs the optional Role of manifests/rbac-keys.yaml, unless the operator runs as an admin.
apiVersion: v1
kind: Namespace
metadata: {name: cloud}
---
apiVersion: trimtab.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: default, namespace: cloud}
spec:
  usage: {basis: Static}
  placement:
    method: Pack
    penalties: [{selector: {matchLabels: {generation: old}}, percent: 100}]
  consolidation: {enabled: true}
---
apiVersion: trimtab.dev/v1alpha1
kind: ComputeNode
metadata:
  name: fsn-1
  namespace: cloud
  labels: {kubernetes.io/arch: amd64, topology.kubernetes.io/region: fsn1}
spec:
  capacity: {cpu: 32, memory: 128Gi}
  topology: {threadsPerCore: 2, reservedCpus: "0-1"}
  slices: true
  storage:
    devices: [{name: nvme0, capacity: 1Ti}, {name: nvme1, capacity: 2Ti}]
    backends: [{name: spdk-24, weight: 100, copyOnAccess: true}, {name: spdk-23, weight: 0}]
  images:
    - {name: ubuntu-24.04, version: "20260301"}
    - {name: ubuntu-24.04, version: "20260901"}
  network: {ipv4: [203.0.113.0/28], ipv6: "2001:db8:1::/64"}
---
apiVersion: trimtab.dev/v1alpha1
kind: ComputeNode
metadata:
  name: fsn-gpu
  namespace: cloud
  labels: {kubernetes.io/arch: amd64, topology.kubernetes.io/region: fsn1}
spec:
  capacity: {cpu: 64, memory: 384Gi}
  topology: {threadsPerCore: 2, reservedCpus: "0-1"}
  slices: true
  gpus:
    - {address: "0000:41:00.0", model: a100, iommuGroup: 7}
    - {address: "0000:61:00.0", model: a100, iommuGroup: 8}
    - {address: "0000:81:00.0", model: l4, iommuGroup: 9}
  storage:
    devices: [{name: nvme0, capacity: 2Ti}, {name: nvme1, capacity: 2Ti}]
    backends: [{name: spdk-24, weight: 100, copyOnAccess: true}]
  images:
    - {name: ubuntu-24.04, version: "20260901"}
    - {name: weights, version: "3"}
  network: {ipv4: [203.0.113.16/28], ipv6: "2001:db8:2::/64"}
---
apiVersion: trimtab.dev/v1alpha1
kind: ComputeNode
metadata:
  name: hel-arm
  namespace: cloud
  labels: {kubernetes.io/arch: arm64, topology.kubernetes.io/region: hel1, generation: old}
spec:
  capacity: {cpu: 40, memory: 128Gi}
  slices: true
  storage:
    devices: [{name: nvme0, capacity: 1Ti}]
  images: [{name: ubuntu-24.04, version: "20260301"}]
  network: {ipv6: "2001:db8:3::/64"}
---
apiVersion: trimtab.dev/v1alpha1
kind: ComputeWorkload
metadata: {name: trainer, namespace: cloud}
spec:
  resources: {cpu: 8, memory: 32Gi}
  cpuPolicy: DedicatedSlice
  gpus: {count: 2, models: [a100]}
  image: ubuntu-24.04
  volumes:
    - {name: root, size: 40Gi, boot: true, encrypted: true}
    - {name: scratch, size: 500Gi, skipSync: true, maxIops: 5000, maxWriteBytesPerSecond: 100M}
    - {name: weights, readOnly: true, image: weights}
  distinctDevices: true
  network: {ipv4: true}
---
apiVersion: trimtab.dev/v1alpha1
kind: ComputeWorkload
metadata: {name: builder, namespace: cloud}
spec:
  resources: {cpu: 5, memory: 16Gi}
  cpuPolicy: DedicatedSlice
  image: ubuntu-24.04
  volumes: [{name: root, size: 80Gi, boot: true}]
  nodes: {require: {kubernetes.io/arch: [arm64]}}
---
apiVersion: trimtab.dev/v1alpha1
kind: ComputeWorkloadSet
metadata: {name: blog, namespace: cloud}
spec:
  replicas: 3
  strategy: Drained
  template:
    spec:
      resources: {cpu: 0.5, memory: 2Gi}
      limits: {cpu: 1}
      cpuPolicy: SharedSlice
      slice: {family: burstable, cores: 1}
      image: ubuntu-24.04
      volumes: [{name: root, size: 20Gi, boot: true}]
      nodes: {prefer: {topology.kubernetes.io/region: [fsn1]}}
