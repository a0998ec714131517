#!/usr/bin/env bash
# Makes this host an agent of a cluster. Run it as root, with the same key and --join on every host.
set -euo pipefail

usage="usage: provision.sh PACKAGE.deb|PACKAGE.rpm KEY-FILE [--AGENT-FLAG VALUE]...
as in: provision.sh thalweg.deb cluster.key --join host1:7421,host2:7421,host3:7421 --expect 3 --domain eu-west-1"
fail() { printf 'provision.sh: %s\n' "$1" >&2 && exit "${2:-1}"; }

[ $# -ge 2 ] || fail "$usage" 2
package=$1 key=$2
shift 2
[ -f "$package" ] || fail "there is no package at $package; deploy/package.sh builds one" 2
[ -s "$key" ] || fail "there is no key in $key; make one for all hosts with: thalweg keygen" 2
[ "$(id -u)" = 0 ] || fail "run it as root"

declare -A settings=(
  [data-dir]=/var/lib/thalweg [key-file]=/etc/thalweg/cluster.key
  [secrets-dir]=/etc/thalweg/secrets [allow-path]=/srv/thalweg
)
declare -A given=()
while [ $# -gt 0 ]; do
  [[ $# -ge 2 && $1 =~ ^--[a-z-]+$ && $2 != --* ]] || fail "$1: write each setting as --FLAG VALUE, such as --no-vote true" 2
  given[${1#--}]+=${given[${1#--}]:+,}$2
  settings[${1#--}]=${given[${1#--}]}
  shift 2
done

case $package in
  *.deb) dpkg --force-confold --install "$package" ;;
  *.rpm) rpm --upgrade --replacepkgs "$package" ;;
  *) fail "$package is neither a .deb nor an .rpm" 2 ;;
esac

# Checked before anything is replaced, so that a slip leaves a working agent as it was.
thalweg token --key-file "$key" --role read >/dev/null
flags=$(thalweg agent --help)
for name in "${!settings[@]}"; do
  [[ $flags == *" --$name "* ]] || fail "an agent has no flag --$name" 2
done

[ "$key" -ef /etc/thalweg/cluster.key ] || install -o root -g thalweg -m 0640 "$key" /etc/thalweg/cluster.key
for name in "${!settings[@]}"; do
  value="'${settings[$name]//\'/\'\'}'"
  case $name in
    join | label | allow-path) value="[${value//,/"', '"}]" ;;
  esac
  printf '%s: %s\n' "$name" "$value"
done | sort >/etc/thalweg/agent.yaml

systemctl enable thalweg
systemctl restart thalweg
echo "The agent is starting. To see the cluster, as root:"
echo "  THALWEG_TOKEN=\$(thalweg token --key-file /etc/thalweg/cluster.key --role admin) thalweg nodes"
