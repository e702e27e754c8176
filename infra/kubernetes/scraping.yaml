# Names that give Prometheus the address of every replica, ready or not. The warehouses have one already.
---
apiVersion: v1
kind: Service
metadata:
  name: api-pods
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: api}
---
apiVersion: v1
kind: Service
metadata:
  name: coordinator-pods
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: coordinator}
---
apiVersion: v1
kind: Service
metadata:
  name: scheduler-pods
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: scheduler}
---
apiVersion: v1
kind: Service
metadata:
  name: worker-gateway-pods
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: worker-gateway}
