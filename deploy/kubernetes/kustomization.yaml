# A NATS cluster and two workers. It needs the Secret `nats-logins`: see docs/sharding.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: streameval
resources:
  - namespace.yaml
  - ../nats
  - nats.yaml
  - workers.yaml
  - service.yaml
configMapGenerator:
  # Any setting of `streameval run`, for all workers alike.
  - name: streameval
    options:
      disableNameSuffixHash: true
    literals:
      - STREAMEVAL_BROKER=mqtt://mqtt:1883
      - STREAMEVAL_USERNAME=worker
      - STREAMEVAL_PROTOCOL=3.1.1
