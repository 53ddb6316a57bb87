#!/bin/sh
# Installs cordon from a release tarball, after checking its sum. Needs no root.
set -eu

usage='usage: install.sh [--prefix DIR] [--sha256 SUM] TARBALL-OR-URL
       install.sh [--prefix DIR] --uninstall

The prefix is ~/.local unless you name another.
Without --sha256, the sum comes from the file SHA256SUMS beside the tarball.'

fail() {
  printf 'install.sh: %s\n' "$1" >&2
  exit 1
}

# fetch PATH-OR-URL FILE
fetch() {
  case $1 in
    http://* | https://*)
      if command -v curl >/dev/null; then
        curl --fail --silent --show-error --location --proto-redir =https --output "$2" "$1"
      elif command -v wget >/dev/null; then
        wget --quiet --output-document "$2" "$1"
      else
        fail "a URL needs curl or wget; or download the tarball and SHA256SUMS, and give the tarball's path"
      fi
      ;;
    *) cp -- "$1" "$2" ;;
  esac
}

listed_sum() {
  case $source in
    http://*) fail "a sum that comes over plain http proves nothing; use https, or give --sha256" ;;
    https://*) plain=${source%%[?#]*} ;;
    *) plain=$source ;;
  esac
  name=${plain##*/}
  list=${plain%"$name"}SHA256SUMS
  fetch "$list" "$work/sums" || fail "cannot get $list; put it beside the tarball, or give --sha256"
  name=$name awk '{ sub(/^\357\273\277/, ""); sub(/[ \t\r]+$/, "") }
    substr($0, 67) == ENVIRON["name"] { print $1; found = 1; exit } END { exit !found }' "$work/sums" ||
    fail "$list has no line for $name; keep the name that the tarball came with, or give --sha256"
}

# Removes the files that are listed on stdin, and cordon's own directories if that empties them.
remove_files() {
  while IFS= read -r file; do
    case $file in
      *..*) ;;
      bin/* | share/*) rm -f -- "$prefix/$file" ;;
    esac
  done
  find "$prefix/share/cordon" "$prefix/share/doc/cordon" -depth -type d -exec rmdir {} + 2>/dev/null || true
}

prefix=$HOME/.local
sum=
source=
uninstall=
while [ $# -gt 0 ]; do
  case $1 in
    --prefix | --sha256) [ -n "${2:-}" ] || fail "$1 needs a value" ;;
  esac
  case $1 in
    --prefix) prefix=$2 && shift ;;
    --prefix=?*) prefix=${1#*=} ;;
    --sha256) sum=$2 && shift ;;
    --sha256=?*) sum=${1#*=} ;;
    --uninstall) uninstall=1 ;;
    -h | --help) echo "$usage" && exit ;;
    -*) fail "there is no option $1; see --help" ;;
    *) [ -z "$source" ] || fail "give one tarball"; source=$1 ;;
  esac
  shift
done
case $prefix in
  /*) ;;
  \~ | \~/*) prefix=$HOME${prefix#?} ;;
  *) prefix=$PWD/$prefix ;;
esac
prefix=${prefix%/}
manifest=$prefix/share/cordon/installed-files

if [ -n "$uninstall" ]; then
  [ -f "$manifest" ] || fail "this script has installed no cordon in $prefix; name the place with --prefix"
  { cat "$manifest" && echo share/cordon/installed-files; } | remove_files
  echo "Removed cordon from $prefix. Your config and records are still there."
  exit
fi
[ -n "$source" ] || fail "$usage"

# Under the prefix, so that each file arrives by one rename, and a noexec /tmp does not matter.
umask 022
work=$(mkdir -p "$prefix/" && mktemp -d "$prefix/.cordon-install.XXXXXX") ||
  fail "cannot write to $prefix; name another place with --prefix"
trap 'rm -rf "$work"' EXIT
trap 'exit 1' HUP INT TERM

[ -n "$sum" ] || sum=$(listed_sum)
sum=$(printf %s "$sum" | tr A-F a-f)
fetch "$source" "$work/tarball" || fail "cannot get $source"
actual=$(sha256sum <"$work/tarball" | cut -c-64)
[ "$actual" = "$sum" ] || fail "the tarball's sum is $actual, not $sum. Nothing was installed; download it again"

mkdir "$work/tree"
tar -xzf "$work/tarball" -C "$work/tree" --strip-components 1 --no-same-owner || fail "$source is not a release of cordon"
[ -d "$work/tree/share/cordon" ] || fail "$source is not a release of cordon"
version=$("$work/tree/bin/cordon" --version) ||
  fail "this cordon does not run here. Nothing was installed; you need the tarball for $(uname -m), and glibc 2.34 or later"

(cd "$work/tree" && find bin share -type f | sort) >"$work/files"
while IFS= read -r file; do
  if ! mkdir -p "$prefix/${file%/*}" || [ ! -w "$prefix/${file%/*}" ] || [ -d "$prefix/$file" ]; then
    fail "cannot write $prefix/$file. Nothing was installed"
  fi
done <"$work/files"
while IFS= read -r file; do mv -f "$work/tree/$file" "$prefix/$file"; done <"$work/files"
[ ! -f "$manifest" ] || { grep -vxFf "$work/files" "$manifest" || true; } | remove_files
mv -f "$work/files" "$manifest"

echo "Installed $version in $prefix."
found=$(command -v cordon || true)
if [ -z "$found" ]; then
  echo "$prefix/bin is not on your PATH. Add it in your shell's start-up file."
elif [ "$(readlink -f "$found")" != "$(readlink -f "$prefix/bin/cordon")" ]; then
  echo "Your PATH finds another cordon first: $found"
else
  echo "Next, run: cordon setup"
  exit
fi
echo "Next, run: $prefix/bin/cordon setup"
