# Values for Airflow's official Helm chart. docs/kubernetes.md creates the Secrets named here.
airflowVersion: 3.3.2
images:
  airflow:
    repository: registry.example.org/audition-airflow
    tag: 0.1.0

# Every task is brief: the work is done in pods, and the waiting in the triggerer.
executor: LocalExecutor

extraEnvFrom: |
  - configMapRef: {name: audition}
  - secretRef: {name: audition}

# These three reach the cluster with the rights of rbac.yaml, and need none in their own namespace.
allowPodLaunching: false
scheduler:
  serviceAccount: {create: false, name: audition}
triggerer:
  serviceAccount: {create: false, name: audition}
apiServer:
  allowPodLogReading: false
  serviceAccount: {create: false, name: audition}

postgresql:
  enabled: false
data:
  metadataSecretName: airflow-database

# Or else each `helm upgrade` makes new ones, which ends every login and fails running tasks.
jwtSecretName: airflow-keys
apiSecretKeySecretName: airflow-keys

# Or else the chart makes a user `admin` whose password is `admin`.
createUserJob:
  enabled: false

config:
  scheduler:
    scheduler_idle_sleep_time: 0.2
    # A task whose worker died is tried again within a minute, and not five.
    task_instance_heartbeat_timeout: 45
  workers:
    # A worker lingers for up to this long after its task; a trigger that fires then fails the try.
    min_heartbeat_interval: 1
    max_failed_heartbeats: 30
