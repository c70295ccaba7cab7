# Each worker has figures of its own, so there is a name for each pod and no balancing between them.
apiVersion: v1
kind: Service
metadata:
  name: streameval
spec:
  clusterIP: None
  publishNotReadyAddresses: true  # a worker that has lost its broker still has figures, and says so
  selector:
    app.kubernetes.io/name: streameval
  ports:
    - {name: http, port: 10477, targetPort: http}
