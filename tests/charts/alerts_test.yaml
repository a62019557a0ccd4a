# Each case lists all that fires, so it also shows what stays quiet.
rule_files: [alerts.yaml]
tests:
  - name: a checkpoint is no alarm, and a stall is one for the whole job
    interval: 1m
    input_series:
      - {series: 'whichrank_leader', values: 1x20}
      - {series: 'whichrank_job_stalled{job_namespace="ml",job_kind="Job",job_name="llm"}', values: 1x20}
      - {series: 'whichrank_diagnosis{reason="CollectiveStalled"}', values: 1x20}
      - {series: 'whichrank_job_stall_alarm{job_namespace="ml",job_kind="Job",job_name="llm"}', values: 0x9 1x4 0x5}
      - {series: 'whichrank_stall_alarm{namespace="ml",pod="llm-0"}', values: 0x9 1x4 0x5}
    promql_expr_test:
      - &quiet {expr: &firing 'count by (alertname) (ALERTS{alertstate="firing"})', eval_time: 9m, exp_samples: []}
      - {expr: *firing, eval_time: 10m, exp_samples: [{labels: '{alertname="WhichrankJobStalled"}', value: 1}]}
      - {<<: *quiet, eval_time: 15m}
    alert_rule_test:
      - alertname: WhichrankJobStalled
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, job_namespace: ml, job_kind: Job, job_name: llm}
            exp_annotations:
              summary: Job ml/llm is stalled.
              description: "See which rank it waits for: kubectl -n ml get diagnoses -o wide"

  - name: without an operator the sidecar's alarm counts, and no operator is missed
    interval: 1m
    input_series:
      - {series: 'whichrank_stall_alarm{namespace="ml",pod="llm-0"}', values: 0x9 1x4}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 10m, exp_samples: [{labels: '{alertname="WhichrankPodStalled"}', value: 1}]}

  - name: rank 0 can straggle too, and only pods on sockets count
    interval: 1m
    input_series:
      - {series: 'whichrank_job_straggler_rank{job_name="llm"}', values: 0x20}
      - {series: 'whichrank_socket_fallback{namespace="slow"}', values: 0x9 1x10}
      - {series: 'whichrank_socket_fallback{namespace="fast"}', values: 0x20}
    promql_expr_test:
      - {<<: *quiet, eval_time: 14m}
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="WhichrankStraggler"}', value: 1}
          - {labels: '{alertname="WhichrankSocketFallback"}', value: 1}

  - name: a port that falls is news, even between two readings, and one that was never cabled is not
    interval: 1m
    input_series:
      - {series: 'whichrank_rdma_port_up{node="a",port="spare"}', values: 0x30}
      - {series: 'whichrank_rdma_port_downs_total{node="a",port="spare"}', values: 0x30}
      - {series: 'whichrank_rdma_port_downs_total{node="a",port="roce"}', values: 0x9 1x20}
      - {series: 'whichrank_rdma_port_downs_total{node="a",port="long"}', values: 0x9 1x20}
      - {series: 'whichrank_rdma_port_events_total{node="a",port="long",counter="link_downed"}', values: 0x9 1x20}
      - {series: 'whichrank_rdma_port_events_total{node="a",port="brief",counter="link_downed"}', values: 0x9 1x20}
    promql_expr_test:
      - *quiet
      - {expr: *firing, eval_time: 10m, exp_samples: [{labels: '{alertname="WhichrankRdmaPortWentDown"}', value: 3}]}
      - {<<: *quiet, eval_time: 30m}

  - name: link errors must last, and congestion is not one
    interval: 1m
    input_series:
      - {series: 'whichrank_rdma_port_events_total{port="bad",counter="symbol_error"}', values: 0+3x40}
      - {series: 'whichrank_rdma_port_events_total{port="once",counter="symbol_error"}', values: 0 90x40}
      - {series: 'whichrank_rdma_port_events_total{port="busy",counter="port_xmit_wait"}', values: 0+900x40}
    promql_expr_test:
      - {<<: *quiet, eval_time: 12m}
      - {expr: *firing, eval_time: 35m, exp_samples: [{labels: '{alertname="WhichrankRdmaLinkErrors"}', value: 1}]}

  - name: a failed check is a fault, and a warning is not
    interval: 1m
    input_series:
      - {series: 'whichrank_leader', values: 1x20}
      - {series: 'whichrank_node_check{node="a",check="driver",status="fail"}', values: _x5 1x15}
      - {series: 'whichrank_node_check{node="b",check="acs",status="warn"}', values: 1x20}
      - {series: 'whichrank_checks_demoted', values: 0x9 1x10}
      - {series: 'whichrank_node_state{node="a",state="in-repair"}', values: 1x9 stale}
      - {series: 'whichrank_node_state{node="a",state="needs-person"}', values: _x10 1x10}
    promql_expr_test:
      - *quiet
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="WhichrankNodeFault"}', value: 1}
          - {labels: '{alertname="WhichrankCheckDemoted"}', value: 1}
          - {labels: '{alertname="WhichrankNodeNeedsPerson"}', value: 1}

  - name: the operator changes leader, then has none, then is gone
    interval: 1m
    input_series:
      - {series: 'whichrank_leader{pod="a"}', values: 1 0x19 stale}
      - {series: 'whichrank_leader{pod="b"}', values: 0x1 1x7 0x10 stale}
      - {series: 'whichrank_node_check{status="pass"}', values: 1x40}
    promql_expr_test:
      - *quiet
      - &down {expr: *firing, eval_time: 16m, exp_samples: [{labels: '{alertname="WhichrankOperatorDown"}', value: 1}]}
      - {<<: *down, eval_time: 40m}

  - name: a healthy installation, one of whose replicas is starting, has one error
    interval: 1m
    input_series:
      - {series: 'whichrank_certificate_expiry_seconds{pod="a"}', values: 2592000x40}
      - {series: 'whichrank_certificate_expiry_seconds{pod="b"}', values: 0x40}
      - {series: 'whichrank_nodes_without_agent', values: 0x25 3x5 0x10}
      - {series: 'whichrank_pods_unreported', values: 0x25 3x5 0x10}
      - {series: 'whichrank_notifications_total{outcome="sent"}', values: 0+1x40}
      - {series: 'whichrank_errors_total{kind="watch"}', values: 1x25 2x15}
    promql_expr_test:
      - {<<: *quiet, eval_time: 31m}

  - name: an unhealthy one
    interval: 1m
    input_series:
      - {series: 'whichrank_certificate_expiry_seconds', values: 86400x40}
      - {series: 'whichrank_nodes_without_agent', values: 1x40}
      - {series: 'whichrank_pods_unreported', values: 3x40}
      - {series: 'whichrank_notifications_total{outcome="dropped"}', values: 0x30 1x10}
      - {series: 'whichrank_errors_total{kind="watch"}', values: 0+1x40}
    promql_expr_test:
      - expr: *firing
        eval_time: 35m
        exp_samples:
          - {labels: '{alertname="WhichrankCertificateExpiring"}', value: 1}
          - {labels: '{alertname="WhichrankAgentMissing"}', value: 1}
          - {labels: '{alertname="WhichrankPodsUnreported"}', value: 1}
          - {labels: '{alertname="WhichrankNotificationsLost"}', value: 1}
          - {labels: '{alertname="WhichrankKeepsFailing"}', value: 1}
