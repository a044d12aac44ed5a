# Founds a cluster on the volume that kvd-0 will use. Run it once, before kvd.yaml,
# and delete the pod when it is ready: see docs/deploy.md.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: data-kvd-0
  labels: {app.kubernetes.io/name: kvd}
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 20Gi}
---
apiVersion: v1
kind: Pod
metadata:
  name: kvd-found
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  enableServiceLinks: false
  securityContext:
    runAsNonRoot: true
    fsGroup: 65532
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: kvd
      image: kvd
      # Nothing outside the pod can reach these addresses, so it needs no credentials.
      env:
        - {name: KVD_NAME, value: kvd-0}
        - {name: KVD_HTTP, value: "127.0.0.1:8098"}
        - {name: KVD_PEER, value: "127.0.0.1:8099"}
        - {name: KVD_PARTITIONS, value: "256"}
      readinessProbe:
        exec:
          command: [/usr/local/bin/kvd, buckets, --url, "127.0.0.1:8098"]
        periodSeconds: 2
        timeoutSeconds: 5
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: data, mountPath: /var/lib/kvd}
  volumes:
    - name: data
      persistentVolumeClaim: {claimName: data-kvd-0}
