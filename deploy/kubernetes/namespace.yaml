apiVersion: v1
kind: Namespace
metadata:
  name: streameval
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
