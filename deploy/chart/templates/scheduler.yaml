{{- if .Values.cluster.create }}
{{- $port := int .Values.scheduler.port }}
{{- /* Dask serves HTTP without a login even with no dashboard, so that port stays on loopback. */}}
{{- /* An IPv6 address needs the brackets, and Dask takes them around an IPv4 one too. */}}
{{- $command := list "dask" "scheduler" "--protocol=tls" "--host=[$(POD_IP)]" (printf "--port=%d" $port)
      "--preload=fairast_jobs.cli.pod" "--no-dashboard" "--dashboard-address=127.0.0.1:0" }}
{{- $probe := dict "tcpSocket" (dict "port" "dask") "periodSeconds" 2 "failureThreshold" 60 }}
{{- $container := dict "ports" (list (dict "name" "dask" "containerPort" $port)) "startupProbe" $probe }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "fairast.name" . }}-scheduler
  labels: {{- include "fairast.labels" . | nindent 4 }}
spec:
  replicas: 1
  # Two schedulers behind one name would split the workers between them.
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "fairast.selector" . | nindent 6 }}
      app.kubernetes.io/component: scheduler
  template:
    {{- include "fairast.pod" (dict "root" . "component" "scheduler" "command" $command
          "resources" .Values.scheduler.resources "container" $container) | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "fairast.name" . }}-scheduler
  labels: {{- include "fairast.labels" . | nindent 4 }}
spec:
  type: ClusterIP
  selector: {{- include "fairast.selector" . | nindent 4 }}
    app.kubernetes.io/component: scheduler
  ports:
    - {name: dask, port: {{ $port }}, targetPort: dask}
{{- end }}
