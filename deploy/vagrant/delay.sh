#!/usr/bin/env bash
# Delays what a lab host sends to other domains. Usage: delay.sh OWN-ADDRESS SUBNET=DELAY...
set -euo pipefail

device=$(ip -oneline -4 address show to "$1" | awk '{ print $2 }')
shift
tc qdisc del dev "$device" root 2>/dev/null || true
# Everything goes through the first band, unless a filter picks another.
tc qdisc add dev "$device" root handle 1: prio bands $(($# + 1)) priomap 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0
band=2
for rule in "$@"; do
  tc qdisc add dev "$device" parent "1:$band" netem delay "${rule#*=}" limit 100000
  tc filter add dev "$device" parent 1: protocol ip u32 match ip dst "${rule%=*}" flowid "1:$band"
  band=$((band + 1))
done
