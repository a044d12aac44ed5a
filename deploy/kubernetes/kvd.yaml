# Three nodes. They need the secret kvd-node: see docs/deploy.md.
apiVersion: v1
kind: Service
metadata:
  name: kvd
spec:
  selector: {app.kubernetes.io/name: kvd}
  ports:
    - {name: https, port: 8098}
    - {name: pb, port: 8087}
---
apiVersion: v1
kind: Service
metadata:
  name: kvd-nodes
spec:
  clusterIP: None
  # A node must find its peers before it can be ready.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: kvd}
  ports:
    - {name: https, port: 8098}
    - {name: pb, port: 8087}
    - {name: peer, port: 8099}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: kvd
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: kvd}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: kvd
spec:
  replicas: 3
  serviceName: kvd-nodes
  # A pod that is down must not keep the later ones from starting. Updates still go one at a time.
  podManagementPolicy: Parallel
  # Time for its peers to see that a node is back, before the next one stops.
  minReadySeconds: 15
  selector:
    matchLabels: {app.kubernetes.io/name: kvd}
  template:
    metadata:
      labels: {app.kubernetes.io/name: kvd}
    spec:
      # A node drains for up to 28 s, after the preStop pause.
      terminationGracePeriodSeconds: 40
      automountServiceAccountToken: false
      # They would be KVD_* variables.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app.kubernetes.io/name: kvd}
      containers:
        - name: kvd
          image: kvd
          env:
            - name: KVD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            # Not the pod's name, which resolves to its last address for a while after a restart.
            - {name: KVD_PEER, value: "[$(POD_IP)]:8099"}
            # The cluster forms when all three are there and new, so a lost volume cannot start a second one.
            - {name: KVD_JOIN, value: "kvd-0.kvd-nodes:8099,kvd-1.kvd-nodes:8099,kvd-2.kvd-nodes:8099"}
            - {name: KVD_CREDENTIALS, value: /etc/kvd/node}
            - {name: KVD_LOG_FORMAT, value: json}
          ports:
            - {name: https, containerPort: 8098}
            - {name: pb, containerPort: 8087}
            - {name: peer, containerPort: 8099}
          startupProbe:
            httpGet: {path: /livez, port: https, scheme: HTTPS}
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /livez, port: https, scheme: HTTPS}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 5
            timeoutSeconds: 5
          lifecycle:
            # Time for the service to stop sending requests here.
            preStop:
              sleep: {seconds: 5}
          resources:
            requests: {cpu: 500m, memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/kvd}
            - {name: credentials, mountPath: /etc/kvd/node, readOnly: true}
      volumes:
        - name: credentials
          secret: {secretName: kvd-node, defaultMode: 0440}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
