# A whole forecast system in small: it observes, analyses, forecasts and scores itself.
name: lorenz96
cycles:
  every: 6h

workdir: "output/{cycle:%Y%m%d%H}"
setup: PATH="$ISOTACH_WORKFLOW_DIR:$PATH"
env:
  L96_PREVIOUS: "../{cycle-6h:%Y%m%d%H}"

restart_files:
  - "output/{cycle-6h:%Y%m%d%H}/truth/6.txt"
  - "output/{cycle-6h:%Y%m%d%H}/forecast/6.txt"
  - "output/{cycle-6h:%Y%m%d%H}/analysis.txt"

tasks:
  truth:
    needs: truth[-6h]
    run: l96 truth
    runtime: 1s
  observe:
    needs: truth
    run: l96 observe
    runtime: 1s

  # The background is six hours into the previous forecast, so the rest of that need not have run.
  analysis:
    needs:
      - observe
      - forecast[-6h].step >= 6
    run: l96 analyse
    runtime: 1s
  forecast:
    needs: analysis
    run: l96 forecast isotach meter step
    meters: {step: 120}
    runtime: 2s
    time_limit: 10m
    retries: 1
  member:
    each: {number: 1..8}
    needs: analysis
    run: l96 member "$number"
    runtime: 1s
    time_limit: 10m

  # The deadlines lie past the next cycle, so that the latest one is on time whenever you run it.
  bulletin:
    each: {step: 0..120/24}
    needs: forecast.step >= step
    run: l96 bulletin "$step"
    runtime: 1s
    deadline: {first: 6h10m, last: 6h30m}
  outlook:
    needs: 6 of member
    run: l96 outlook
    runtime: 1s
    deadline: 6h45m

  verify:
    needs: [truth, forecast]
    run: l96 verify
    runtime: 1s
