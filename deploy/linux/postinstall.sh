#!/bin/sh
# A running agent is not restarted: a cluster is upgraded one host at a time, when its operator chooses.
set -e
getent passwd thalweg >/dev/null ||
  useradd --system --user-group --no-create-home --home-dir /var/lib/thalweg --shell /usr/sbin/nologin thalweg
[ -d /var/lib/thalweg ] || install -d -o thalweg -g thalweg -m 0700 /var/lib/thalweg
[ -d /srv/thalweg ] || install -d -o thalweg -g thalweg -m 0750 /srv/thalweg
[ -d /etc/thalweg/secrets ] || install -d -o root -g thalweg -m 0750 /etc/thalweg/secrets
if [ -d /run/systemd/system ]; then
  systemctl daemon-reload
fi
