# Moves the state of 2 stopped workers to 4. It is one step of the procedure in docs/sharding.md, so
# kustomization.yaml leaves it out. One machine must be able to attach all the volumes.
apiVersion: batch/v1
kind: Job
metadata:
  name: reshard
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: reshard
          image: streameval:0.1.0
          args:
            - reshard
            - --from=/old/0/state,/old/1/state
            - --to=/new/0/state,/new/1/state,/new/2/state,/new/3/state
          resources:
            requests: {cpu: "1", memory: 6Gi}
            limits: {cpu: "2", memory: 6Gi}  # it reads the old workers' state a column at a time
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: old-0, mountPath: /old/0}
            - {name: old-1, mountPath: /old/1}
            - {name: new-0, mountPath: /new/0}
            - {name: new-1, mountPath: /new/1}
            - {name: new-2, mountPath: /new/2}
            - {name: new-3, mountPath: /new/3}
      volumes:
        - {name: old-0, persistentVolumeClaim: {claimName: state-streameval-of-2-0}}
        - {name: old-1, persistentVolumeClaim: {claimName: state-streameval-of-2-1}}
        - {name: new-0, persistentVolumeClaim: {claimName: state-streameval-of-4-0}}
        - {name: new-1, persistentVolumeClaim: {claimName: state-streameval-of-4-1}}
        - {name: new-2, persistentVolumeClaim: {claimName: state-streameval-of-4-2}}
        - {name: new-3, persistentVolumeClaim: {claimName: state-streameval-of-4-3}}
