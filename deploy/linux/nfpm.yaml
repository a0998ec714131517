name: thalweg
arch: ${ARCH}
version: ${VERSION}
maintainer: The Thalweg project
description: A distributed stream processor in one binary
license: Apache-2.0
section: net
contents:
  - {src: "${BINARY}", dst: /usr/bin/thalweg, expand: true, file_info: {mode: 0755}}
  - {src: deploy/linux/thalweg.service, dst: /usr/lib/systemd/system/thalweg.service, file_info: {mode: 0644}}
  - {src: deploy/linux/agent.yaml, dst: /etc/thalweg/agent.yaml, type: "config|noreplace", file_info: {mode: 0644}}
  - {src: LICENSE, dst: /usr/share/doc/thalweg/copyright, file_info: {mode: 0644}}
scripts:
  postinstall: deploy/linux/postinstall.sh
  preremove: deploy/linux/preremove.sh
overrides:
  deb: {depends: [passwd]}
  rpm: {depends: [shadow-utils]}
