# shellcheck shell=bash
# shellcheck disable=SC2034  # the scripts that source this use its variables
# Shared by the packaging scripts.

# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../scripts/common.sh"

oldest_glibc=2.34
summary='capability sandbox for coding agents'
description='cordon lets a command work in its project and touch nothing else. It confines
files, the network and processes with Landlock and seccomp, says what was
refused, and leaves a signed record. It needs no root and no daemon.'

fail() {
  echo "$*" >&2
  exit 2
}

# The oldest glibc that loads PROGRAM.
needed_glibc() {
  readelf -V "$1" | sed -n 's/GLIBC_ABI_DT_RELR/GLIBC_2.36/; s/.*Name: GLIBC_\([0-9.]*\).*/\1/p' | sort -V | tail -n 1
}

# archive DIRECTORY NAME FILE. The same tree gives the same bytes.
archive() {
  tar -C "$1" --sort=name --owner=0 --group=0 --numeric-owner --mtime="@$SOURCE_DATE_EPOCH" -c "$2" | gzip -n >"$3"
}
