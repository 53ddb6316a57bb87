# shellcheck shell=bash
# shellcheck disable=SC2154  # packaging/pack sets the variables
# The package for Fedora, RHEL and openSUSE. rpmbuild reads its dependencies from the binary.

install_packages rpm
cat >"$scratch/cordon.spec" <<SPEC
Name: cordon
Version: $version
Release: 1
Summary: ${summary^}
License: Apache-2.0
Packager: $maintainer
Prefix: /usr
Recommends: ca-certificates git-core

%description
$description

%install
cp -a "$tree" %{buildroot}/usr
gzip -9n %{buildroot}/usr/share/man/man1/cordon.1

%files
/usr/bin/cordon
/usr/share/cordon
/usr/share/bash-completion/completions/cordon
/usr/share/fish/vendor_completions.d/cordon.fish
/usr/share/zsh/site-functions/_cordon
%doc /usr/share/man/man1/cordon.1.gz
%dir /usr/share/doc/cordon
%doc /usr/share/doc/cordon/*.md
%doc /usr/share/doc/cordon/docs
%license /usr/share/doc/cordon/LICENSE
%license /usr/share/doc/cordon/THIRD-PARTY
%license /usr/share/doc/cordon/common-licenses
SPEC

# The binary is stripped already, and this machine's name is no part of the package.
HOME=$scratch rpmbuild -bb --quiet --target "$architecture-linux" "$scratch/cordon.spec" \
  --define "_topdir $scratch" --define "_rpmdir $out" --define '_rpmfilename %%{NAME}-%%{VERSION}-%%{RELEASE}.%%{ARCH}.rpm' \
  --define '__os_install_post %{nil}' --define '_build_id_links none' --define '_binary_payload w6.gzdio' \
  --define '_buildhost localhost' --define 'use_source_date_epoch_as_buildtime 1' \
  --define 'clamp_mtime_to_source_date_epoch 1' >&2
echo "$out/cordon-$version-1.$architecture.rpm"
