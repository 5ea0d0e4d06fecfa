#!/usr/bin/env bash
# Fuzzes the readers of packets and of files with libFuzzer. Arguments go to it. What it finds is kept in build/fuzz.

# shellcheck source=scripts/packages.sh
source "$(dirname "$0")/packages.sh"

need_debian build fuzz
cmake --preset fuzz
cmake --build --preset fuzz

seeds=(tests/fuzz/seeds)
for format in "${COVEY_SHARED:-../shared}"/corpus/*/; do
  if [[ -d $format ]]; then seeds+=("$format"); fi
done
mkdir -p build/fuzz/found build/fuzz/packets
build/fuzz/packets_fuzzer -max_total_time=60 -max_len=1024 -use_value_profile=1 \
  -artifact_prefix=build/fuzz/ "$@" build/fuzz/packets
# New inputs go into the first directory only.
build/fuzz/readers_fuzzer -max_total_time=300 -max_len=8192 -timeout=30 \
  -artifact_prefix=build/fuzz/ "$@" build/fuzz/found "${seeds[@]}"
