# Needs a Secret trimtab-driver-proxmox with the keys `addresses` (separated by commas), `token`
# and, unless the hosts have public certificates, `ca.pem`.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: trimtab-driver-proxmox
  labels: {app.kubernetes.io/name: trimtab, app.kubernetes.io/component: driver-proxmox}
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: trimtab, app.kubernetes.io/component: driver-proxmox}
  template:
    metadata:
      labels: {app.kubernetes.io/name: trimtab, app.kubernetes.io/component: driver-proxmox}
    spec:
      serviceAccountName: trimtab-driver-proxmox
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: driver
          image: trimtab
          args:
            - driver
            - proxmox
            - --listen=:8080
            - --log-format=json
            - --address=$(PROXMOX_ADDRESSES)
            - --token-file=/etc/trimtab/token
            - --ca-file-if-exists=/etc/trimtab/ca.pem
          env:
            - name: PROXMOX_ADDRESSES
              valueFrom:
                secretKeyRef: {name: trimtab-driver-proxmox, key: addresses}
          volumeMounts:
            - {name: access, mountPath: /etc/trimtab, readOnly: true}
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
      volumes:
        - name: access
          secret: {secretName: trimtab-driver-proxmox}
