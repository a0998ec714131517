#!/usr/bin/env bash
# Kills the agents of some lab hosts with SIGKILL, and starts them again after a while.
# Usage: deploy/vagrant/kill.sh SECONDS HOST...    (such as 30 eu1 eu2, which is a whole domain)
set -euo pipefail
cd "$(dirname "$0")/../.."

[[ $# -ge 2 && $1 =~ ^[0-9]+$ ]] || { echo "usage: kill.sh SECONDS HOST..." >&2 && exit 2; }
seconds=$1
shift
for host in "$@"; do
  # Stopping the unit then keeps systemd from starting it again at once.
  vagrant ssh "$host" --command 'sudo systemctl kill --signal=KILL thalweg && sudo systemctl stop thalweg'
done
sleep "$seconds"
for host in "$@"; do
  vagrant ssh "$host" --command 'sudo systemctl start thalweg'
done
