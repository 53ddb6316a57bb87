# shellcheck shell=bash
# shellcheck disable=SC2154  # packaging/pack sets the variables
# The package for Debian and Ubuntu.

package=$scratch/package
doc=$package/usr/share/doc/cordon

# The newest section of CHANGELOG.md, in Debian's form.
changelog() {
  printf 'cordon (%s) unstable; urgency=medium\n\n' "$version"
  awk -v heading="## $version" '/^## / { inside = $0 == heading } inside && sub(/^- /, "")' "$root/CHANGELOG.md" |
    while read -r line; do fold -sw 74 <<<"$line" | sed 's/ $//; 1s/^/  * /; 1!s/^/    /'; done
  printf '\n -- %s  %s\n' "$maintainer" "$(date -uRd "@$SOURCE_DATE_EPOCH")"
}

shared_dependencies() {
  mkdir "$scratch/debian"
  touch "$scratch/debian/control"
  (cd "$scratch" && DEB_HOST_ARCH=${debian_architecture[$architecture]} dpkg-shlibdeps -O "$package/usr/bin/cordon") |
    sed 's/^shlibs:Depends=//'
}

install -D -t "$package/DEBIAN" "$root"/packaging/debian/{postinst,prerm}
cp -a "$tree" "$package/usr"
mv "$package"/usr/share/zsh/{site-functions,vendor-completions}
gzip -9n "$package/usr/share/man/man1/cordon.1"
install -Dm644 "$root/packaging/debian/lintian-overrides" "$package/usr/share/lintian/overrides/cordon"
changelog | gzip -9n >"$doc/changelog.gz"
{
  echo "cordon is under the Apache License 2.0: see /usr/share/common-licenses/Apache-2.0."
  cat "$doc/THIRD-PARTY"
} >"$doc/copyright"
rm -r "$doc"/{LICENSE,THIRD-PARTY,common-licenses}

depends=$(shared_dependencies)
built_using=$(dpkg-query -W -f '${source:Package} (= ${source:Version})\n' "${embedded[@]}" | sort -u | paste -sd,)
(cd "$package" && find usr -type f -print0 | sort -z | xargs -0 md5sum) >"$package/DEBIAN/md5sums"
cat >"$package/DEBIAN/control" <<CONTROL
Package: cordon
Version: $version
Architecture: ${debian_architecture[$architecture]}
Maintainer: $maintainer
Installed-Size: $(du -sk --apparent-size "$package/usr" | cut -f1)
Depends: $depends
Recommends: ca-certificates, git
Suggests: podman | docker.io
Built-Using: ${built_using//,/, }
Section: admin
Priority: optional
Description: $summary
 ${description//$'\n'/$'\n '}
CONTROL

file=$out/cordon_${version}_${debian_architecture[$architecture]}.deb
dpkg-deb --root-owner-group -z2 --build "$package" "$file" >/dev/null
echo "$file"
