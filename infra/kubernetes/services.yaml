# The services that keep nothing on disk. The files in patches/ complete them.
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: api
  labels: {app.kubernetes.io/component: service}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: api}
  template:
    metadata:
      labels: {app.kubernetes.io/name: api}
    spec:
      containers:
        - name: service
          command: [idlegrid, serve, api]
          env:
            - name: RABBITMQ_PASSWORD
              valueFrom:
                secretKeyRef: {name: idlegrid, key: RABBITMQ_PASSWORD_API}
            - name: IDLEGRID_AMQP_URL
              value: amqps://idlegrid-api:$(RABBITMQ_PASSWORD)@rabbitmq-0.rabbitmq:5671,rabbitmq-1.rabbitmq:5671,rabbitmq-2.rabbitmq:5671/?cafile=/etc/idlegrid/tls/ca.pem
            - name: IDLEGRID_BOOTSTRAP_TOKEN
              valueFrom:
                secretKeyRef: {name: idlegrid, key: IDLEGRID_BOOTSTRAP_TOKEN}
            - name: IDLEGRID_MANAGEMENT_URL
              value: https://rabbitmq-0.rabbitmq:15671,https://rabbitmq-1.rabbitmq:15671,https://rabbitmq-2.rabbitmq:15671
---
apiVersion: v1
kind: Service
metadata:
  name: api
spec:
  selector: {app.kubernetes.io/name: api}
  ports:
    - {name: http, port: 8080, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: api
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: api}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker-gateway
  labels: {app.kubernetes.io/component: service}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: worker-gateway}
  template:
    metadata:
      labels: {app.kubernetes.io/name: worker-gateway}
    spec:
      containers:
        - name: service
          command: [idlegrid, serve, worker-gateway]
          env:
            - name: RABBITMQ_PASSWORD
              valueFrom:
                secretKeyRef: {name: idlegrid, key: RABBITMQ_PASSWORD_WORKER_GATEWAY}
            - name: IDLEGRID_AMQP_URL
              value: amqps://idlegrid-worker-gateway:$(RABBITMQ_PASSWORD)@rabbitmq-0.rabbitmq:5671,rabbitmq-1.rabbitmq:5671,rabbitmq-2.rabbitmq:5671/?cafile=/etc/idlegrid/tls/ca.pem
            - name: IDLEGRID_JOIN_TOKEN
              valueFrom:
                secretKeyRef: {name: idlegrid, key: IDLEGRID_JOIN_TOKEN}
            - name: IDLEGRID_PROXIES
              value: "1"
---
apiVersion: v1
kind: Service
metadata:
  name: worker-gateway
spec:
  selector: {app.kubernetes.io/name: worker-gateway}
  ports:
    - {name: http, port: 8080, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: worker-gateway
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: worker-gateway}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: coordinator
  labels: {app.kubernetes.io/component: service}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: coordinator}
  template:
    metadata:
      labels: {app.kubernetes.io/name: coordinator}
    spec:
      containers:
        - name: service
          command: [idlegrid, serve, coordinator]
          env:
            - name: RABBITMQ_PASSWORD
              valueFrom:
                secretKeyRef: {name: idlegrid, key: RABBITMQ_PASSWORD_COORDINATOR}
            - name: IDLEGRID_AMQP_URL
              value: amqps://idlegrid-coordinator:$(RABBITMQ_PASSWORD)@rabbitmq-0.rabbitmq:5671,rabbitmq-1.rabbitmq:5671,rabbitmq-2.rabbitmq:5671/?cafile=/etc/idlegrid/tls/ca.pem
            - name: MONGODB_PASSWORD
              valueFrom:
                secretKeyRef: {name: idlegrid, key: MONGODB_PASSWORD_COORDINATOR}
            - name: IDLEGRID_MONGO_URL
              value: mongodb://idlegrid-coordinator:$(MONGODB_PASSWORD)@mongodb-0.mongodb:27017,mongodb-1.mongodb:27017,mongodb-2.mongodb:27017/?replicaSet=idlegrid&authSource=admin&tls=true&tlsCAFile=/etc/idlegrid/tls/ca.pem
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: coordinator
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: coordinator}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: scheduler
  labels: {app.kubernetes.io/component: service}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: scheduler}
  template:
    metadata:
      labels: {app.kubernetes.io/name: scheduler}
    spec:
      containers:
        - name: service
          command: [idlegrid, serve, scheduler]
          env:
            - name: RABBITMQ_PASSWORD
              valueFrom:
                secretKeyRef: {name: idlegrid, key: RABBITMQ_PASSWORD_SCHEDULER}
            - name: IDLEGRID_AMQP_URL
              value: amqps://idlegrid-scheduler:$(RABBITMQ_PASSWORD)@rabbitmq-0.rabbitmq:5671,rabbitmq-1.rabbitmq:5671,rabbitmq-2.rabbitmq:5671/?cafile=/etc/idlegrid/tls/ca.pem
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: scheduler
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: scheduler}
