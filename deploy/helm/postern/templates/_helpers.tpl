{{- define "postern.name" -}}
{{- ternary .Release.Name (printf "%s-postern" .Release.Name) (contains "postern" .Release.Name) | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "postern.selector" -}}
app.kubernetes.io/name: postern
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "postern.metadata" -}}
name: {{ include "postern.name" . }}
labels:
  {{- include "postern.selector" . | nindent 2 }}
  app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{/* The port of an address such as :8080. */}}
{{- define "postern.port" -}}
{{- splitList ":" . | last -}}
{{- end -}}
