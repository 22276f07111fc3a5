{{- $seen := dict }}
{{- range $index, $driver := .Values.drivers }}
{{- $namespace := .namespace | default $.Release.Namespace }}
{{- $component := print "driver-" (.name | default .platform) }}
{{- $name := printf "%s-%s" (include "trimtab.prefix" $) $component }}
{{- if gt (len $component) 63 }}
{{- fail (printf "drivers[%d].name: must have at most 56 characters" $index) }}
{{- end }}
{{- /* KubeVirt's roles are cluster-wide, so its name must be unique in the release. */}}
{{- range list (print $namespace "/" $name) (ternary $name "" (eq .platform "kubevirt")) | compact }}
{{- if hasKey $seen . }}
{{- fail (printf "drivers[%d].name: an earlier driver is also %s; give one of them another name" $index .) }}
{{- end }}
{{- $_ := set $seen . true }}
{{- end }}
{{- $own := dict "root" $ "component" $component "name" $name "namespace" $namespace }}
{{- $grant := dict "root" $ "component" $component "account" (pick $own "name" "namespace") }}
{{- $role := ternary .platform "plugin" (has .platform (list "exec" "kubevirt" "prometheus" "proxmox" "simulator")) }}
{{- include "trimtab.grant" (merge (dict "name" $name "namespace" $namespace "rules" (print "trimtab-driver-" $role)) $grant) }}

{{- $args := list }}{{ $env := list }}{{ $mounts := list }}{{ $volumes := list }}{{ $annotations := dict }}
{{- with .name }}
{{- $args = append $args (print "--name=" .) }}
{{- end }}

{{- with .config }}
{{- $args = append $args "--config=/etc/trimtab/config.yaml" }}
{{- $mounts = append $mounts (dict "name" "config" "mountPath" "/etc/trimtab" "readOnly" true) }}
{{- $volumes = append $volumes (dict "name" "config" "configMap" (dict "name" $name)) }}
{{- /* A driver reads its configuration once, so a change must replace its pod. */}}
{{- $_ := set $annotations "trimtab.dev/config-checksum" (toYaml . | sha256sum) }}
---
apiVersion: v1
kind: ConfigMap
{{ include "trimtab.metadata" $own }}
data:
  config.yaml: {{ toYaml . | quote }}
{{- end }}

{{- if eq .platform "proxmox" }}
{{- $args = concat $args (list "--address=$(PROXMOX_ADDRESSES)" "--token-file=/etc/trimtab/token" "--ca-file-if-exists=/etc/trimtab/ca.pem") }}
{{- $env = append $env (dict "name" "PROXMOX_ADDRESSES" "valueFrom" (dict "secretKeyRef" (dict "name" .secretName "key" "addresses"))) }}
{{- $mounts = append $mounts (dict "name" "access" "mountPath" "/etc/trimtab" "readOnly" true) }}
{{- $volumes = append $volumes (dict "name" "access" "secret" (dict "secretName" .secretName)) }}
{{- else if .secretName }}
{{- $mounts = append $mounts (dict "name" "credentials" "mountPath" "/etc/credentials" "readOnly" true) }}
{{- $volumes = append $volumes (dict "name" "credentials" "secret" (dict "secretName" .secretName)) }}
{{- end }}

{{- if eq .platform "exec" }}
{{- $args = append $args "--state-directory=/state" }}
{{- $mounts = append $mounts (dict "name" "state" "mountPath" "/state") }}
{{- $volumes = append $volumes (dict "name" "state" "emptyDir" (dict)) }}
{{- end }}

{{- if eq .platform "kubevirt" }}
{{- if and .allVmiNamespaces .vmiNamespaces }}
{{- fail (printf "drivers[%d]: give vmiNamespaces or allVmiNamespaces, not both" $index) }}
{{- end }}
{{- include "trimtab.grant" (merge (dict "name" (print $name "-cluster") "rules" "trimtab-driver-kubevirt-cluster") $grant) }}
{{- $vmis := merge (dict "name" (print $name "-vmis") "rules" "trimtab-driver-kubevirt-vmis" "clusterRole" true) $grant }}
{{- include "trimtab.role" $vmis }}
{{- if .allVmiNamespaces }}
{{- $args = append $args "--all-vmi-namespaces" }}
{{- include "trimtab.binding" $vmis }}
{{- else }}
{{- range .vmiNamespaces }}
{{- $args = append $args (print "--vmi-namespace=" .) }}
{{- end }}
{{- range .vmiNamespaces | default (list $namespace) }}
{{- include "trimtab.binding" (merge (dict "namespace" .) $vmis) }}
{{- end }}
{{- end }}
{{- end }}

{{- $process := dict "command" (list "driver" .platform) "args" (concat $args (.args | default list)) "replicas" 1 "image" .image }}
{{- $_ := set $process "resources" (.resources | default (dict "requests" (dict "cpu" "50m" "memory" "128Mi"))) }}
{{- include "trimtab.deployment" (merge $process $own (dict "env" $env "mounts" $mounts "volumes" $volumes "annotations" $annotations)) }}
{{- end }}
