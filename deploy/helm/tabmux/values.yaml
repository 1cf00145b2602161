# Required: the image that you built from deploy/Dockerfile, and a Secret whose key `token` is the admin token.
image: ""
tokenSecret: ""

# Changing this moves most kept browsers' names to another host. See docs/fleet.md.
hosts: 3
storage: 10Gi
storageClass: null
resources:
  requests: { cpu: "1", memory: 2Gi }
  limits: { memory: 4Gi }
# How long a host that is told to stop lets its clients finish.
drainSeconds: 60
# Chrome's sandbox needs user namespaces, which RuntimeDefault forbids. A Localhost profile can allow just those.
# Pod Security's "baseline" refuses Unconfined. There, null leaves the choice to the node, which is mostly Unconfined too.
seccompProfile:
  type: Unconfined
# More lines for config.toml.
config: ""

haproxy:
  image: haproxy:3.0-alpine
  replicas: 2
  bind: ":9334"
  # HOST:PORT for each host, to use this balancer's config outside Kubernetes.
  addresses: []

# A PodMonitor, for the Prometheus operator.
podMonitor: false
