image:
  # Build deploy/Dockerfile, push it to your registry, and name it here. There is no public image.
  repository: ""
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# One CronJob for each entry, on the cron and time zone of its job file; or, where a CronJob cannot keep that schedule,
# a Deployment of `fairast schedule`:
#   --set-file jobs.loans.file=loans.toml
# An entry may also set `suspend: true`.
jobs: {}

# The pods that run the job files.
runner:
  resources:
    requests: {cpu: 250m, memory: 512Mi}
    # A job that runs inside its own pod uses this many cores.
    limits: {cpu: 2, memory: 2Gi}
  # How often a failed run is tried again. A breach or a bad job file never is.
  retries: 1
  # Keep it above the sum of a job's time limits, so that a scan that hangs sends its alert first.
  deadlineSeconds: 21600

# A volume for each job whose file keeps its history or reports in no database or object store.
# It stays when the release is uninstalled.
storage:
  size: 5Gi
  className: ""

cluster:
  # With `false`, jobs run on the scheduler at `address`, or without one inside their own pods.
  create: true
  address: ""

scheduler:
  port: 8786
  resources:
    requests: {cpu: 250m, memory: 512Mi}
    limits: {memory: 2Gi}

worker:
  replicas: 2
  # Dask's threads, and the pod's CPUs.
  threads: 1
  # Dask's memory limit.
  memoryMiB: 2048
  # Each thread fits models in a child process that Dask does not count. The pod's limit adds this for each.
  fitMemoryMiB: 1536

# The size of each pod's /tmp, which takes temporary files and what Dask spills.
scratchSize: 20Gi

tls:
  # A Secret with ca.crt, tls.crt and tls.key, as cert-manager writes them. Use an authority that signs nothing else:
  # any certificate from it may run code on the cluster. Default: the chart makes one, and keeps it across upgrades.
  existingSecret: ""

networkPolicy:
  enabled: true

# Existing Secrets, for the runners and the workers.
secrets:
  # Each key becomes an environment variable: ${KEY} in a job file.
  env: []
  # Each key becomes a file: ${file:/secrets/NAME/KEY} in a job file.
  files: []

# The account of the runners and the workers. Annotate it for cloud identity.
serviceAccount:
  create: true
  name: ""
  annotations: {}

# For the runners and the workers, such as a volume of Parquet files.
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  seccompProfile: {type: RuntimeDefault}
