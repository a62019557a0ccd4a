# Prometheus rules. They expect the labels namespace, pod and node, which the chart's PodMonitors add.
groups:
  - name: whichrank-jobs
    rules:
      # Not the `stalled` metrics, nor the diagnosis: those are also 1 during a checkpoint.
      - alert: WhichrankJobStalled
        expr: max by (job_namespace, job_kind, job_name) (whichrank_job_stall_alarm) == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job_kind }} {{ $labels.job_namespace }}/{{ $labels.job_name }} is stalled."
          description: "See which rank it waits for: kubectl -n {{ $labels.job_namespace }} get diagnoses -o wide"
      # Where there is an operator, it speaks once for the whole job.
      - alert: WhichrankPodStalled
        expr: max by (namespace, pod) (whichrank_stall_alarm) == 1 unless on () whichrank_leader
        labels: {severity: critical}
        annotations:
          summary: "The job of pod {{ $labels.namespace }}/{{ $labels.pod }} is stalled."
          description: "See which rank it waits for: kubectl -n {{ $labels.namespace }} describe pod {{ $labels.pod }}"
      - alert: WhichrankStraggler
        expr: max by (job_namespace, job_kind, job_name) (whichrank_job_straggler_rank)
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.job_kind }} {{ $labels.job_namespace }}/{{ $labels.job_name }} keeps waiting for rank {{ $value }}."
          description: Unless that rank saves or evaluates for the others, look at its data loader and its GPU's clocks.
      - alert: WhichrankSocketFallback
        expr: count by (namespace) (whichrank_socket_fallback == 1)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "In {{ $labels.namespace }}, NCCL uses sockets in {{ $value }} pod(s) whose node has RDMA."
          description: The query whichrank_socket_fallback == 1 lists them. Check their RDMA resources and NCCL_IB_HCA.

  - name: whichrank-nodes
    rules:
      - alert: WhichrankNodeFault
        expr: max by (node, check) (whichrank_node_check{status="fail"})
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Node {{ $labels.node }} fails the {{ $labels.check }} check."
          description: "See why: kubectl describe node {{ $labels.node }}"
      # Not `rdma_port_up == 0`: many hosts have ports that were never cabled.
      - alert: WhichrankRdmaPortWentDown
        expr: |
          max by (node, port) (increase(whichrank_rdma_port_downs_total[15m])) > 0
            or max by (node, port) (increase(whichrank_rdma_port_events_total{counter="link_downed"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "RDMA port {{ $labels.port }} of node {{ $labels.node }} went down."
          description: On the node run `rdma link`, and check that port's cable and switch port.
      - alert: WhichrankRdmaLinkErrors
        expr: |
          max by (node, port) (
            increase(whichrank_rdma_port_events_total{counter=~"symbol_error|port_rcv_errors|link_error_recovery"}[15m])
          ) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "RDMA port {{ $labels.port }} of node {{ $labels.node }} keeps counting link errors."
          description: Reseat or replace its cable or transceiver.
      - alert: WhichrankNodeNeedsPerson
        expr: max by (node) (whichrank_node_state{state="needs-person"}) > 0
        labels: {severity: warning}
        annotations:
          summary: "Node {{ $labels.node }} could not be brought back, and stays out of service."
          description: "Its Events say why. Then: kubectl whichrank acknowledge {{ $labels.node }}"
      - alert: WhichrankCheckDemoted
        expr: max(whichrank_checks_demoted) > 0
        labels: {severity: warning}
        annotations:
          summary: A check failed on so many nodes that it no longer blocks.
          description: "Look for a change to the whole fleet: kubectl whichrank nodes"

  - name: whichrank-itself
    rules:
      - alert: WhichrankOperatorDown
        expr: max(whichrank_leader) == 0 or (absent(whichrank_leader) and on () whichrank_node_check)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of the operator leads, so jobs get no verdicts.
          description: "See why: kubectl whichrank doctor"
      - alert: WhichrankCertificateExpiring
        expr: min(whichrank_certificate_expiry_seconds > 0) - time() < 7 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The webhook's certificate expires within a week. From then on, pods start without protection.
          description: "See why it was not renewed: kubectl whichrank doctor"
      - alert: WhichrankAgentMissing
        expr: max(whichrank_nodes_without_agent) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The agent does not report from {{ $value }} node(s) with GPUs, so faults and stalls there go unseen."
          description: "See which: kubectl whichrank doctor"
      - alert: WhichrankPodsUnreported
        expr: max(whichrank_pods_unreported) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The operator cannot see the output of {{ $value }} pod(s)."
          description: "Check that their nodes run the agent, and that no NetworkPolicy is in the way: kubectl whichrank doctor"
      - alert: WhichrankNotificationsLost
        expr: sum(increase(whichrank_notifications_total{outcome!="sent"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Verdicts did not reach the outgoing webhook.
          description: The operator's log says why.
      - alert: WhichrankKeepsFailing
        expr: sum by (namespace, kind) (rate(whichrank_errors_total[10m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "whichrank keeps having {{ $labels.kind }} trouble in {{ $labels.namespace }}."
          description: The query whichrank_errors_total names the pods, and their logs say why.
