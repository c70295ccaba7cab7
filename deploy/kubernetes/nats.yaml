# One address for all the nodes that are up. Publishers and workers connect here, and again if theirs is lost.
apiVersion: v1
kind: Service
metadata:
  name: mqtt
spec:
  selector:
    app.kubernetes.io/name: nats
  ports:
    - {name: mqtt, port: 1883, targetPort: mqtt}
---
apiVersion: v1
kind: Service
metadata:
  name: nats
spec:
  clusterIP: None
  publishNotReadyAddresses: true  # a node is not ready until it has found the others
  selector:
    app.kubernetes.io/name: nats
  ports:
    - {name: cluster, port: 6222, targetPort: cluster}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: nats
spec:
  replicas: 3
  serviceName: nats
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: nats
  template:
    metadata:
      labels:
        app.kubernetes.io/name: nats
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: nats
      containers:
        - name: nats
          image: nats:2.9-alpine
          command: [nats-server, --config, /etc/nats/nats.conf]
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: NODE_PASSWORD
              valueFrom: {secretKeyRef: {name: nats-logins, key: node}}
            - name: PUBLISHER_PASSWORD
              valueFrom: {secretKeyRef: {name: nats-logins, key: publisher}}
            - name: WORKER_PASSWORD
              valueFrom: {secretKeyRef: {name: nats-logins, key: worker}}
            - {name: STORE_DIR, value: '"/data"'}
            - {name: MQTT_LISTEN, value: '"0.0.0.0:1883"'}
            - {name: CLUSTER_LISTEN, value: '"0.0.0.0:6222"'}
            - {name: MONITOR_LISTEN, value: '"0.0.0.0:8222"'}
            - name: ROUTES
              value: >-
                ["nats://node:$(NODE_PASSWORD)@nats-0.nats:6222",
                "nats://node:$(NODE_PASSWORD)@nats-1.nats:6222",
                "nats://node:$(NODE_PASSWORD)@nats-2.nats:6222"]
          ports:
            - {name: mqtt, containerPort: 1883}
            - {name: cluster, containerPort: 6222}
            - {name: monitor, containerPort: 8222}
          livenessProbe:
            httpGet: {path: /, port: monitor}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:  # passes once this node's copy of the streams is current
            httpGet: {path: /healthz, port: monitor}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 2Gi}
            limits: {cpu: "2", memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/nats, readOnly: true}
            - {name: data, mountPath: /data}
      volumes:
        - name: config
          configMap: {name: nats}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: nats
spec:
  maxUnavailable: 1  # two of three make a quorum
  selector:
    matchLabels:
      app.kubernetes.io/name: nats
---
# Only MQTT is open to other pods: the monitoring port has no login.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: nats
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: nats
  ingress:
    - ports: [{port: mqtt}]
    - ports: [{port: cluster}]
      from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: nats
