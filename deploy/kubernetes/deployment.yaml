apiVersion: apps/v1
kind: Deployment
metadata:
  name: bulkhead
spec:
  # So that an old pod has drained, and closed its connections, before the next one is stopped.
  minReadySeconds: 30
  strategy:
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  template:
    metadata:
      annotations:
        prometheus.io/scrape: 'true'
        prometheus.io/port: '9464'
        prometheus.io/path: /metrics
    spec:
      automountServiceAccountToken: false
      # Or the service would become BULKHEAD_PORT and the like.
      enableServiceLinks: false
      # The pause below, then BULKHEAD_DRAIN_MS, with time to hand the rest over.
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        fsGroup: 1000
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: bulkhead
      containers:
        - name: bulkhead
          image: bulkhead
          # BULKHEAD_DATABASE_URL and BULKHEAD_MASTER_KEY are named so that a pod without them does not start on SQLite.
          env:
            - name: BULKHEAD_DATABASE_URL
              valueFrom:
                secretKeyRef: { name: bulkhead, key: BULKHEAD_DATABASE_URL }
            - name: BULKHEAD_MASTER_KEY
              valueFrom:
                secretKeyRef: { name: bulkhead, key: BULKHEAD_MASTER_KEY }
            # The service leaves this port out, so no ingress reaches it.
            - { name: OTEL_METRICS_EXPORTER, value: prometheus }
            - { name: OTEL_EXPORTER_PROMETHEUS_HOST, value: 0.0.0.0 }
          envFrom:
            - secretRef: { name: bulkhead }
          ports:
            - name: http
              containerPort: 7700
            - name: metrics
              containerPort: 9464
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 150
          # Not /readyz: a restart is no cure for a database that is away.
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
          lifecycle:
            # Gives the load balancer time to stop sending requests.
            preStop:
              sleep: { seconds: 5 }
          resources:
            requests: { cpu: '1', memory: 1Gi }
            limits: { memory: 4Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - { name: cache, mountPath: /data }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: cache
          emptyDir: {}
        - name: tmp
          emptyDir: {}
