{{- range $job, $entry := .Values.jobs }}
{{- $name := printf "%s-job-%s" (include "fairast.name" $) $job }}
{{- $file := fromToml $entry.file }}
{{- with $file.Error }}{{ fail (printf "jobs.%s.file is not valid TOML: %s" $job .) }}{{ end }}
{{- $cron := dig "schedule" "cron" "" $file }}
{{- if not (has (len (regexFindAll "\\S+" $cron -1)) (list 5 6)) | or (regexMatch "[89]\\S*\\s*$" $cron) }}
{{- fail (printf "jobs.%s.file needs a cron under [schedule], such as \"0 6 * * *\"." $job) }}
{{- end }}
{{- $zone := dig "schedule" "timezone" "UTC" $file }}
{{- $schedule := include "fairast.cronJobSchedule" (dict "cron" $cron "zone" $zone) }}

{{- /* A history or a report that the file sends to no URL goes to a volume, since a pod's own files die with it. */}}
{{- $env := dict }}
{{- range $key, $place := dict "history" "/data/history.db" "reports" "/data/reports" }}
{{- $given := dig "output" $key "" $file }}
{{- if or (hasPrefix "sqlite" $given) (hasPrefix "file:" $given) (not (regexMatch "^(\\$\\{|[a-z0-9+]+://)" $given)) }}
{{- $_ := set $env (printf "FAIRAST_%s" (upper $key)) $place }}
{{- end }}
{{- end }}
{{- $mounts := list (dict "name" "job" "mountPath" "/job" "readOnly" true) }}
{{- $volumes := list (dict "name" "job" "configMap" (dict "name" $name)) }}
{{- if $env }}
{{- $mounts = append $mounts (dict "name" "data" "mountPath" "/data") }}
{{- $volumes = append $volumes (dict "name" "data" "persistentVolumeClaim" (dict "claimName" $name)) }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ $name }}
  labels: {{- include "fairast.labels" $ | nindent 4 }}
  annotations: {helm.sh/resource-policy: keep}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: {{ quote $.Values.storage.size }}}}
  {{- with $.Values.storage.className }}
  storageClassName: {{ quote . }}
  {{- end }}
{{- end }}

{{- /* A pod sees every core of its node, and a thread for each would outgrow its memory. */}}
{{- $cores := include "fairast.cores" $.Values.runner.resources }}
{{- $_ := set $env "OMP_NUM_THREADS" $cores }}
{{- $command := list "fairast" (ternary "run" "schedule" (ne $schedule "")) (printf "/job/%s.toml" $job) }}
{{- if include "fairast.address" $ }}
{{- $command = append $command (printf "--scheduler=%s" (include "fairast.address" $)) }}
{{- else if not (or $file.workers $file.scheduler) }}
{{- $command = append $command (printf "--workers=%s" $cores) }}
{{- end }}
{{- $pod := dict "root" $ "component" "runner" "command" $command "env" $env "mounts" $mounts "volumes" $volumes
      "resources" $.Values.runner.resources }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  labels: {{- include "fairast.labels" $ | nindent 4 }}
data:
  {{ $job }}.toml: {{ toJson $entry.file }}
---
{{- if $schedule }}
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ $name }}
  labels: {{- include "fairast.labels" $ | nindent 4 }}
spec:
  schedule: {{ quote $schedule }}
  timeZone: {{ quote $zone }}
  suspend: {{ $entry.suspend | default false }}
  concurrencyPolicy: Forbid
  {{- if eq (dig "schedule" "missed" "" $file) "skip" }}
  startingDeadlineSeconds: 60
  {{- end }}
  jobTemplate:
    spec:
      backoffLimit: {{ int $.Values.runner.retries }}
      activeDeadlineSeconds: {{ int $.Values.runner.deadlineSeconds }}
      podFailurePolicy:
        rules:
          # A bad job file (2) and a breach (3) would only happen again.
          - action: FailJob
            onExitCodes: {containerName: runner, operator: In, values: [2, 3]}
          # An eviction uses up no retry.
          - action: Ignore
            onPodConditions: [{type: DisruptionTarget, status: "True"}]
      template:
        {{- include "fairast.pod" (set $pod "pod" (dict "restartPolicy" "Never")) | nindent 8 }}
{{- else }}
{{- /* No CronJob can keep this schedule, so `fairast schedule` does. It reads the cron once, hence the checksum. */}}
{{- $_ := set $pod "annotations" (dict "checksum/schedule" (toJson $file.schedule | sha256sum)) }}
{{- $_ := set $pod "labels" (dict "fairast/job" $job) }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{- include "fairast.labels" $ | nindent 4 }}
spec:
  replicas: {{ ternary 0 1 ($entry.suspend | default false) }}
  # The volume can be on one node at a time.
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "fairast.selector" $ | nindent 6 }}
      fairast/job: {{ quote $job }}
  template:
    {{- include "fairast.pod" $pod | nindent 4 }}
{{- end }}
{{- end }}
