# The grid's one address. /metrics and the health checks stay inside. Set the host, and make the secret idlegrid-tls.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: idlegrid
  annotations:
    # Any controller must likewise pass files of any size on as they come, and leave quiet connections open.
    nginx.ingress.kubernetes.io/proxy-body-size: "0"
    nginx.ingress.kubernetes.io/proxy-request-buffering: "off"
    nginx.ingress.kubernetes.io/proxy-buffering: "off"
    nginx.ingress.kubernetes.io/proxy-read-timeout: "3600"
spec:
  tls:
    - hosts: [grid.example.org]
      secretName: idlegrid-tls
  rules:
    - host: grid.example.org
      http:
        paths:
          - path: /api
            pathType: Prefix
            backend:
              service: {name: api, port: {name: http}}
          - path: /console
            pathType: Prefix
            backend:
              service: {name: api, port: {name: http}}
          - path: /volunteer
            pathType: Prefix
            backend:
              service: {name: api, port: {name: http}}
          - path: /workflow.schema.json
            pathType: ImplementationSpecific
            backend:
              service: {name: api, port: {name: http}}
          - path: /worker
            pathType: Prefix
            backend:
              service: {name: worker-gateway, port: {name: http}}
          - path: /warehouse/warehouse-0
            pathType: Prefix
            backend:
              service: {name: warehouse-0, port: {name: http}}
          - path: /warehouse/warehouse-1
            pathType: Prefix
            backend:
              service: {name: warehouse-1, port: {name: http}}
