# The number of shards is in the name, in a label and in `replicas`, and must be that of ../nats/mapping.conf.
# Do not scale this set: docs/sharding.md shows how to move to another size and keep every window.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: streameval-of-2
spec:
  replicas: 2
  serviceName: streameval
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: streameval
      shards: "2"
  template:
    metadata:
      labels:
        app.kubernetes.io/name: streameval
        shards: "2"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 120  # to score the backlog and write a snapshot
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: streameval
          image: streameval:0.1.0
          args: [run]
          envFrom:
            - configMapRef: {name: streameval}
          env:
            - name: STREAMEVAL_SHARD
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: STREAMEVAL_SHARDS
              valueFrom: {fieldRef: {fieldPath: "metadata.labels['shards']"}}
            - name: STREAMEVAL_PASSWORD
              valueFrom: {secretKeyRef: {name: nats-logins, key: worker}}
            - {name: STREAMEVAL_LISTEN, value: "0.0.0.0:10477"}
            - {name: STREAMEVAL_STATE, value: /var/lib/streameval/state}
          ports:
            - {name: http, containerPort: 10477}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {cpu: "2", memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/streameval}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir: {sizeLimit: 64Mi}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
