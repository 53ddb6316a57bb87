#include "audit/keys.h"

#include <openssl/core_names.h>
#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/pem.h>
#include <sodium.h>

#include <algorithm>

#include "audit/disk.h"
#include "audit/encoding.h"
#include "audit/merkle.h"
#include "base/base64.h"
#include "base/error.h"
#include "base/file.h"
#include "base/path.h"
#include "base/random.h"

namespace cordon {
namespace {

using namespace std::string_view_literals;
using Bio = std::unique_ptr<BIO, decltype(&BIO_free)>;
using Context = std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)>;

constexpr std::size_t kLargestKeyFile = 65536;
constexpr std::size_t kEd25519Bytes = 32;
// Every run signs with Ed25519, and OpenSSL takes longer to start than the rest of the record does. So libsodium signs,
// and a key in the usual spelling is known by what RFC 8410 puts before it.
constexpr auto kEd25519Public = "\x30\x2a\x30\x05\x06\x03\x2b\x65\x70\x03\x21\x00"sv;
constexpr auto kEd25519Private = "\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20"sv;

// The legacy cipher and digest names stay, since libssl needs them in this same process.
void start_openssl() {
  OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_LOAD_CRYPTO_STRINGS | OPENSSL_INIT_NO_ATEXIT,
                      nullptr);
}

const unsigned char* raw(std::string_view bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}

unsigned char* raw_buffer(std::string& bytes) {
  return reinterpret_cast<unsigned char*>(bytes.data());
}

std::string armour(std::string_view der, const std::string& label) {
  const std::string body = to_base64(der);
  std::string pem = "-----BEGIN " + label + "-----\n";
  for (std::size_t at = 0; at < body.size(); at += 64) pem += body.substr(at, 64) + "\n";
  return pem + "-----END " + label + "-----\n";
}

std::optional<std::string> plain_ed25519(std::string_view pem, std::string_view prefix, const std::string& label) {
  const Strings lines = split(pem, '\n');
  const auto der = lines.size() == 3 ? from_base64(lines[1]) : std::nullopt;
  if (!der || der->size() != prefix.size() + kEd25519Bytes || !der->starts_with(prefix)) return std::nullopt;
  if (armour(*der, label) != pem) return std::nullopt;
  return der->substr(prefix.size());
}

Bio reader_of(std::string_view pem) {
  if (pem.starts_with("\xef\xbb\xbf")) pem.remove_prefix(3);
  return {BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_free};
}

int no_passphrase(char* /*buffer*/, int /*size*/, int /*writing*/, void* /*data*/) {
  return -1;
}

std::string public_der(EVP_PKEY* key) {
  if (EVP_PKEY_get_id(key) == EVP_PKEY_ED25519) {
    std::string point(kEd25519Bytes, '\0');
    std::size_t size = point.size();
    return EVP_PKEY_get_raw_public_key(key, raw_buffer(point), &size) == 1 ? std::string(kEd25519Public) + point : "";
  }
  std::array<char, 64> curve{};
  if (EVP_PKEY_get_group_name(key, curve.data(), curve.size(), nullptr) != 1) return "";
  if (curve.data() != "prime256v1"sv) return "";
  // One key must have one id, however its file spells it.
  EVP_PKEY_set_utf8_string_param(key, OSSL_PKEY_PARAM_EC_POINT_CONVERSION_FORMAT, "uncompressed");
  EVP_PKEY_set_utf8_string_param(key, OSSL_PKEY_PARAM_EC_ENCODING, "named_curve");
  std::string der(static_cast<std::size_t>(std::max(i2d_PUBKEY(key, nullptr), 0)), '\0');
  unsigned char* out = raw_buffer(der);
  return !der.empty() && i2d_PUBKEY(key, &out) > 0 ? der : "";
}

[[noreturn]] void throw_signing_failed() {
  throw Error("audit-signing-failed", "a key or a signature could not be made", "check OpenSSL and libsodium");
}

[[noreturn]] void refuse_signing_key(std::string_view pem, const std::string& origin) {
  const char* fault = contains(pem, "ENCRYPTED")    ? " is encrypted"
                      : contains(pem, "OPENSSH")    ? " is in OpenSSH's format, not PEM"
                      : contains(pem, "PUBLIC KEY") ? " is a public key"
                                                    : " is not an Ed25519 or P-256 private key in PEM";
  throw Error("bad-signing-key", "the signing key " + origin + fault, "make a new one with `cordon audit keygen FILE`");
}

void start_sodium() {
  if (sodium_init() < 0) throw_signing_failed();
}

std::optional<std::string> ed25519_seed(EVP_PKEY* key) {
  std::string seed(kEd25519Bytes, '\0');
  std::size_t size = seed.size();
  if (EVP_PKEY_get_id(key) != EVP_PKEY_ED25519) return std::nullopt;
  if (EVP_PKEY_get_raw_private_key(key, raw_buffer(seed), &size) != 1) throw_signing_failed();
  return seed;
}

}  // namespace

std::optional<PublicKey> PublicKey::adopt(EVP_PKEY* key) {
  PublicKey result;
  result.key_.reset(key, EVP_PKEY_free);
  if (key != nullptr) result.der_ = public_der(key);
  if (!result.der_.empty()) return result;
  ERR_clear_error();
  return std::nullopt;
}

PublicKey PublicKey::ed25519(std::string_view point) {
  PublicKey result;
  result.der_ = std::string(kEd25519Public).append(point);
  return result;
}

std::optional<PublicKey> PublicKey::from_pem(std::string_view pem) {
  if (const auto point = plain_ed25519(pem, kEd25519Public, "PUBLIC KEY")) return ed25519(*point);
  start_openssl();
  return adopt(PEM_read_bio_PUBKEY(reader_of(pem).get(), nullptr, no_passphrase, nullptr));
}

PublicKey PublicKey::load(const std::string& path) {
  const std::string pem = read_file(path, kLargestKeyFile);
  if (contains(pem, "PRIVATE KEY-----")) {
    throw Error("bad-public-key", path + " holds a private key",
                "give its public half: cordon audit key --audit-sign-key " + shell_word(path));
  }
  if (const auto key = from_pem(pem)) return *key;
  throw Error("bad-public-key", path + " is not an Ed25519 or P-256 public key in PEM",
              "use the output of `cordon audit key`");
}

std::string PublicKey::id() const {
  return sha256_hex(der_);
}

std::string PublicKey::pem() const {
  return armour(der_, "PUBLIC KEY");
}

bool PublicKey::is_ed25519() const {
  return der_.starts_with(kEd25519Public);
}

bool PublicKey::verifies(std::string_view message, std::string_view signature) const {
  if (is_ed25519()) {
    start_sodium();
    return signature.size() == crypto_sign_BYTES &&
           crypto_sign_verify_detached(raw(signature), raw(message), message.size(),
                                       raw(der_) + kEd25519Public.size()) == 0;
  }
  const Context context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  const bool good =
      EVP_DigestVerifyInit(context.get(), nullptr, EVP_sha256(), nullptr, key_.get()) == 1 &&
      EVP_DigestVerify(context.get(), raw(signature), signature.size(), raw(message), message.size()) == 1;
  if (!good) ERR_clear_error();
  return good;
}

SigningKey::SigningKey(std::string_view pem, const std::string& origin) {
  std::optional<std::string> seed = plain_ed25519(pem, kEd25519Private, "PRIVATE KEY");
  if (!seed) {
    start_openssl();
    const auto key = PublicKey::adopt(PEM_read_bio_PrivateKey(reader_of(pem).get(), nullptr, no_passphrase, nullptr));
    if (!key) refuse_signing_key(pem, origin);
    public_ = *key;
    seed = ed25519_seed(key->key_.get());
  }
  if (!seed) return;
  start_sodium();
  std::string point(kEd25519Bytes, '\0');
  ed25519_secret_.resize(crypto_sign_SECRETKEYBYTES);
  crypto_sign_seed_keypair(raw_buffer(point), raw_buffer(ed25519_secret_), raw(*seed));
  public_ = PublicKey::ed25519(point);
}

SigningKey SigningKey::load(const std::string& path) {
  return {read_file(path, kLargestKeyFile), path};
}

std::string SigningKey::sign(std::string_view message) const {
  if (public_.is_ed25519()) {
    std::string signature(crypto_sign_BYTES, '\0');
    crypto_sign_detached(raw_buffer(signature), nullptr, raw(message), message.size(), raw(ed25519_secret_));
    return signature;
  }
  const Context context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  std::string signature(128, '\0');
  std::size_t size = signature.size();
  if (EVP_DigestSignInit(context.get(), nullptr, EVP_sha256(), nullptr, public_.key_.get()) != 1 ||
      EVP_DigestSign(context.get(), raw_buffer(signature), &size, raw(message), message.size()) != 1) {
    throw_signing_failed();
  }
  signature.resize(size);
  return signature;
}

std::string generate_key_pem(bool p256) {
  if (!p256) return armour(std::string(kEd25519Private) + random_bytes(kEd25519Bytes), "PRIVATE KEY");
  start_openssl();
  const std::shared_ptr<EVP_PKEY> key(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"), EVP_PKEY_free);
  const Bio out(BIO_new(BIO_s_mem()), BIO_free);
  if (!key || PEM_write_bio_PrivateKey(out.get(), key.get(), nullptr, nullptr, 0, nullptr, nullptr) != 1) {
    throw_signing_failed();
  }
  char* text = nullptr;
  const auto size = static_cast<std::size_t>(BIO_get_mem_data(out.get(), &text));
  return {text, size};
}

bool create_key_file(const std::string& path, std::string_view pem) {
  const std::string temporary = path + ".tmp-" + random_hex(6);
  const Fd file = open_path(temporary, O_WRONLY | O_CREAT | O_EXCL, 0600);
  if (!file) return false;
  const bool made =
      write_all(file.get(), pem) && ::fsync(file.get()) == 0 && ::link(temporary.c_str(), path.c_str()) == 0;
  const int error = errno;
  ::unlink(temporary.c_str());
  if (made) sync_path(contains(path, "/") ? std::string(parent_path(path)) : ".");
  errno = error;
  return made;
}

void KeyRing::add(const PublicKey& key) {
  keys_.emplace(key.id(), key);
}

void KeyRing::pin(const PublicKey& key) {
  add(key);
  pins_.push_back(key.id());
}

const PublicKey* KeyRing::find(const std::string& id) const {
  if (const auto found = keys_.find(id); found != keys_.end()) return &found->second;
  if (directory_.empty() || !hash_from(from_hex(id))) return nullptr;
  const auto pem = read_stored(directory_ + "/" + id + ".pub", kLargestKeyFile);
  const auto key = pem ? PublicKey::from_pem(*pem) : std::nullopt;
  if (!key || key->id() != id || key->pem() != *pem) return nullptr;
  return &keys_.emplace(id, *key).first->second;
}

std::vector<PublicKey> KeyRing::accepted() const {
  for (const std::string& name : list_directory(directory_)) find(name.substr(0, name.find('.')));
  std::vector<PublicKey> keys;
  for (const auto& [id, key] : keys_) {
    if (accepts(id)) keys.push_back(key);
  }
  return keys;
}

bool KeyRing::accepts(const std::string& id) const {
  return pins_.empty() || std::ranges::count(pins_, id) > 0;
}

std::string short_key_id(std::string_view id) {
  return std::string(id.substr(0, 16));
}

}  // namespace cordon
