# For the services that sign or check the warehouses' URLs.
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
            - name: IDLEGRID_SIGNING_KEY
              valueFrom:
                secretKeyRef: {name: idlegrid, key: IDLEGRID_SIGNING_KEY}
