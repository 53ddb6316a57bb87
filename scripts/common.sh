# shellcheck shell=bash
# Shared by the other scripts: installing packages and building.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
declare -A debian_architecture=([x86_64]=amd64 [aarch64]=arm64)

# Installs those of the named Debian packages that are missing. This is the only use of sudo.
install_packages() {
  if ! command -v dpkg-query >/dev/null; then
    echo "not a Debian system; make sure that you have the equivalents of: $*" >&2
    return
  fi
  local package native wanted missing=() as_root=()
  native=$(dpkg --print-architecture)
  for package in "$@"; do
    wanted=$native
    [[ $package != *:* ]] || wanted=${package#*:}
    dpkg-query -W -f '${db:Status-Status} ${Architecture}\n' "$package" 2>/dev/null |
      grep -xE "installed (all|$wanted)" >/dev/null || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ((EUID != 0)); then
    as_root=(sudo)
    echo "using sudo, only to install: ${missing[*]}" >&2
  fi
  for package in "${missing[@]}"; do
    [[ $package != *:* ]] || "${as_root[@]}" dpkg --add-architecture "${package#*:}"
  done
  "${as_root[@]}" apt-get update -qq >&2 </dev/null
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2 </dev/null
}

# Prints the packages of the libraries that each architecture has its own build of.
library_packages() {
  # Debian 12's default Boost is too old. Later releases' static OpenSSL needs the compression libraries.
  local by_release=(libboost-dev zlib1g-dev libzstd-dev)
  if grep -qsx 'VERSION_CODENAME=bookworm' /etc/os-release; then by_release=(libboost1.81-dev); fi
  echo "${by_release[@]}" libseccomp-dev libssl-dev libsodium-dev libfmt-dev libidn2-dev libunistring-dev libyaml-dev \
    libpugixml-dev
}

install_build_packages() {
  local libraries
  read -ra libraries < <(library_packages)
  install_packages g++ cmake ninja-build "${libraries[@]}" nlohmann-json3-dev libcli11-dev libtomlplusplus-dev catch2
}

# build DIRECTORY 'TARGET...' [CMAKE OPTION...]. Prints to stderr, and nothing if all is up to date.
build() {
  local directory=$1 targets
  read -ra targets <<<"$2"
  shift 2
  if [[ ! -f $directory/build.ninja ]]; then
    cmake -S "$root" -B "$directory" -G Ninja "$@" >&2 </dev/null
  fi
  ninja -C "$directory" -j "$(nproc)" "${targets[@]}" </dev/null | { grep -v '^ninja: \(Entering\|no work\)\|Re-checking globbed' || true; } >&2
}

# build_cross ARCHITECTURE 'TARGET...' builds in build-ARCHITECTURE.
build_cross() {
  local architecture=$1 libraries
  read -ra libraries < <(library_packages)
  install_packages "g++-${architecture/_/-}-linux-gnu" qemu-user-static \
    "${libraries[@]/%/:${debian_architecture[$architecture]}}"
  PKG_CONFIG_LIBDIR=/usr/lib/$architecture-linux-gnu/pkgconfig \
    build "$root/build-$architecture" "$2" -DCMAKE_SYSTEM_NAME=Linux "-DCMAKE_SYSTEM_PROCESSOR=$architecture" \
    "-DCMAKE_CXX_COMPILER=$architecture-linux-gnu-g++" "-DCMAKE_CROSSCOMPILING_EMULATOR=qemu-$architecture-static"
}
