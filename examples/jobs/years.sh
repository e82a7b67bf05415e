#!/bin/bash
# A job that survives eviction: it works through the years, and notes where it has got to when told to stop.
#
#   isotach submit --preemptible checkpoint --signal USR1 --grace 30s examples/jobs/years.sh 1990 2020
set -euo pipefail
year=${1:?give the first year}
last=${2:?give the last year}
checkpoint=years-$ISOTACH_JOB_ID.next

if [[ -n ${ISOTACH_RESTART_COUNT:-} && -s $checkpoint ]]; then
    year=$(<"$checkpoint")
fi
trap 'echo "$year" >"$checkpoint"; exit' TERM USR1

for (( ; year <= last; year++)); do
    sleep 2 # The real work goes here. The signal reaches it too, so an unfinished year is done again.
    echo "$year done"
done
rm -f "$checkpoint"
