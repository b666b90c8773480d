# The admin listener is left out on purpose: reach it with kubectl port-forward.
apiVersion: v1
kind: Service
metadata:
  {{- include "postern.metadata" . | nindent 2 }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "postern.selector" . | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.service.port }}, targetPort: http}
