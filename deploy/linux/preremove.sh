#!/bin/sh
# The data folder, the key and the user stay.
set -e
# dpkg says "remove" and rpm "0" for a removal; anything else is an upgrade.
if [ -d /run/systemd/system ] && { [ "$1" = remove ] || [ "$1" = 0 ]; }; then
  systemctl disable --now thalweg
fi
