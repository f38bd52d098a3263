{{/*
The template of every pod. It takes `root`, `component`, `command` and `resources`, and optionally `env`, `mounts`,
`volumes`, `labels`, `annotations`, and more keys for the `container` and the `pod`. The scheduler reads no data, so it
gets no secrets or cloud identity.
*/}}
{{- define "fairast.pod" -}}
{{- $values := .root.Values }}
{{- $readsData := ne .component "scheduler" }}
{{- $tls := include "fairast.tlsSecret" .root }}
metadata:
  labels:
    {{- include "fairast.labels" .root | nindent 4 }}
    app.kubernetes.io/component: {{ .component }}
    {{- with .labels }}{{ toYaml . | nindent 4 }}{{ end }}
    {{- with $values.podLabels }}{{ toYaml . | nindent 4 }}{{ end }}
  annotations: {{ merge (dict) (.annotations | default dict) $values.podAnnotations | toJson }}
spec:
  {{- with .pod }}{{ toYaml . | nindent 2 }}{{ end }}
  {{- if $readsData }}
  serviceAccountName: {{ include "fairast.serviceAccount" .root | quote }}
  {{- end }}
  automountServiceAccountToken: false
  enableServiceLinks: false
  securityContext: {{ toJson $values.podSecurityContext }}
  nodeSelector: {{ toJson $values.nodeSelector }}
  tolerations: {{ toJson $values.tolerations }}
  affinity: {{ toJson $values.affinity }}
  {{- with $values.image.pullSecrets }}
  imagePullSecrets:
    {{- range . }}
    - name: {{ quote . }}
    {{- end }}
  {{- end }}
  containers:
    - name: {{ .component }}
      {{- $repository := required "Build deploy/Dockerfile, push it, and set image.repository." $values.image.repository }}
      image: {{ printf "%s:%s" $repository ($values.image.tag | default .root.Chart.AppVersion) | quote }}
      imagePullPolicy: {{ $values.image.pullPolicy }}
      command: {{ toJson .command }}
      resources: {{ toJson .resources }}
      {{- with .container }}{{ toYaml . | nindent 6 }}{{ end }}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      env:
        - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
        - {name: HOME, value: /tmp}
        - {name: TMPDIR, value: /tmp}
        {{- if $tls }}
        - {name: DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION, value: "True"}
        - {name: DASK_DISTRIBUTED__COMM__TLS__CA_FILE, value: /tls/ca.crt}
        {{- $role := ternary "CLIENT" (upper .component) (eq .component "runner") }}
        {{- range uniq (list $role "CLIENT") }}
        - {name: DASK_DISTRIBUTED__COMM__TLS__{{ . }}__CERT, value: /tls/tls.crt}
        - {name: DASK_DISTRIBUTED__COMM__TLS__{{ . }}__KEY, value: /tls/tls.key}
        {{- end }}
        {{- end }}
        {{- range $name, $value := .env }}
        - {name: {{ $name }}, value: {{ quote $value }}}
        {{- end }}
        {{- if $readsData }}
        {{- with $values.extraEnv }}{{ toYaml . | nindent 8 }}{{ end }}
        {{- end }}
      {{- if and $readsData $values.secrets.env }}
      envFrom:
        {{- range $values.secrets.env }}
        - secretRef: {name: {{ quote . }}}
        {{- end }}
      {{- end }}
      volumeMounts:
        - {name: scratch, mountPath: /tmp}
        {{- if $tls }}
        - {name: tls, mountPath: /tls, readOnly: true}
        {{- end }}
        {{- with .mounts }}{{ toYaml . | nindent 8 }}{{ end }}
        {{- if $readsData }}
        {{- range $at, $name := $values.secrets.files }}
        - {name: secret-{{ $at }}, mountPath: {{ printf "/secrets/%s" $name | quote }}, readOnly: true}
        {{- end }}
        {{- with $values.extraVolumeMounts }}{{ toYaml . | nindent 8 }}{{ end }}
        {{- end }}
  volumes:
    - {name: scratch, emptyDir: {sizeLimit: {{ quote $values.scratchSize }}}}
    {{- if $tls }}
    - {name: tls, secret: {secretName: {{ quote $tls }}, defaultMode: 0440}}
    {{- end }}
    {{- with .volumes }}{{ toYaml . | nindent 4 }}{{ end }}
    {{- if $readsData }}
    {{- range $at, $name := $values.secrets.files }}
    - {name: secret-{{ $at }}, secret: {secretName: {{ quote $name }}, defaultMode: 0440}}
    {{- end }}
    {{- with $values.extraVolumes }}{{ toYaml . | nindent 4 }}{{ end }}
    {{- end }}
{{- end }}
