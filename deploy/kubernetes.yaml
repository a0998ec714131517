# Three agents. docs/installing.md says how to make the image and the key.
apiVersion: v1
kind: Service
metadata: {name: thalweg-mesh}
spec:
  clusterIP: None
  # Agents are ready only once they have found each other.
  publishNotReadyAddresses: true
  selector: {app: thalweg}
  ports:
    - {name: mesh, port: 7421}
    - {name: gossip, port: 7421, protocol: UDP}
---
apiVersion: v1
kind: Service
metadata: {name: thalweg}
spec:
  selector: {app: thalweg}
  ports:
    - {name: api, port: 7420}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: thalweg}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: thalweg}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: thalweg}
spec:
  serviceName: thalweg-mesh
  replicas: 3
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: thalweg}
  template:
    metadata:
      labels: {app: thalweg}
    spec:
      terminationGracePeriodSeconds: 75
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 7420
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          # Two copies of a shard on one host would be one.
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app: thalweg}
      containers:
        - name: agent
          image: thalweg
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
          args:
            - agent
            - --key-file=/etc/thalweg/cluster.key
            - --advertise=$(POD_IP):7421
            - --join=thalweg-mesh:7421
            - --expect=3
            - --log-format=json
          ports:
            - {name: api, containerPort: 7420}
            - {name: mesh, containerPort: 7421}
            - {name: gossip, containerPort: 7421, protocol: UDP}
          readinessProbe:
            httpGet: {path: /readyz, port: api, scheme: HTTPS}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: api, scheme: HTTPS}
            failureThreshold: 6
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {cpu: "2", memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/thalweg}
            - {name: key, mountPath: /etc/thalweg, readOnly: true}
      volumes:
        - name: key
          secret: {secretName: thalweg-key, defaultMode: 288} # 0440
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
