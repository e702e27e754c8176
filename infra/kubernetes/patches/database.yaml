# For the services that have a database.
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
            - name: MONGODB_PASSWORD
              valueFrom:
                secretKeyRef: {name: idlegrid, key: MONGODB_PASSWORD}
            - name: IDLEGRID_MONGO_URL
              value: mongodb://idlegrid:$(MONGODB_PASSWORD)@mongodb-0.mongodb:27017,mongodb-1.mongodb:27017,mongodb-2.mongodb:27017/?replicaSet=idlegrid&authSource=admin
