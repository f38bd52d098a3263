{{- if .Values.cluster.create }}
{{- $threads := int .Values.worker.threads }}
{{- $memory := int .Values.worker.memoryMiB }}
{{- /* Kubernetes restarts a worker, so it needs no nanny. The variables below are those that a nanny would set. */}}
{{- $command := list "dask" "worker" (include "fairast.address" .) "--protocol=tls" "--host=[$(POD_IP)]" "--no-nanny"
      (printf "--nthreads=%d" $threads) (printf "--memory-limit=%dMiB" $memory) "--death-timeout=120"
      "--preload=fairast_jobs.cli.pod" "--no-dashboard" "--dashboard-address=127.0.0.1:0" }}
{{- $env := dict "OMP_NUM_THREADS" "1" "OPENBLAS_NUM_THREADS" "1" "MALLOC_TRIM_THRESHOLD_" "65536" "PYTHONHASHSEED" "6640" }}
{{- $size := dict "cpu" $threads "memory" (printf "%dMi" (add $memory (mul $threads .Values.worker.fitMemoryMiB))) }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "fairast.name" . }}-worker
  labels: {{- include "fairast.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.worker.replicas }}
  selector:
    matchLabels: {{- include "fairast.selector" . | nindent 6 }}
      app.kubernetes.io/component: worker
  template:
    {{- include "fairast.pod" (dict "root" . "component" "worker" "command" $command "env" $env
          "resources" (dict "requests" $size "limits" $size)) | nindent 4 }}
{{- end }}
