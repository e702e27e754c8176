# Each rule's `action` says what to do. alerts.test.yml shows when each fires.
groups:
  - name: idlegrid
    rules:
      - alert: IdlegridServiceMissing
        expr: |
          label_replace(absent(idlegrid_ready{service="api"} == 1), "service", "api", "", "")
          or label_replace(absent(idlegrid_ready{service="coordinator"} == 1), "service", "coordinator", "", "")
          or label_replace(absent(idlegrid_ready{service="scheduler"} == 1), "service", "scheduler", "", "")
          or label_replace(absent(idlegrid_ready{service="worker-gateway"} == 1), "service", "worker-gateway", "", "")
          or label_replace(absent(idlegrid_ready{service="warehouse"} == 1), "service", "warehouse", "", "")
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No {{ $labels.service }} is ready
          action: Start one. If one runs, its /readyz says what it is waiting for.

      - alert: IdlegridReplicaDown
        expr: up{job="idlegrid"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.service }} at {{ $labels.instance }} does not answer
          action: Read the end of its log, and restart it.

      - alert: IdlegridReplicaNotReady
        expr: idlegrid_ready == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.service }} at {{ $labels.instance }} is not ready
          action: Its /readyz says what it is waiting for; `idlegrid doctor` checks the broker and the database.

      - alert: IdlegridPartitionsUnowned
        expr: sum(idlegrid_partitions_owned) < 17
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Only {{ $value }} of the 17 partitions have a coordinator
          action: Run `idlegrid doctor`, and look for `partition cannot be loaded` in the coordinators' logs.

      - alert: IdlegridNoActiveScheduler
        expr: sum(idlegrid_scheduler_active) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Schedulers run, but none is active
          action: Check that idlegrid.scheduler has consumers in `idlegrid queues list`, and restart the schedulers.

      - alert: IdlegridJobsWithoutWorkers
        expr: sum(idlegrid_jobs{state="queued"}) > 0 unless sum(idlegrid_worker_sockets) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Jobs are queued and no worker is connected
          action: "Start workers, or check that they can reach the gateway: `idlegrid workers` says when each was last seen."

      - alert: IdlegridJobsHeld
        expr: sum(idlegrid_jobs{state="held"}) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "{{ $value }} jobs are held"
          action: "`idlegrid jobs APP --state held` gives the reason. Release or cancel them."

      - alert: IdlegridAttemptsLost
        expr: |
          sum(increase(idlegrid_attempts_total{outcome="lost"}[30m]))
          > (0.1 * sum(increase(idlegrid_attempts_total[30m])) + 10)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: More than a tenth of the attempts are lost with their workers
          action: Look for `worker disconnected` in the gateways' logs. Drain the machines that keep dropping out, with `idlegrid workers drain`.

      - alert: IdlegridWorkersQuarantined
        expr: sum(idlegrid_workers{state="quarantined"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} workers are quarantined"
          action: "`idlegrid workers` says why. Repair each machine, and then resume it."

      - alert: IdlegridMessagesParked
        expr: max(idlegrid_queue_messages{queue="idlegrid.parked"}) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} messages are parked"
          action: Read the cause with `idlegrid queues peek idlegrid.parked`. Once it is mended, replay or purge them.

      - alert: IdlegridInboxBacklog
        expr: max by (queue) (idlegrid_queue_messages{queue=~"idlegrid.(partition|scheduler|warehouse).*"}) > 1000
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.queue }} is not being emptied"
          action: If `idlegrid queues list` shows no consumer, start its service. Otherwise check the database, or add coordinators.

      - alert: IdlegridSlowCommits
        expr: histogram_quantile(0.99, sum by (le) (rate(idlegrid_commit_seconds_bucket[5m]))) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One commit in a hundred takes longer than 250 ms
          action: Check MongoDB's disks and, in a replica set, how far the secondaries lag.

      - alert: IdlegridPartitionsReloading
        expr: sum(increase(idlegrid_partition_loads_total[10m])) > 170
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Partitions keep being loaded again
          action: Look for the cause of `partition must be loaded again` in the coordinators' logs, and for coordinators that restart.

      - alert: IdlegridServerErrors
        expr: |
          sum by (service) (rate(idlegrid_http_requests_total{status=~"5..", route!="/readyz"}[5m]))
          > 0.05 * sum by (service) (rate(idlegrid_http_requests_total{route!~"/readyz|/healthz|/metrics"}[5m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.service }} fails more than one request in twenty
          action: Run `idlegrid doctor`. A 500 has its cause in that service's log.

      - alert: IdlegridWarehouseFilling
        expr: idlegrid_warehouse_free_bytes < 5 * 2^30
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The warehouse at {{ $labels.instance }} has less than 5 GiB free
          action: Enlarge its disk, delete old applications with `idlegrid delete`, or set a retention period.

      - alert: IdlegridFilesShortOfCopies
        expr: max(idlegrid_warehouse_files_short_of_copies) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Files have fewer copies than they should
          action: "`idlegrid warehouses` shows which warehouse is away or full. Bring it back or replace it, and repair."

      - alert: IdlegridFilesLost
        expr: max(idlegrid_warehouse_files_lost) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: No warehouse that answers has a good copy of some files
          action: Bring back any warehouse that is away. Otherwise restore a backup, or run the jobs that made the files again.

      - alert: IdlegridFilesRotting
        expr: increase(idlegrid_warehouse_rotten_files_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: The warehouse at {{ $labels.instance }} has found damaged files
          action: Check its disk. The files are repaired from their other copies, if they have any.

      - alert: IdlegridMixedVersions
        expr: count(count by (version) (idlegrid_build_info)) > 1
        for: 1h
        labels: {severity: info}
        annotations:
          summary: The services run different versions
          action: Finish the upgrade, and then run `idlegrid migrate`.
