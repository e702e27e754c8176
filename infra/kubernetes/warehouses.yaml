# Each pod is a warehouse of its own name, with its own volume. The files in patches/ complete them.
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: warehouse
  labels: {app.kubernetes.io/component: service}
spec:
  serviceName: warehouse
  replicas: 2
  podManagementPolicy: Parallel
  minReadySeconds: 30
  selector:
    matchLabels: {app.kubernetes.io/name: warehouse}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 100Gi}
  template:
    metadata:
      labels: {app.kubernetes.io/name: warehouse, app.kubernetes.io/component: service}
    spec:
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app.kubernetes.io/name: warehouse}
      containers:
        - name: service
          command: [idlegrid, serve, warehouse]
          env:
            - name: RABBITMQ_PASSWORD
              valueFrom:
                secretKeyRef: {name: idlegrid, key: RABBITMQ_PASSWORD_WAREHOUSE}
            - name: IDLEGRID_AMQP_URL
              value: amqps://idlegrid-warehouse:$(RABBITMQ_PASSWORD)@rabbitmq-0.rabbitmq:5671,rabbitmq-1.rabbitmq:5671,rabbitmq-2.rabbitmq:5671/?cafile=/etc/idlegrid/tls/ca.pem
            - name: MONGODB_PASSWORD
              valueFrom:
                secretKeyRef: {name: idlegrid, key: MONGODB_PASSWORD_WAREHOUSE}
            - name: IDLEGRID_MONGO_URL
              value: mongodb://idlegrid-warehouse:$(MONGODB_PASSWORD)@mongodb-0.mongodb:27017,mongodb-1.mongodb:27017,mongodb-2.mongodb:27017/?replicaSet=idlegrid&authSource=admin&tls=true&tlsCAFile=/etc/idlegrid/tls/ca.pem
            - name: IDLEGRID_WAREHOUSE_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: IDLEGRID_INTERNAL_URL
              value: http://$(IDLEGRID_WAREHOUSE_NAME).warehouse:8080
            # Below the volume's root, which may hold lost+found.
            - name: IDLEGRID_WAREHOUSE_DIR
              value: /var/lib/idlegrid/warehouse/store
          volumeMounts:
            - {name: data, mountPath: /var/lib/idlegrid/warehouse}
---
apiVersion: v1
kind: Service
metadata:
  name: warehouse
spec:
  clusterIP: None
  # The pods must find each other before any of them is ready.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: warehouse}
  ports:
    - {name: http, port: 8080, targetPort: http}
---
apiVersion: v1
kind: Service
metadata:
  name: warehouse-0
spec:
  selector: {statefulset.kubernetes.io/pod-name: warehouse-0}
  ports:
    - {name: http, port: 8080, targetPort: http}
---
apiVersion: v1
kind: Service
metadata:
  name: warehouse-1
spec:
  selector: {statefulset.kubernetes.io/pod-name: warehouse-1}
  ports:
    - {name: http, port: 8080, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: warehouse
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: warehouse}
