#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "base/host_env.h"
#include "policy/formats/fields.h"

// What cordon knows of each toolchain. Every text here may list alternatives, joined by a bar.
//
// A place is a path, with variables as in a profile. The first whose variables are set counts; the last is the usual.
// A folder is relative to the workspace's cache.
// A key is a wildcard for a Field's key or a variable's name, in lower case and with _ for -. Its {} stands for any
// text, and for the same text in the other keys of its row.
namespace cordon {

struct ConfigFile {
  std::string_view place;  // its last name may be a wildcard
  Format format;
  std::string_view folder;  // where the tool looks for it instead, once its home has moved
  bool inherited = false;   // the tool also finds it in the directories above a project, and must not read it twice
};

struct Login {
  enum class Form : std::uint8_t {
    plain,
    base64,
    pair,  // user:password, in base64 or not
  };

  std::string_view secret;
  // The key of the registry's address. "{}" and a URL stand for themselves. Empty: it serves only to publish.
  std::string_view registry;
  Form form = Form::plain;
  std::string_view header;  // the key of the name of the header that carries it
};

// A directory that the tool writes. The sandbox has one of its own, unless it is granted the host's.
struct Cache {
  std::string_view variable;
  std::string_view folder;
  std::string_view place;    // the host's, if neither the variable nor the setting names one
  std::string_view setting;  // a key
  std::string_view parts;    // its subdirectories that may be granted alone
  std::string_view option;   // if set, the variable holds options, and gets this one before the path
  bool implied = false;      // it lies in XDG_CACHE_HOME anyway
  std::string_view marker;   // if set, the tool writes there only for a workspace with this file
};

// What the host has downloaded, and a sandbox can use without writing there.
struct Store {
  enum class Use : std::uint8_t {
    read,      // the project names its files
    fallback,  // `into` is a variable, for a second cache that is only read
    go_proxy,  // it comes first in GOPROXY
    link,      // `into` is a folder, which gets a symlink for each entry
  };

  std::string_view cache;  // the folder of the Cache whose host side holds it
  std::string_view path;   // beneath that
  Use use = Use::read;
  std::string_view into;
  std::string_view option;   // as a Cache's
  unsigned depth = 0;        // of the entries; 0 for files at any depth
  std::string_view names;    // of the entries
  std::string_view skipped;  // directories, and those that hold a file of such a name
  std::string_view marker;   // only for a workspace with this file, since the walk takes time
  bool offline_only = false;
  std::string_view program;  // not if this command's installation has `unless`
  std::string_view unless;
};

// A file in which a tool notes its store's path. It refuses to work from a store with another path.
struct StoreRecord {
  std::string_view path;  // its end
  std::string_view key;
  std::string_view cache;  // the folder of the Cache that holds the store
  std::string_view store;  // beneath that
  std::string_view setting;
  std::string_view variables;  // name the store; needed only if it is on another file system than the project
  std::string_view marker;
};

struct Toolchain {
  std::string_view name;
  std::string_view public_hosts;
  std::vector<ConfigFile> configs;
  std::string_view variables;    // keys: those that count as its settings
  std::string_view exported_if;  // with this variable set they may come from a project's files, and do not count
  std::string_view registries;   // keys
  std::vector<Login> logins;
  bool reads_netrc = false;
  std::string_view downloads;     // globs of its packages' URL paths, which may lie outside a registry's own path
  std::string_view public_keyed;  // the glob of what can be private on a public host
  std::string_view proxies;       // keys, left out since they would lead past cordon's proxy
  std::string_view authorities;   // keys of files with certificates
  std::string_view host_only;     // keys of what cannot work inside
  std::string_view java_options;  // the variable that holds its JVM's options
  std::string_view wrapper;       // a project's script, whose JVM downloads the tool from `wrapper_host`
  std::string_view wrapper_host;
  std::vector<Cache> caches;
  std::vector<Store> stores;
  StoreRecord record;
};

const std::vector<Toolchain>& toolchains();

inline constexpr ConfigFile kNetrc{"$NETRC|~/.netrc", Format::netrc};

Strings alternatives(std::string_view text);

// Empty if none of its alternatives can be spelled out.
std::string locate_place(std::string_view place, const HostEnv& host);

// What stands for {} in `key`, or an empty text if the pattern has none. No result if it does not match.
std::optional<std::string> match_key(std::string_view pattern, std::string_view key);
// For a pattern whose {} is known.
bool key_is(std::string_view pattern, std::string_view key, std::string_view filling);

}  // namespace cordon
