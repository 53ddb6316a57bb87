#include <openssl/ec.h>
#include <openssl/pem.h>

#include <algorithm>
#include <array>

#include "audit/store.h"
#include "base/base64.h"
#include "child/keeper.h"
#include "tests/support/sanitized.h"
#include "tests/support/world.h"

namespace cordon::test {
namespace {

const std::string kApiKey = "real-key-5e1f0c7a9b3d";

std::string proc(pid_t pid, const std::string& name) {
  return "/proc/" + std::to_string(pid) + "/" + name;
}

// Each mapping that the process can write, and so could have a key in.
std::string memory_of(pid_t pid) {
  const Fd file = open_path(proc(pid, "mem"), O_RDONLY);
  REQUIRE(file);
  std::string memory;
  for (const std::string& line : split(read_file(proc(pid, "maps"), 1 << 20), '\n')) {
    const Strings words = split(line, ' ');
    if (words[1][1] != 'w') continue;
    const Strings range = split(words[0], '-');
    const std::uint64_t begin = parse_unsigned(range[0], 16).value_or(0);
    std::string bytes(parse_unsigned(range[1], 16).value_or(0) - begin, '\0');
    if (::pread(file.get(), bytes.data(), bytes.size(), static_cast<off_t>(begin)) > 0) memory += bytes;
  }
  return memory;
}

std::vector<pid_t> keepers_of(pid_t supervisor) {
  std::vector<pid_t> keepers;
  for (const std::string& thread : list_directory(proc(supervisor, "task"))) {
    const auto children = try_read_file(proc(supervisor, "task/" + thread + "/children"), 4096);
    for (const std::string& child : split(children.value_or(""), ' ')) {
      if (try_read_file("/proc/" + child + "/comm", 64) == std::string(kKeeperName) + "\n")
        keepers.push_back(std::stoi(child));
    }
  }
  return keepers;
}

// A run with a credential route, so with a CA, that is in the middle of a brokered tool.
struct KeyedRun : World {
  KeyedRun() {
    CHECK_STATUS(bare("mkdir ../../tools && cp /bin/dash ../../tools/shell"), 0);
    environment["PATH"] += ":" + root + "/tools";
    environment["LAB_KEY"] = kApiKey;
    const std::string profile = write(root + "/keyed.json", R"({
      "command_policies": {"commands": {"shell": {"from": {"session": {"sandbox": {"fs_read": ["."]}}}}}},
      "network": {"credentials": ["lab"], "custom_credentials": {"lab":
        {"upstream": "https://api.test/v1", "env_var": "LAB_KEY", "credential_key": "env://LAB_KEY"}}}})");
    process = start(run_argv({"--profile", profile}, {"sh", "-c", "echo $DENO_CERT; shell -c 'echo ready; read end'"}));
    ca_file = process->read_line();
    process->expect("ready");
  }

  std::unique_ptr<Process> process;
  std::string ca_file;
};

// The CA's private key is never written, so it is known by its public half. OpenSSL keeps it as 32 little-endian
// bytes at the start of an allocation.
bool holds_key_of(X509* certificate, std::string_view memory) {
  std::array<unsigned char, 65> wanted{};
  std::array<unsigned char, 65> found{};
  REQUIRE(EVP_PKEY_get_octet_string_param(X509_get0_pubkey(certificate), "pub", wanted.data(), wanted.size(),
                                          nullptr) == 1);
  const std::unique_ptr<EC_GROUP, void (*)(EC_GROUP*)> curve(EC_GROUP_new_by_curve_name(NID_X9_62_prime256v1),
                                                             EC_GROUP_free);
  const std::unique_ptr<EC_POINT, void (*)(EC_POINT*)> point(EC_POINT_new(curve.get()), EC_POINT_free);
  const std::unique_ptr<BIGNUM, void (*)(BIGNUM*)> number(BN_new(), BN_free);
  for (std::size_t at = 0; at + 32 <= memory.size(); at += 16) {
    const auto* bytes = reinterpret_cast<const unsigned char*>(memory.data() + at);
    if (at % 4096 == 0 && memory.substr(at, 4096) == std::string(4096, '\0')) {
      at += 4096 - 16;
      continue;
    }
    // Random bytes are seldom zero, and some have their top bit set.
    if (std::count(bytes, bytes + 32, 0) > 4 || *std::max_element(bytes, bytes + 32) < 0x80) continue;
    BN_lebin2bn(bytes, 32, number.get());
    EC_POINT_mul(curve.get(), point.get(), number.get(), nullptr, nullptr, nullptr);
    EC_POINT_point2oct(curve.get(), point.get(), POINT_CONVERSION_UNCOMPRESSED, found.data(), found.size(), nullptr);
    if (found == wanted) return true;
  }
  return false;
}

}  // namespace

TEST_CASE("no keeper holds the signing key, the CA's key or an API key") {
  skip_if_sanitized("a sanitizer needs the memory that a keeper wipes");
  const KeyedRun world;
  const std::string pem_line = split(world.read(AuditStore(world.state).default_key()), '\n').at(1);
  const std::string seed = from_base64(pem_line).value_or("").substr(16);
  REQUIRE(seed.size() == 32);
  const std::string ca_pem = world.read(world.ca_file);
  const std::unique_ptr<BIO, int (*)(BIO*)> source(BIO_new_mem_buf(ca_pem.c_str(), -1), BIO_free);
  const std::unique_ptr<X509, void (*)(X509*)> ca(PEM_read_bio_X509(source.get(), nullptr, nullptr, nullptr),
                                                  X509_free);
  REQUIRE(ca);
  const auto keys_in = [&](pid_t pid) {
    const std::string memory = memory_of(pid);
    Strings keys;
    if (contains(memory, seed) || contains(memory, pem_line)) keys.emplace_back("signing");
    if (holds_key_of(ca.get(), memory)) keys.emplace_back("CA");
    if (contains(memory, kApiKey)) keys.emplace_back("API");
    if (contains(world.read(proc(pid, "environ")), kApiKey)) keys.emplace_back("environment");
    return keys;
  };
  CHECK(keys_in(world.process->pid()) == Strings{"signing", "CA", "API", "environment"});
  const std::vector<pid_t> keepers = keepers_of(world.process->pid());
  REQUIRE(keepers.size() == 2);
  for (const pid_t keeper : keepers) {
    // It takes its title once it has wiped its memory.
    CHECK(eventually([&] { return world.read(proc(keeper, "cmdline")).starts_with(kKeeperName); }));
    CHECK(keys_in(keeper) == Strings{});
  }
  world.process->send("\n");
  CHECK_STATUS(world.process->wait(), 0);
}

TEST_CASE("the proxy's thread has given up its rights, and the main thread has not", "[guarantee]") {
  const KeyedRun world;
  const pid_t supervisor = world.process->pid();
  const auto field = [&](const std::string& thread, const std::string& name) {
    const std::string status = world.read(proc(supervisor, "task/" + thread + "/status"));
    return split(status.substr(status.find(name + ":\t") + name.size() + 2), '\n').at(0);
  };
  const std::string main_thread = std::to_string(supervisor);
  const int inherited_filters = std::stoi(field(main_thread, "Seccomp_filters"));
  CHECK(eventually([&] {
    return std::ranges::any_of(list_directory(proc(supervisor, "task")), [&](const std::string& thread) {
      return field(thread, "Name") == "proxy" && std::stoi(field(thread, "Seccomp_filters")) == inherited_filters + 1 &&
             field(thread, "NoNewPrivs") == "1" && field(thread, "CapPrm") == "0000000000000000";
    });
  }));
  CHECK_HAS(world.read("/proc/self/status"), "CapPrm:\t" + field(main_thread, "CapPrm"));
}

}  // namespace cordon::test
