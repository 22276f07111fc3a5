# A Prometheus rule file.
groups:
  - name: trimtab
    rules:
      - alert: TrimtabOperatorAbsent
        expr: absent(trimtab_build_info{component="operator"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No Trimtab operator is being scraped.
          description: Check that the operator runs with --listen, and is scraped.
      - alert: TrimtabPoolWithoutLeader
        expr: max by (pool) (trimtab_pool_leader) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No operator holds the Lease of {{ $labels.pool }}.
          description: See `kubectl get lease trimtab` in the pool, and the operators' logs.
      - alert: TrimtabPoolNotSearched
        # Also a leader that has yet to finish its first search.
        expr: >-
          max by (pool) (trimtab_pool_leader) == 1
          unless time() - max by (pool) (trimtab_pool_last_search_timestamp_seconds) < 120
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The leader of {{ $labels.pool }} has not finished a search for moves in over 5 minutes.
          description: Read the leader's log.
      - alert: TrimtabPassesFail
        expr: sum by (pool) (increase(trimtab_pass_failures_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Decisions in {{ $labels.pool }} end in errors.
          description: This is a fault in Trimtab. Report it with the traceback in the leader's log.
      - alert: TrimtabApiErrors
        expr: >-
          rate(trimtab_api_errors_total[5m])
          / sum without (method, code) (rate(trimtab_api_requests_total[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the API requests of {{ $labels.instance }} fail."
          description: >-
            Over a tenth of the requests fail. Check the API server, the credentials and the RBAC permissions.
      - alert: TrimtabWorkloadsPending
        # The reason may change while they wait, so it is left out.
        expr: sum by (pool) (trimtab_workloads_pending) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Workloads in {{ $labels.pool }} have no node.
          description: Run `trimtab status` to list them, and `trimtab why` to explain each.
      - alert: TrimtabWorkloadsStranded
        expr: max by (pool) (trimtab_workloads_unready{reason="NodeOffline"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Workloads in {{ $labels.pool }} are on offline nodes.
          description: Bring the nodes back, or recover their workloads on the platform.
      - alert: TrimtabNodesStale
        expr: max by (pool) (trimtab_nodes{state="StaleUsage"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Nodes in {{ $labels.pool }} have no fresh usage.
          description: Check whatever writes their usage. See `kubectl get drivers`.
      - alert: TrimtabNodeOverloaded
        expr: >-
          max by (pool, node) (trimtab_node_overloaded) == 1
          unless on (pool, node) trimtab_node_state{state="RollingMaintenance"}
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The load of {{ $labels.node }} in {{ $labels.pool }} stays above overloadPercent.
          description: >-
            Run `trimtab why node/{{ $labels.node }}` to see why nothing leaves. This alert needs --node-metrics.
      - alert: TrimtabNoHeadroom
        # A pool of one node never has any.
        expr: >-
          max by (pool) (trimtab_nodes_without_headroom) > 0
          and sum by (pool) (trimtab_nodes) > 1
          unless max by (pool) (trimtab_pool_in_maintenance) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pool }} would not survive the loss of a node."
          description: >-
            Add capacity. The policy's status names the nodes. This alert does not fire during a maintenance.
      - alert: TrimtabRulesViolated
        expr: max by (pool) (trimtab_rules_violated) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: Placement rules in {{ $labels.pool }} stay broken.
          description: Read the conditions of each PlacementRule.
      - alert: TrimtabPoolUnbalanced
        expr: max by (pool) (trimtab_pool_balanced) == 0 unless max by (pool) (trimtab_pool_in_maintenance) == 1
        for: 6h
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.pool }} stays uneven."
          description: >-
            Read the policy's Balanced condition. Moves may await approval. This alert does not fire during a maintenance.
      - alert: TrimtabMigrationsFail
        expr: sum by (pool) (increase(trimtab_migrations_ended_total{phase="Failed"}[1h])) >= 3
        labels: {severity: warning}
        annotations:
          summary: Three or more Migrations in {{ $labels.pool }} failed within an hour.
          description: Read the messages in `kubectl get mig -o wide`.
      - alert: TrimtabPoolHalted
        expr: max by (pool) (trimtab_pool_halted) == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: Automatic moves in {{ $labels.pool }} are halted.
          description: Fix what makes moves fail, and then approve one move.
      - alert: TrimtabMaintenanceStalled
        expr: sum by (pool) (trimtab_maintenances{phase=~"Blocked|Stopped"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A maintenance in {{ $labels.pool }} is blocked or has stopped.
          description: Run `trimtab why maintenance/NAME` to see why.
      - alert: TrimtabNotificationsFail
        # A message is tried five times, so a short outage loses nothing.
        expr: sum by (receiver) (increase(trimtab_notifications_total{result="failed"}[1h])) >= 3
        labels: {severity: warning}
        annotations:
          summary: Notifications to line {{ $labels.receiver }} of --notify-file fail.
          description: >-
            Three tries failed within an hour. Read the operator's log, and run `trimtab notify-test` on its file.
      - alert: TrimtabDriverFails
        expr: min by (pool, driver, task) (trimtab_driver_failing) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The driver {{ $labels.driver }} in {{ $labels.pool }} fails to {{ $labels.task }}.
          description: Run `kubectl get drivers` to see the error.
