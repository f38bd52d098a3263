{{/* Short enough for a job's name to follow within a CronJob's 52 characters. */}}
{{- define "fairast.name" -}}
{{- if gt (len .Release.Name) 23 -}}
{{ .Release.Name | trunc 16 | trimSuffix "-" }}-{{ .Release.Name | sha256sum | trunc 6 }}
{{- else -}}
{{ .Release.Name }}
{{- end -}}
{{- end }}

{{- define "fairast.selector" -}}
app.kubernetes.io/name: fairast
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "fairast.labels" -}}
{{ include "fairast.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The scheduler's address; empty if jobs run inside their own pods. */}}
{{- define "fairast.address" -}}
{{- if and .Values.cluster.create .Values.cluster.address -}}
{{ fail "cluster.address names an existing cluster. Also set cluster.create=false." }}
{{- else if .Values.cluster.create -}}
tls://{{ include "fairast.name" . }}-scheduler:{{ .Values.scheduler.port }}
{{- else -}}
{{ .Values.cluster.address }}
{{- end -}}
{{- end }}

{{/* The Secret with the certificates; empty if there is no TLS. */}}
{{- define "fairast.tlsSecret" -}}
{{- if .Values.cluster.create -}}
{{ .Values.tls.existingSecret | default (printf "%s-tls" (include "fairast.name" .)) }}
{{- else if hasPrefix "tls://" .Values.cluster.address -}}
{{ required "A tls:// cluster.address needs its certificates in tls.existingSecret." .Values.tls.existingSecret }}
{{- end -}}
{{- end }}

{{- define "fairast.serviceAccount" -}}
{{ .Values.serviceAccount.name | default (ternary (include "fairast.name" .) "default" .Values.serviceAccount.create) }}
{{- end }}

{{/* The whole CPUs that a container's `resources` allow it, or else ask for. */}}
{{- define "fairast.cores" -}}
{{- $cpu := dig "limits" "cpu" (dig "requests" "cpu" 1 .) . | toString }}
{{- divf (trimSuffix "m" $cpu) (ternary 1000 1 (hasSuffix "m" $cpu)) | ceil | max 1 }}
{{- end }}
