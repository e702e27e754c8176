# A grid that outlives the loss of any one machine. See docs/cluster.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: idlegrid

images:
  # Built from infra/Dockerfile. Set newName to where you have pushed it.
  - name: idlegrid
    newName: idlegrid
    newTag: 0.1.0

labels:
  - pairs: {app.kubernetes.io/part-of: idlegrid}
    includeTemplates: true

resources:
  - namespace.yaml
  - rabbitmq.yaml
  - mongodb.yaml
  - services.yaml
  - warehouses.yaml
  - ingress.yaml
  - scraping.yaml

configMapGenerator:
  - name: rabbitmq
    files: [rabbitmq.conf, rabbitmq-peers.conf, rabbitmq-peers-tls.config]
  - name: mongodb
    files: [initiate.py]

patches:
  - path: patches/every-service.yaml
    target: {labelSelector: app.kubernetes.io/component=service}
  - path: patches/signing-key.yaml
    target: {labelSelector: app.kubernetes.io/component=service, name: api|coordinator|worker-gateway|warehouse}
  - path: patches/master-key.yaml
    target: {labelSelector: app.kubernetes.io/component=service, name: api|coordinator|worker-gateway}
