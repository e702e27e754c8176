# Three nodes, on three machines.
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: rabbitmq
  labels: {app.kubernetes.io/component: server}
spec:
  serviceName: rabbitmq
  replicas: 3
  podManagementPolicy: Parallel
  minReadySeconds: 30
  selector:
    matchLabels: {app.kubernetes.io/name: rabbitmq}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
  template:
    metadata:
      labels: {app.kubernetes.io/name: rabbitmq, app.kubernetes.io/component: server}
    spec:
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app.kubernetes.io/name: rabbitmq}
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 120
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: users
          image: idlegrid
          command: [sh, -ec, idlegrid servers rabbitmq > /etc/idlegrid/users/definitions.json]
          env:
            - name: RABBITMQ_PASSWORD
              valueFrom:
                secretKeyRef: {name: idlegrid, key: RABBITMQ_PASSWORD}
            - name: RABBITMQ_PASSWORD_API
              valueFrom:
                secretKeyRef: {name: idlegrid, key: RABBITMQ_PASSWORD_API}
            - name: RABBITMQ_PASSWORD_COORDINATOR
              valueFrom:
                secretKeyRef: {name: idlegrid, key: RABBITMQ_PASSWORD_COORDINATOR}
            - name: RABBITMQ_PASSWORD_SCHEDULER
              valueFrom:
                secretKeyRef: {name: idlegrid, key: RABBITMQ_PASSWORD_SCHEDULER}
            - name: RABBITMQ_PASSWORD_WORKER_GATEWAY
              valueFrom:
                secretKeyRef: {name: idlegrid, key: RABBITMQ_PASSWORD_WORKER_GATEWAY}
            - name: RABBITMQ_PASSWORD_WAREHOUSE
              valueFrom:
                secretKeyRef: {name: idlegrid, key: RABBITMQ_PASSWORD_WAREHOUSE}
          resources:
            requests: {cpu: 10m, memory: 64Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: users, mountPath: /etc/idlegrid/users}
      containers:
        - name: rabbitmq
          image: rabbitmq:4.2-management
          command:
            - sh
            - -ec
            # Erlang refuses a cookie that its group can read, which that of a mounted secret is.
            - |
              rm -f "$HOME/.erlang.cookie"
              (umask 077; printf %s "$COOKIE" > "$HOME/.erlang.cookie")
              exec docker-entrypoint.sh rabbitmq-server
          ports:
            - {name: amqp, containerPort: 5671}
            - {name: management, containerPort: 15671}
          env:
            - name: POD
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: RABBITMQ_NODENAME
              value: rabbit@$(POD).rabbitmq
            - name: RABBITMQ_USE_LONGNAME
              value: "true"
            - name: RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS
              value: -proto_dist inet_tls -ssl_dist_optfile /etc/idlegrid/peers-tls.config
            - name: RABBITMQ_CTL_ERL_ARGS
              value: $(RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS)
            - name: COOKIE
              valueFrom:
                secretKeyRef: {name: idlegrid, key: RABBITMQ_COOKIE}
          # It has no liveness probe: a node that is slow to recover its queues must not be killed.
          readinessProbe:
            tcpSocket: {port: amqp}
            periodSeconds: 5
          lifecycle:
            preStop:
              exec:
                command: [rabbitmq-upgrade, await_online_quorum_plus_one, --timeout, "60"]
          resources:
            requests: {cpu: 500m, memory: 2Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/rabbitmq}
            - {name: config, mountPath: /etc/rabbitmq/conf.d/20-idlegrid.conf, subPath: rabbitmq.conf}
            - {name: config, mountPath: /etc/rabbitmq/conf.d/30-peers.conf, subPath: rabbitmq-peers.conf}
            - {name: config, mountPath: /etc/idlegrid/peers-tls.config, subPath: rabbitmq-peers-tls.config}
            - {name: users, mountPath: /etc/idlegrid/users}
            - {name: tls, mountPath: /etc/idlegrid/tls}
      volumes:
        - name: config
          configMap: {name: rabbitmq}
        - {name: users, emptyDir: {medium: Memory}}
        - name: tls
          secret:
            secretName: idlegrid-servers
            items:
              - {key: ca.pem, path: ca.pem}
              - {key: rabbitmq.pem, path: rabbitmq.pem}
---
apiVersion: v1
kind: Service
metadata:
  name: rabbitmq
spec:
  clusterIP: None
  # The pods must find each other before any of them is ready.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: rabbitmq}
  ports:
    - {name: amqp, port: 5671}
    - {name: management, port: 15671}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: rabbitmq
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: rabbitmq}
