# For the services that derive the grid's other keys. A warehouse must not have it.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      containers:
        - name: service
          env:
            - name: IDLEGRID_MASTER_KEY
              valueFrom:
                secretKeyRef: {name: idlegrid, key: IDLEGRID_MASTER_KEY}
