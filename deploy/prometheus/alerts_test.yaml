# promtool test rules alerts_test.yaml. In each case the alert is quiet at the first time, and fires at the second.
rule_files: [alerts.yaml]
tests:
  - name: a replica stops answering
    interval: 1m
    input_series:
      - {series: 'up{job="postern",instance="a"}', values: 1x9 0x20}
      - {series: 'up{job="postern",instance="b"}', values: 1x30}
    promql_expr_test:
      - {eval_time: 11m, expr: 'ALERTS{alertname="PosternDown",alertstate="firing"}', exp_samples: []}
      - eval_time: 13m
        expr: ALERTS{alertname="PosternDown",alertstate="firing"}
        exp_samples: [{value: 1, labels: 'ALERTS{alertname="PosternDown",alertstate="firing",instance="a",job="postern",severity="critical"}'}]

  - name: no replica is found
    interval: 1m
    promql_expr_test:
      - {eval_time: 1m, expr: 'ALERTS{alertname="PosternDown",alertstate="firing"}', exp_samples: []}
      - eval_time: 3m
        expr: ALERTS{alertname="PosternDown",alertstate="firing"}
        exp_samples: [{value: 1, labels: 'ALERTS{alertname="PosternDown",alertstate="firing",job="postern",severity="critical"}'}]

  - name: Valkey goes down after a blip
    interval: 1m
    input_series:
      - {series: 'postern_valkey_up{job="postern",instance="a"}', values: 1 0 1x7 0x20}
    promql_expr_test:
      - {eval_time: 9m, expr: 'ALERTS{alertname="PosternValkeyDown",alertstate="firing"}', exp_samples: []}
      - eval_time: 12m
        expr: ALERTS{alertname="PosternValkeyDown",alertstate="firing"}
        exp_samples: [{value: 1, labels: 'ALERTS{alertname="PosternValkeyDown",alertstate="firing",instance="a",job="postern",severity="critical"}'}]

  - name: Valkey fills
    interval: 1m
    input_series:
      - {series: 'postern_valkey_memory_ratio{job="postern",instance="a"}', values: 0.79x9 0.81x20}
    promql_expr_test:
      - {eval_time: 14m, expr: 'ALERTS{alertname="PosternValkeyFilling",alertstate="firing"}', exp_samples: []}
      - eval_time: 16m
        expr: ALERTS{alertname="PosternValkeyFilling",alertstate="firing"}
        exp_samples: [{value: 1, labels: 'ALERTS{alertname="PosternValkeyFilling",alertstate="firing",job="postern",severity="warning"}'}]

  - name: posts are refused, first for their senders' faults and then for Postern's
    interval: 1m
    input_series:
      - {series: 'postern_posts_total{job="postern",instance="a",result="unauthorized"}', values: 0+5x30}
      - {series: 'postern_posts_total{job="postern",instance="a",result="store_full"}', values: 0x9 5+5x20}
    promql_expr_test:
      - {eval_time: 12m, expr: 'ALERTS{alertname="PosternRefusingPosts",alertstate="firing"}', exp_samples: []}
      - eval_time: 17m
        expr: ALERTS{alertname="PosternRefusingPosts",alertstate="firing"}
        exp_samples: [{value: 1, labels: 'ALERTS{alertname="PosternRefusingPosts",alertstate="firing",job="postern",result="store_full",severity="critical"}'}]

  - name: one replica sees an outage
    interval: 1m
    input_series:
      - {series: 'postern_backend_up{job="postern",instance="a"}', values: 1x9 0x20}
      - {series: 'postern_backend_up{job="postern",instance="b"}', values: 1x30}
    promql_expr_test:
      - {eval_time: 9m, expr: 'ALERTS{alertname="PosternBackendDown",alertstate="firing"}', exp_samples: []}
      - eval_time: 12m
        expr: ALERTS{alertname="PosternBackendDown",alertstate="firing"}
        exp_samples: [{value: 1, labels: 'ALERTS{alertname="PosternBackendDown",alertstate="firing",job="postern",severity="warning"}'}]

  - name: two replicas report the same old post
    interval: 1m
    input_series:
      - {series: 'postern_outbox_age_seconds{job="postern",instance="a"}', values: 100x9 160+60x20}
      - {series: 'postern_outbox_age_seconds{job="postern",instance="b"}', values: 100x9 160+60x20}
    promql_expr_test:
      - {eval_time: 9m, expr: 'ALERTS{alertname="PosternOutboxOld",alertstate="firing"}', exp_samples: []}
      - eval_time: 12m
        expr: ALERTS{alertname="PosternOutboxOld",alertstate="firing"}
        exp_samples: [{value: 1, labels: 'ALERTS{alertname="PosternOutboxOld",alertstate="firing",job="postern",severity="critical"}'}]

  - name: a post ends as unknown
    interval: 1m
    input_series:
      - {series: 'postern_outbox_unknown{job="postern",instance="a"}', values: 0x9 1x20}
    promql_expr_test:
      - {eval_time: 9m, expr: 'ALERTS{alertname="PosternUnknownPosts",alertstate="firing"}', exp_samples: []}
      - eval_time: 12m
        expr: ALERTS{alertname="PosternUnknownPosts",alertstate="firing"}
        exp_samples: [{value: 1, labels: 'ALERTS{alertname="PosternUnknownPosts",alertstate="firing",job="postern",severity="critical"}'}]

  - name: a fan-out never ends
    interval: 1m
    input_series:
      - {series: 'postern_fanout_age_seconds{job="postern",instance="a"}', values: 5x9 60+60x20}
    promql_expr_test:
      - {eval_time: 14m, expr: 'ALERTS{alertname="PosternFanoutSlow",alertstate="firing"}', exp_samples: []}
      - eval_time: 16m
        expr: ALERTS{alertname="PosternFanoutSlow",alertstate="firing"}
        exp_samples: [{value: 1, labels: 'ALERTS{alertname="PosternFanoutSlow",alertstate="firing",job="postern",severity="critical"}'}]

  - name: fan-outs end, but late
    interval: 1m
    input_series:
      - {series: 'postern_fanout_lag_seconds_bucket{job="postern",instance="a",le="10"}', values: 0+100x9 900x20}
      - {series: 'postern_fanout_lag_seconds_bucket{job="postern",instance="a",le="30"}', values: 0+100x30}
      - {series: 'postern_fanout_lag_seconds_bucket{job="postern",instance="a",le="+Inf"}', values: 0+100x30}
    promql_expr_test:
      - {eval_time: 9m, expr: 'ALERTS{alertname="PosternFanoutSlow",alertstate="firing"}', exp_samples: []}
      - eval_time: 16m
        expr: ALERTS{alertname="PosternFanoutSlow",alertstate="firing"}
        exp_samples: [{value: 1, labels: 'ALERTS{alertname="PosternFanoutSlow",alertstate="firing",job="postern",severity="critical"}'}]

  - name: members cannot be listed
    interval: 1m
    input_series:
      - {series: 'postern_outbox_unlisted{job="postern",instance="a"}', values: 0x9 1x20}
    promql_expr_test:
      - {eval_time: 9m, expr: 'ALERTS{alertname="PosternFanoutFailed",alertstate="firing"}', exp_samples: []}
      - eval_time: 12m
        expr: ALERTS{alertname="PosternFanoutFailed",alertstate="firing"}
        exp_samples: [{value: 1, labels: 'ALERTS{alertname="PosternFanoutFailed",alertstate="firing",job="postern",severity="critical"}'}]

  - name: acknowledgements are late, first few and then many
    interval: 1m
    input_series:
      - {series: 'postern_ack_lag_seconds_bucket{job="postern",instance="a",le="30"}', values: 0x60}
      - {series: 'postern_ack_lag_seconds_bucket{job="postern",instance="a",le="60"}', values: 0+1x29 100+100x30}
      - {series: 'postern_ack_lag_seconds_bucket{job="postern",instance="a",le="+Inf"}', values: 0+1x29 100+100x30}
      - {series: 'postern_ack_lag_seconds_count{job="postern",instance="a"}', values: 0+1x29 100+100x30}
    promql_expr_test:
      - {eval_time: 29m, expr: 'ALERTS{alertname="PosternAckSlow",alertstate="firing"}', exp_samples: []}
      - eval_time: 50m
        expr: ALERTS{alertname="PosternAckSlow",alertstate="firing"}
        exp_samples: [{value: 1, labels: 'ALERTS{alertname="PosternAckSlow",alertstate="firing",job="postern",severity="warning"}'}]

  - name: the webhook fails now and then, and then always
    interval: 1m
    input_series:
      - {series: 'postern_pushes_total{job="postern",instance="a",result="sent"}', values: 0+10x9 90x30}
      - {series: 'postern_pushes_total{job="postern",instance="a",result="failed"}', values: 0+1x9 20+10x30}
    promql_expr_test:
      - {eval_time: 9m, expr: 'ALERTS{alertname="PosternPushFailing",alertstate="firing"}', exp_samples: []}
      - eval_time: 25m
        expr: ALERTS{alertname="PosternPushFailing",alertstate="firing"}
        exp_samples: [{value: 1, labels: 'ALERTS{alertname="PosternPushFailing",alertstate="firing",job="postern",severity="warning"}'}]
