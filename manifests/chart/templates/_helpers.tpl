{{/* The prefix of all names. With "-metrics" added, it still fits a Service's 63 characters. */}}
{{- define "trimtab.prefix" -}}
{{- $name := ternary .Release.Name (printf "%s-trimtab" .Release.Name) (contains "trimtab" .Release.Name) -}}
{{- if gt (len $name) 53 -}}
{{- $name = printf "%s-%s" (trunc 44 $name) (sha256sum $name | trunc 8) -}}
{{- end -}}
{{- $name -}}
{{- end }}

{{/* Takes root and component. */}}
{{- define "trimtab.selector" -}}
app.kubernetes.io/name: trimtab
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
app.kubernetes.io/component: {{ .component | quote }}
{{- end }}

{{/* Takes root, component and name, and may take namespace and labels. */}}
{{- define "trimtab.metadata" -}}
metadata:
  name: {{ .name | quote }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- $own := include "trimtab.selector" . | fromYaml }}
    {{- $_ := set $own "app.kubernetes.io/version" .root.Chart.AppVersion }}
    {{- merge $own (.labels | default dict) | toYaml | nindent 4 }}
{{- end }}

{{/* Takes what metadata does, and `rules`, a key of generated/rules.yaml. Without a namespace it is a ClusterRole. */}}
{{- define "trimtab.role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ if not .namespace }}Cluster{{ end }}Role
{{ include "trimtab.metadata" . }}
rules:
  {{- index (.root.Files.Get "generated/rules.yaml" | fromYaml) .rules | toYaml | nindent 2 }}
{{- end }}

{{/* Binds the role of its own name to `account`. With `clusterRole`, a RoleBinding refers to a ClusterRole. */}}
{{- define "trimtab.binding" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ if not .namespace }}Cluster{{ end }}RoleBinding
{{ include "trimtab.metadata" . }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ if or .clusterRole (not .namespace) }}Cluster{{ end }}Role
  name: {{ .name | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ .account.name | quote }}
    namespace: {{ .account.namespace | quote }}
{{- end }}

{{- define "trimtab.grant" }}
{{- include "trimtab.role" . }}
{{- include "trimtab.binding" . }}
{{- end }}
