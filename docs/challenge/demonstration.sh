#!/usr/bin/env bash
# Plays both parties of a blind challenge in a new folder, with throwaway keys. One person holds both keys, so
# this shows the procedure and is no independent test. It runs the whole flagship.
set -euo pipefail
mechanisms=$(cd "$(dirname "$0")" && pwd)/mechanisms.toml
mkdir "${1:?Name a new folder}" && cd "$1"
challenger() { XDG_CONFIG_HOME=$PWD/challenger prereg "$@"; }
author() { XDG_CONFIG_HOME=$PWD/author prereg "$@"; }
auditor() { XDG_CONFIG_HOME=$PWD/auditor prereg "$@"; }

cp "$mechanisms" .
challenger challenge seal mechanisms.toml | tee sealed.txt

author init study --example flagship
{ sed 's/^seed = .*/seed = "1"/' study/protocol.toml && tail -n 2 sealed.txt; } >protocol.toml
mv protocol.toml study/
author sign study

challenger challenge reveal mechanisms.toml study --signer author/prereg/id_ed25519.pub

author run study --challenge mechanisms.reveal.json
author report study

auditor verify study/results/report.pdf \
  --signer author/prereg/id_ed25519.pub --challenger challenger/prereg/id_ed25519.pub
