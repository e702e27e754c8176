# A replica set of three, on three machines.
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: mongodb
  labels: {app.kubernetes.io/component: server}
spec:
  serviceName: mongodb
  replicas: 3
  podManagementPolicy: Parallel
  minReadySeconds: 30
  selector:
    matchLabels: {app.kubernetes.io/name: mongodb}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
  template:
    metadata:
      labels: {app.kubernetes.io/name: mongodb, app.kubernetes.io/component: server}
    spec:
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app.kubernetes.io/name: mongodb}
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: mongodb
          image: mongo:8.0
          command:
            - sh
            - -ec
            # MongoDB refuses a key that its group can read, which that of a mounted secret is.
            - |
              (umask 077; printf %s "$MONGODB_KEY" > /tmp/key)
              exec mongod --replSet idlegrid --keyFile /tmp/key --bind_ip_all --quiet --noscripting --wiredTigerCacheSizeGB 1 \
                --tlsMode requireTLS --tlsCertificateKeyFile /etc/idlegrid/tls/mongodb.pem \
                --tlsCAFile /etc/idlegrid/tls/ca.pem --tlsAllowConnectionsWithoutCertificates
          ports:
            - {name: mongodb, containerPort: 27017}
          env:
            - name: MONGODB_KEY
              valueFrom:
                secretKeyRef: {name: idlegrid, key: MONGODB_KEY}
            # The image sets rseq=0, with which MongoDB 8 refuses to start on recent kernels.
            - name: GLIBC_TUNABLES
              value: glibc.pthread.rseq=1
          readinessProbe:
            tcpSocket: {port: mongodb}
            periodSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 3Gi}
            limits: {memory: 3Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data/db}
            - {name: tls, mountPath: /etc/idlegrid/tls}
        - name: initiate
          image: idlegrid
          command:
            - sh
            - -ec
            - |
              trap exit TERM
              python /scripts/initiate.py "$POD.mongodb:27017" mongodb-0.mongodb:27017 mongodb-1.mongodb:27017 mongodb-2.mongodb:27017
              until idlegrid servers mongodb --apply --warehouse warehouse-0 --warehouse warehouse-1; do sleep 2; done
              sleep infinity & wait
          env:
            - name: POD
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: MONGODB_PASSWORD
              valueFrom:
                secretKeyRef: {name: idlegrid, key: MONGODB_PASSWORD}
            - name: MONGODB_PASSWORD_COORDINATOR
              valueFrom:
                secretKeyRef: {name: idlegrid, key: MONGODB_PASSWORD_COORDINATOR}
            - name: MONGODB_PASSWORD_WAREHOUSE
              valueFrom:
                secretKeyRef: {name: idlegrid, key: MONGODB_PASSWORD_WAREHOUSE}
            - name: MONGODB_CA_FILE
              value: /etc/idlegrid/tls/ca.pem
            - name: MONGODB_ADMIN_URL
              value: mongodb://idlegrid:$(MONGODB_PASSWORD)@mongodb-0.mongodb:27017,mongodb-1.mongodb:27017,mongodb-2.mongodb:27017/?replicaSet=idlegrid&authSource=admin&tls=true&tlsCAFile=/etc/idlegrid/tls/ca.pem
          resources:
            requests: {cpu: 10m, memory: 64Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: scripts, mountPath: /scripts}
            - {name: tls, mountPath: /etc/idlegrid/tls}
      volumes:
        - name: scripts
          configMap: {name: mongodb}
        - name: tls
          secret:
            secretName: idlegrid-servers
            items:
              - {key: ca.pem, path: ca.pem}
              - {key: mongodb.pem, path: mongodb.pem}
---
apiVersion: v1
kind: Service
metadata:
  name: mongodb
spec:
  clusterIP: None
  # The pods must find each other before any of them is ready.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: mongodb}
  ports:
    - {name: mongodb, port: 27017}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: mongodb
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: mongodb}
