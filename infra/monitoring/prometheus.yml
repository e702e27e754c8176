# For a Prometheus on the network `services` of docker-compose.yml, whose DNS gives one address for each replica.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: idlegrid
    # idlegrid_build_info has a label `service` of its own.
    honor_labels: true
    dns_sd_configs:
      - names: [api, coordinator, scheduler, worker-gateway, warehouse, warehouse-2]
        type: A
        port: 8080
        refresh_interval: 15s
    relabel_configs:
      - source_labels: [__meta_dns_name]
        regex: (api|coordinator|scheduler|worker-gateway|warehouse).*
        target_label: service
