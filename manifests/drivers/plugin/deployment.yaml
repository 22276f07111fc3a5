apiVersion: apps/v1
kind: Deployment
metadata:
  name: trimtab-driver-plugin
  labels: {app.kubernetes.io/name: trimtab, app.kubernetes.io/component: driver-plugin}
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: trimtab, app.kubernetes.io/component: driver-plugin}
  template:
    metadata:
      labels: {app.kubernetes.io/name: trimtab, app.kubernetes.io/component: driver-plugin}
    spec:
      serviceAccountName: trimtab-driver-plugin
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: driver
          image: trimtab
          args: [driver, plugin, "--listen=:8080", --log-format=json]
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 50m, memory: 128Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
