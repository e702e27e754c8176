# promtool test rules alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a busy grid in good health, with a takeover and a short outage
    interval: 1m
    input_series:
      - {series: 'idlegrid_ready{service="api"}', values: 1x90}
      - {series: 'idlegrid_ready{service="coordinator"}', values: 1x90}
      - {series: 'idlegrid_ready{service="scheduler"}', values: 1x90}
      - {series: 'idlegrid_ready{service="worker-gateway"}', values: 1x90}
      - {series: 'idlegrid_ready{service="warehouse"}', values: 1x90}
      - {series: 'idlegrid_ready{service="api", instance="b"}', values: 1x9 0x3 1x76}
      - {series: 'up{job="idlegrid", service="api"}', values: 1x9 0x3 1x76}
      - {series: 'idlegrid_build_info{version="1"}', values: 1x90}
      - {series: 'idlegrid_partitions_owned{instance="a"}', values: 9x10 9 17x78}
      - {series: 'idlegrid_partitions_owned{instance="b"}', values: 8x10 0x79}
      - {series: 'idlegrid_partition_loads_total', values: 9x11 17x78}
      - {series: 'idlegrid_scheduler_active{instance="a"}', values: 1x90}
      - {series: 'idlegrid_scheduler_active{instance="b"}', values: 0x90}
      - {series: 'idlegrid_jobs{state="queued"}', values: 5000x90}
      - {series: 'idlegrid_jobs{state="held"}', values: 0x90}
      - {series: 'idlegrid_worker_sockets', values: 40x90}
      - {series: 'idlegrid_workers{state="quarantined"}', values: 0x90}
      - {series: 'idlegrid_attempts_total{outcome="succeeded"}', values: 0+100x90}
      - {series: 'idlegrid_attempts_total{outcome="lost"}', values: 0+2x90}
      - {series: 'idlegrid_queue_messages{queue="idlegrid.parked"}', values: 0x90}
      - {series: 'idlegrid_queue_messages{queue="idlegrid.grace.30s"}', values: 2000x90}
      - {series: 'idlegrid_commit_seconds_bucket{le="0.01"}', values: 0+100x90}
      - {series: 'idlegrid_commit_seconds_bucket{le="+Inf"}', values: 0+100x90}
      - {series: 'idlegrid_http_requests_total{service="api", route="/api/v1/info", status="200"}', values: 0+100x90}
      - {series: 'idlegrid_http_requests_total{service="api", route="/readyz", status="503"}', values: 0+20x90}
      - {series: 'idlegrid_warehouse_free_bytes', values: 9000000000x90}
      - {series: 'idlegrid_warehouse_files_short_of_copies', values: 0x9 70x5 0x74}
      - {series: 'idlegrid_warehouse_files_lost', values: 0x90}
      - {series: 'idlegrid_warehouse_rotten_files_total', values: 3x90}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 13m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 80m
        exp_samples: []

  - name: nothing runs
    interval: 1m
    input_series:
      - {series: 'up{job="idlegrid", service="api"}', values: 0x10}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 1m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="IdlegridServiceMissing"}', value: 5}
          - {labels: '{alertname="IdlegridReplicaDown"}', value: 1}

  - name: the services run but do not work
    interval: 1m
    input_series:
      - {series: 'idlegrid_ready{service="api"}', values: 1x90}
      - {series: 'idlegrid_ready{service="coordinator"}', values: 1x90}
      - {series: 'idlegrid_ready{service="scheduler"}', values: 1x90}
      - {series: 'idlegrid_ready{service="worker-gateway"}', values: 1x90}
      - {series: 'idlegrid_ready{service="warehouse"}', values: 1x90}
      - {series: 'idlegrid_ready{service="api", instance="b"}', values: 0x90}
      - {series: 'idlegrid_partitions_owned', values: 16x90}
      - {series: 'idlegrid_scheduler_active', values: 0x90}
      - {series: 'idlegrid_queue_messages{queue="idlegrid.parked"}', values: 1x90}
      - {series: 'idlegrid_queue_messages{queue="idlegrid.partition.3"}', values: 2000x90}
      - {series: 'idlegrid_partition_loads_total', values: 0+30x90}
      - {series: 'idlegrid_commit_seconds_bucket{le="0.25"}', values: 0+50x90}
      - {series: 'idlegrid_commit_seconds_bucket{le="1"}', values: 0+100x90}
      - {series: 'idlegrid_commit_seconds_bucket{le="+Inf"}', values: 0+100x90}
      - {series: 'idlegrid_http_requests_total{service="api", route="/api/v1/info", status="200"}', values: 0+90x90}
      - {series: 'idlegrid_http_requests_total{service="api", route="/api/v1/info", status="503"}', values: 0+10x90}
      - {series: 'idlegrid_build_info{version="1"}', values: 1x90}
      - {series: 'idlegrid_build_info{version="2"}', values: 1x90}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 80m
        exp_samples:
          - {labels: '{alertname="IdlegridReplicaNotReady"}', value: 1}
          - {labels: '{alertname="IdlegridPartitionsUnowned"}', value: 1}
          - {labels: '{alertname="IdlegridNoActiveScheduler"}', value: 1}
          - {labels: '{alertname="IdlegridMessagesParked"}', value: 1}
          - {labels: '{alertname="IdlegridInboxBacklog"}', value: 1}
          - {labels: '{alertname="IdlegridPartitionsReloading"}', value: 1}
          - {labels: '{alertname="IdlegridSlowCommits"}', value: 1}
          - {labels: '{alertname="IdlegridServerErrors"}', value: 1}
          - {labels: '{alertname="IdlegridMixedVersions"}', value: 1}

  - name: the workers are in trouble
    interval: 1m
    input_series:
      - {series: 'idlegrid_ready{service="api"}', values: 1x90}
      - {series: 'idlegrid_ready{service="coordinator"}', values: 1x90}
      - {series: 'idlegrid_ready{service="scheduler"}', values: 1x90}
      - {series: 'idlegrid_ready{service="worker-gateway"}', values: 1x90}
      - {series: 'idlegrid_ready{service="warehouse"}', values: 1x90}
      - {series: 'idlegrid_jobs{state="queued"}', values: 10x90}
      - {series: 'idlegrid_jobs{state="held"}', values: 1x90}
      - {series: 'idlegrid_worker_sockets', values: 0x90}
      - {series: 'idlegrid_workers{state="quarantined"}', values: 1x90}
      - {series: 'idlegrid_attempts_total{outcome="succeeded"}', values: 0+10x90}
      - {series: 'idlegrid_attempts_total{outcome="lost"}', values: 0+5x90}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 80m
        exp_samples:
          - {labels: '{alertname="IdlegridJobsWithoutWorkers"}', value: 1}
          - {labels: '{alertname="IdlegridJobsHeld"}', value: 1}
          - {labels: '{alertname="IdlegridWorkersQuarantined"}', value: 1}
          - {labels: '{alertname="IdlegridAttemptsLost"}', value: 1}

  - name: a warehouse is in trouble
    interval: 1m
    input_series:
      - {series: 'idlegrid_ready{service="api"}', values: 1x90}
      - {series: 'idlegrid_ready{service="coordinator"}', values: 1x90}
      - {series: 'idlegrid_ready{service="scheduler"}', values: 1x90}
      - {series: 'idlegrid_ready{service="worker-gateway"}', values: 1x90}
      - {series: 'idlegrid_ready{service="warehouse"}', values: 1x90}
      - {series: 'idlegrid_warehouse_free_bytes', values: 1000000x90}
      - {series: 'idlegrid_warehouse_files_short_of_copies', values: 7x90}
      - {series: 'idlegrid_warehouse_files_lost', values: 1x90}
      - {series: 'idlegrid_warehouse_rotten_files_total', values: 0x50 1x39}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 80m
        exp_samples:
          - {labels: '{alertname="IdlegridWarehouseFilling"}', value: 1}
          - {labels: '{alertname="IdlegridFilesShortOfCopies"}', value: 1}
          - {labels: '{alertname="IdlegridFilesLost"}', value: 1}
          - {labels: '{alertname="IdlegridFilesRotting"}', value: 1}
