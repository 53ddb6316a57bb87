# shellcheck shell=bash
# shellcheck disable=SC2154  # packaging/pack sets the variables
# The npm package. Its `bin` is the program itself, so nothing runs before the sandbox, and no install script is needed.

declare -A npm_cpu=([x86_64]=x64 [aarch64]=arm64)
name=cordon-linux-${npm_cpu[$architecture]}

cp -a "$tree" "$scratch/package"
cp "$tree"/share/doc/cordon/{README.md,LICENSE} "$scratch/package"
cat >"$scratch/package/package.json" <<JSON
{
  "name": "$name",
  "version": "$version",
  "description": "${summary^}",
  "license": "Apache-2.0",
  "bin": {"cordon": "bin/cordon"},
  "man": ["share/man/man1/cordon.1"],
  "os": ["linux"],
  "cpu": ["${npm_cpu[$architecture]}"],
  "libc": ["glibc"],
  "preferUnplugged": true
}
JSON
archive "$scratch" package "$out/$name-$version.tgz"
echo "$out/$name-$version.tgz"
