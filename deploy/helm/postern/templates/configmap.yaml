{{- $_ := required "set config.upstream.url to the chat backend's address" .Values.config.upstream.url }}
{{- $_ := required "set config.valkey.url: the replicas share a Valkey that you run" .Values.config.valkey.url }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "postern.metadata" . | nindent 2 }}
data:
  postern.yaml: |
    {{- toYaml .Values.config | nindent 4 }}
