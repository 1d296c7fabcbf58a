#!/bin/sh
# Runs a passing suite again and again under mpirun, and counts false alarms and hangs.
# Usage: clean_runs.sh PROGRAM RUNS PROCESSES PATH...
set -u
program=$1 runs=$2 processes=$3
shift 3
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_mpi_yield_when_idle=1

bad=0
for run in $(seq "$runs"); do
  output=$(timeout 120 mpirun --oversubscribe --bind-to none -np "$processes" "$program" run --timeout 2 "$@" 2>&1)
  status=$?
  case $status:$output in
    0:*"without the monitor"*) ;;
    0:*) continue ;;
  esac
  bad=$((bad + 1))
  printf 'run %s: status %s\n%s\n' "$run" "$status" "$(echo "$output" | tail -n 20)"
done
echo "$bad of $runs runs were not clean"
[ "$bad" -eq 0 ]
