# A second test of risk estimates, unlike tight.yaml: cycles that need each other, a cut-off, a set of inputs,
# retries, a limit on nodes and a patient quorum. For simulation: the scripts do not exist.
name: coastal
cycles:
  every: 2h

inputs:
  gauges:
    file: "gauges/{cycle:%Y%m%d%H}.bufr"
    expected: 20m
    cutoff: 35m
    on_cutoff: proceed
  winds:
    each: {part: 1..3}
    file: "winds/{cycle:%Y%m%d%H}.{part}.grib2"
    expected: {first: 25m, last: 35m}

tasks:
  assimilate:
    needs: [gauges, "waves[-2h]"]
    run: ./assimilate
    resources: {nodes: 8}
    runtime: 15m
    retries: 3
  surge:
    needs: [assimilate, winds]
    run: ./surge
    resources: {nodes: 16}
    runtime: 30m
    retries: 3
    meters: {hour: 36}
  warning:
    each: {hour: [12, 24, 36]}
    needs: surge.hour >= hour
    run: ./warning "$hour"
    resources: {nodes: 1}
    runtime: 4m
    retries: 3
    deadline: {first: 1h12m, last: 1h35m}
  member:
    each: {number: 1..8}
    needs: [assimilate, winds]
    run: ./member "$number"
    resources: {nodes: 4}
    runtime: 20m
    retries: 3
  chances:
    needs: 7 of member
    run: ./chances
    resources: {nodes: 1}
    runtime: 6m
    retries: 3
    deadline: 1h50m
  waves:
    needs: surge
    run: ./waves
    resources: {nodes: 12}
    runtime: 45m
    retries: 3
    deadline: 2h25m
