# An agent on every node. There is no published image: put the static binary into one of your own, as in
#   FROM scratch
#   COPY oxperf /oxperf
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: oxperf-agent
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: oxperf-agent
  template:
    metadata:
      labels:
        app.kubernetes.io/name: oxperf-agent
    spec:
      # Without it, samples have no ids, and their processes cannot be read.
      hostPID: true
      automountServiceAccountToken: false
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: agent
          image: oxperf:0.1.0
          command: [/oxperf, agent, -a]
          args:
            - --dir=/var/lib/oxperf
            - --keep=2G,14d
            - --label=host=$(NODE_NAME)
            - --prometheus=0.0.0.0:9464
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          ports:
            - name: metrics
              containerPort: 9464
          # This also keeps it in the node's cgroup namespace, so that it sees the paths of other pods.
          securityContext:
            privileged: true
          resources:
            requests:
              cpu: 20m
              memory: 128Mi
            limits:
              memory: 1Gi
          volumeMounts:
            - name: profiles
              mountPath: /var/lib/oxperf
      volumes:
        - name: profiles
          hostPath:
            path: /var/lib/oxperf
            type: DirectoryOrCreate
