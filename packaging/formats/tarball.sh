# shellcheck shell=bash
# shellcheck disable=SC2154  # packaging/pack sets the variables
# A tree that works under any prefix, and the script that installs it.

name=cordon-$version-linux-$architecture
cp -a "$tree" "$scratch/$name"
archive "$scratch" "$name" "$out/$name.tar.gz"
install "$root/packaging/install.sh" "$out"
echo "$out/$name.tar.gz"
