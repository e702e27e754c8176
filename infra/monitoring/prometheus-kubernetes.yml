# For a Prometheus in the cluster that runs infra/kubernetes. It needs no access to the Kubernetes API.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: idlegrid
    # idlegrid_build_info has a label `service` of its own.
    honor_labels: true
    dns_sd_configs:
      - names:
          - api-pods.idlegrid.svc
          - coordinator-pods.idlegrid.svc
          - scheduler-pods.idlegrid.svc
          - worker-gateway-pods.idlegrid.svc
          - warehouse.idlegrid.svc
        type: A
        port: 8080
        refresh_interval: 15s
    relabel_configs:
      - source_labels: [__meta_dns_name]
        regex: (api|coordinator|scheduler|worker-gateway|warehouse).*
        target_label: service
