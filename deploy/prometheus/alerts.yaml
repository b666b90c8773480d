# Each alert has an entry in docs/runbook.md and cases in alerts_test.yaml.
# Every replica reports the same outbox gauges, so they are merged with max, never summed.
groups:
  - name: postern
    rules:
      - alert: PosternDown
        expr: up{job="postern"} == 0 or absent(up{job="postern"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Prometheus cannot scrape a Postern replica, or finds none.
          runbook_url: https://github.com/postern/postern/blob/main/docs/runbook.md#posterndown

      - alert: PosternValkeyDown
        expr: postern_valkey_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Postern cannot store posts, and refuses them.
          runbook_url: https://github.com/postern/postern/blob/main/docs/runbook.md#posternvalkeydown

      - alert: PosternValkeyFilling
        expr: max without (instance, pod) (postern_valkey_memory_ratio) > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Valkey is over 80% full. At 100% posts are refused.
          runbook_url: https://github.com/postern/postern/blob/main/docs/runbook.md#posternvalkeyfilling

      - alert: PosternRefusingPosts
        expr: sum without (instance, pod) (rate(postern_posts_total{result=~"store_full|store_unavailable|overloaded|room_queue_full"}[2m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Postern is turning posts away.
          runbook_url: https://github.com/postern/postern/blob/main/docs/runbook.md#posternrefusingposts

      - alert: PosternBackendDown
        expr: min without (instance, pod) (postern_backend_up) == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: The chat backend is down. Posts are being queued.
          runbook_url: https://github.com/postern/postern/blob/main/docs/runbook.md#posternbackenddown

      - alert: PosternOutboxOld
        expr: max without (instance, pod) (postern_outbox_age_seconds) > 120
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A post has waited in line for over two minutes.
          runbook_url: https://github.com/postern/postern/blob/main/docs/runbook.md#posternoutboxold

      - alert: PosternUnknownPosts
        expr: max without (instance, pod) (postern_outbox_unknown) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Postern cannot tell whether the backend has some posts.
          runbook_url: https://github.com/postern/postern/blob/main/docs/runbook.md#posternunknownposts

      # The age shows a fan-out that never ends, which the histogram cannot.
      - alert: PosternFanoutSlow
        expr: >-
          max without (instance, pod) (postern_fanout_age_seconds) > 30
          or histogram_quantile(0.99, sum without (instance, pod) (rate(postern_fanout_lag_seconds_bucket[5m]))) > 10
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Delivered posts are slow to reach inboxes.
          runbook_url: https://github.com/postern/postern/blob/main/docs/runbook.md#posternfanoutslow

      - alert: PosternFanoutFailed
        expr: max without (instance, pod) (postern_outbox_unlisted) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Some delivered posts made no inbox rows.
          runbook_url: https://github.com/postern/postern/blob/main/docs/runbook.md#posternfanoutfailed

      # The median, and only of many: a reader who was offline for a day is no fault.
      - alert: PosternAckSlow
        expr: >-
          histogram_quantile(0.5, sum without (instance, pod) (rate(postern_ack_lag_seconds_bucket[10m]))) > 30
          and sum without (instance, pod) (increase(postern_ack_lag_seconds_count[10m])) >= 100
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Most acknowledgements come over 30 s after their rows.
          runbook_url: https://github.com/postern/postern/blob/main/docs/runbook.md#posternackslow

      - alert: PosternPushFailing
        expr: >-
          sum without (instance, pod, result) (rate(postern_pushes_total{result="failed"}[10m]))
          / sum without (instance, pod, result) (rate(postern_pushes_total[10m])) > 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Most calls of the push webhook fail.
          runbook_url: https://github.com/postern/postern/blob/main/docs/runbook.md#posternpushfailing
