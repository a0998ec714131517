#!/usr/bin/env bash
# One host of a test, in mount and process namespaces of its own: it runs a command, and then the service that the
# command started. Whatever that installs goes into the folder SCRATCH. Usage: host.sh SCRATCH NAME COMMAND...
set -euo pipefail
scratch=$1
hostname "$2"
shift 2

for folder in etc usr var srv; do
  mkdir -p "$scratch/$folder" "$scratch/work/$folder"
  mount -t overlay overlay -o "lowerdir=/$folder,upperdir=$scratch/$folder,workdir=$scratch/work/$folder" "/$folder"
done
mount -t tmpfs tmpfs /run

# No systemd runs here, so its commands are noted, and the unit's own user and command line are used below.
rm -f /usr/bin/systemctl
printf '#!/bin/sh\necho "$*" >>/run/systemctl.log\n' >/usr/bin/systemctl
chmod +x /usr/bin/systemctl

PATH=/usr/sbin:/usr/bin:/sbin:/bin "$@"

grep -qx 'enable thalweg' /run/systemctl.log
grep -qx 'restart thalweg' /run/systemctl.log
setting() { sed -n "s/^$1=//p" /usr/lib/systemd/system/thalweg.service; }
read -ra command <<<"$(setting ExecStart)"
cd /
setpriv --reuid "$(setting User)" --regid "$(setting Group)" --clear-groups --no-new-privs env -i "${command[@]}"
