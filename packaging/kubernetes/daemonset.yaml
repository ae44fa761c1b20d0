# The exporter on every node. Build the image from packaging/container and name it below.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: joules
  labels:
    app.kubernetes.io/name: joules
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: joules
  template:
    metadata:
      labels:
        app.kubernetes.io/name: joules
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9410"
    spec:
      # Needed where NVIDIA's runtime is not the nodes' default:
      # runtimeClassName: nvidia
      automountServiceAccountToken: false
      tolerations:
        - operator: Exists
          effect: NoSchedule
      containers:
        - name: joules
          image: localhost/joules:latest
          imagePullPolicy: IfNotPresent
          args: ["serve", "--prometheus", "0.0.0.0:9410", "--label", "node=$(NODE_NAME)"]
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            # The runtime masks RAPL in the container's own /sys.
            - name: JOULES_SYSFS_ROOT
              value: /host/sys
          ports:
            - name: metrics
              containerPort: 9410
          # Not /health: a lost GPU is a reason to alert, and to go on measuring the others.
          livenessProbe:
            httpGet:
              path: /metrics
              port: metrics
            initialDelaySeconds: 30
            timeoutSeconds: 5
          # No nvidia.com/gpu: asking for one would take it from the jobs.
          resources:
            requests:
              cpu: 10m
              memory: 32Mi
            limits:
              memory: 256Mi
          securityContext:
            # RAPL's files belong to root. For GPUs alone, any user will do.
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: ["ALL"]
            seccompProfile:
              type: RuntimeDefault
          volumeMounts:
            - name: sys
              mountPath: /host/sys
              readOnly: true
      volumes:
        - name: sys
          hostPath:
            path: /sys
            type: Directory
