#!/usr/bin/env bash
# Copies the libraries that package-lock.json names into web/lib, where they are committed with their licences.
set -euo pipefail
cd "$(dirname "$0")"
npm ci --ignore-scripts --no-audit --no-fund --loglevel=error

# The source maps stay behind, so the lines that point to them go.
take() { sed '/^\/\/# sourceMappingURL=/d' "node_modules/$1" >"web/lib/$2"; }

take @dagrejs/dagre/dist/dagre.esm.js dagre.js
take @dagrejs/dagre/LICENSE dagre.LICENSE.txt
take @dagrejs/dagre/dist/dagre.esm.js.LEGAL.txt dagre.esm.js.LEGAL.txt
take preact/dist/preact.mjs preact.js
take preact/LICENSE preact.LICENSE.txt
take uplot/dist/uPlot.esm.js uplot.js
take uplot/dist/uPlot.min.css uplot.css
take uplot/LICENSE uplot.LICENSE.txt
