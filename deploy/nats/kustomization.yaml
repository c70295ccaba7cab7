# Hands these files to deploy/kubernetes. The name gets a hash, so a changed mapping restarts the nodes in turn.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
configMapGenerator:
  - name: nats
    files: [nats.conf, mapping.conf]
