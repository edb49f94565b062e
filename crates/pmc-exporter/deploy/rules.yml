# Recording rules for pmc_exporter. A ratio is of one machine, or of one of its cgroups or jails.
groups:
  - name: pmc
    rules:
      - record: target:pmc_events:rate5m
        expr: sum without (cpu) (rate(pmc_events_total[5m]))
      - record: target:pmc_instructions_per_cycle:ratio_rate5m
        expr: >
          target:pmc_events:rate5m{event="instructions"}
          / ignoring (event) (target:pmc_events:rate5m{event="cpu-cycles"} > 0)
      - record: target:pmc_branch_misses_per_branch:ratio_rate5m
        expr: >
          target:pmc_events:rate5m{event="branch-misses"}
          / ignoring (event) (target:pmc_events:rate5m{event="branches"} > 0)
      - record: target:pmc_cache_misses_per_reference:ratio_rate5m
        expr: >
          target:pmc_events:rate5m{event="cache-misses"}
          / ignoring (event) (target:pmc_events:rate5m{event="cache-references"} > 0)
      # Below 1, the event's count is an estimate.
      - record: target:pmc_running_per_enabled:ratio_rate5m
        expr: >
          sum without (cpu) (rate(pmc_time_running_seconds_total[5m]))
          / (sum without (cpu) (rate(pmc_time_enabled_seconds_total[5m])) > 0)
