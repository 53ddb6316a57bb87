#include "proxy/tls/tls.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <set>

#include "base/error.h"
#include "base/file.h"
#include "base/path.h"
#include "base/random.h"
#include "base/wildcard.h"

namespace cordon::proxy {
namespace {

constexpr std::size_t kLargestBundle = std::size_t{8} << 20;
constexpr std::size_t kMostCachedLeaves = 256;
constexpr long kDay = 24L * 60 * 60;
constexpr std::array<unsigned char, 9> kHttp11{8, 'h', 't', 't', 'p', '/', '1', '.', '1'};

// Debian, Arch and Alpine; Fedora; openSUSE; others.
constexpr std::array kSystemBundles{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                                    "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"};
constexpr const char* kHashedDirectory = "/etc/ssl/certs";
constexpr std::array kUserBundleVariables{"SSL_CERT_FILE",     "NODE_EXTRA_CA_CERTS",  "REQUESTS_CA_BUNDLE",
                                          "CURL_CA_BUNDLE",    "GIT_SSL_CAINFO",       "PIP_CERT",
                                          "CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE",        "npm_config_cafile",
                                          "NPM_CONFIG_CAFILE", "CODEX_CA_CERTIFICATE", "DENO_CERT"};

std::string latest_error() {
  const char* reason = ERR_reason_error_string(ERR_peek_error());
  ERR_clear_error();
  return reason == nullptr ? "the connection was closed" : reason;
}

void require(bool succeeded) {
  if (!succeeded) throw Error("tls-failed", "OpenSSL failed: " + latest_error(), "check the host's OpenSSL settings");
}

template <typename T>
OpenSsl<T> own(T* object) {
  require(object != nullptr);
  return OpenSsl<T>(object);
}

OpenSsl<EVP_PKEY> new_key() {
  return own(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"));
}

OpenSsl<X509> new_certificate(const std::string& common_name, EVP_PKEY* key) {
  auto certificate = own(X509_new());
  X509* raw = certificate.get();
  std::uint64_t serial = 0;
  std::memcpy(&serial, random_bytes(sizeof serial).data(), sizeof serial);
  const auto* name = reinterpret_cast<const unsigned char*>(common_name.c_str());
  require(X509_set_version(raw, X509_VERSION_3) == 1 &&
          ASN1_INTEGER_set_uint64(X509_get_serialNumber(raw), serial | 1) == 1 &&
          X509_gmtime_adj(X509_getm_notBefore(raw), -kDay) != nullptr &&
          X509_gmtime_adj(X509_getm_notAfter(raw), 365 * kDay) != nullptr &&
          X509_NAME_add_entry_by_txt(X509_get_subject_name(raw), "CN", MBSTRING_ASC, name, -1, -1, 0) == 1 &&
          X509_set_pubkey(raw, key) == 1);
  return certificate;
}

void sign(X509* certificate, X509* issuer, EVP_PKEY* issuer_key, std::vector<std::pair<int, std::string>> extensions) {
  require(X509_set_issuer_name(certificate, X509_get_subject_name(issuer)) == 1);
  // Strict verifiers want both identifiers.
  extensions.emplace_back(NID_subject_key_identifier, "hash");
  extensions.emplace_back(NID_authority_key_identifier, "keyid:always");
  X509V3_CTX context{};
  X509V3_set_ctx(&context, issuer, certificate, nullptr, nullptr, 0);
  for (const auto& [id, value] : extensions) {
    const std::unique_ptr<X509_EXTENSION, void (*)(X509_EXTENSION*)> extension(
        X509V3_EXT_conf_nid(nullptr, &context, id, value.c_str()), X509_EXTENSION_free);
    require(extension && X509_add_ext(certificate, extension.get(), -1) == 1);
  }
  require(X509_sign(certificate, issuer_key, EVP_sha256()) > 0);
}

OpenSsl<SSL_CTX> new_context(const SSL_METHOD* method) {
  auto context = own(SSL_CTX_new(method));
  require(SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION) == 1);
  SSL_CTX_set_options(context.get(), SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET | SSL_OP_CLEANSE_PLAINTEXT);
  SSL_CTX_set_mode(context.get(), SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_RELEASE_BUFFERS);
  SSL_CTX_set_session_cache_mode(context.get(), SSL_SESS_CACHE_OFF);
  SSL_CTX_set_num_tickets(context.get(), 0);
  return context;
}

int choose_http11(SSL*, const unsigned char** chosen, unsigned char* length, const unsigned char* offered,
                  unsigned offered_length, void*) {
  for (unsigned at = 0; at < offered_length; at += offered[at] + 1U) {
    const std::string_view name(reinterpret_cast<const char*>(offered) + at + 1,
                                std::min<unsigned>(offered[at], offered_length - at - 1));
    if (name != "http/1.1" && name != "http/1.0") continue;
    *chosen = offered + at + 1;
    *length = offered[at];
    return SSL_TLSEXT_ERR_OK;
  }
  return SSL_TLSEXT_ERR_ALERT_FATAL;
}

void trust(SSL_CTX* context, const std::string& pem) {
  const auto source = own(BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())));
  while (const OpenSsl<X509> certificate{PEM_read_bio_X509(source.get(), nullptr, nullptr, nullptr)}) {
    X509_STORE_add_cert(SSL_CTX_get_cert_store(context), certificate.get());
  }
  ERR_clear_error();
}

// A directory of hashed names is read one certificate at a time, which saves a tenth of a second and some megabytes.
void trust_system(SSL_CTX* context) {
  const auto is_hash = [](const std::string& name) { return name.ends_with(".0"); };
  if (exists(kSystemBundles[0]) && std::ranges::any_of(list_directory(kHashedDirectory), is_hash)) {
    require(SSL_CTX_load_verify_dir(context, kHashedDirectory) == 1);
  } else {
    trust(context, system_certificates());
  }
}

std::string only_certificates(std::string_view text) {
  constexpr std::string_view kBegin = "-----BEGIN CERTIFICATE-----";
  constexpr std::string_view kEnd = "-----END CERTIFICATE-----";
  std::string pem;
  for (std::size_t begin = text.find(kBegin); begin != std::string_view::npos; begin = text.find(kBegin)) {
    const std::size_t end = text.find(kEnd, begin);
    if (end == std::string_view::npos) break;
    pem.append(text.substr(begin, end + kEnd.size() - begin)).append("\n");
    text.remove_prefix(end);
  }
  return pem;
}

}  // namespace

void OpenSslFree::operator()(SSL* session) const {
  SSL_free(session);
}

void OpenSslFree::operator()(SSL_CTX* context) const {
  SSL_CTX_free(context);
}

void OpenSslFree::operator()(X509* certificate) const {
  X509_free(certificate);
}

void OpenSslFree::operator()(EVP_PKEY* key) const {
  EVP_PKEY_free(key);
}

void OpenSslFree::operator()(BIO* bio) const {
  BIO_free(bio);
}

CertificateAuthority::CertificateAuthority()
    : key_(new_key()), certificate_(new_certificate("cordon run " + random_hex(4), key_.get())) {
  sign(certificate_.get(), certificate_.get(), key_.get(),
       {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"}, {NID_key_usage, "critical,keyCertSign,cRLSign"}});
  const auto sink = own(BIO_new(BIO_s_mem()));
  require(PEM_write_bio_X509(sink.get(), certificate_.get()) == 1);
  char* text = nullptr;
  const long length = BIO_get_mem_data(sink.get(), &text);
  pem_.assign(text, static_cast<std::size_t>(length));
}

OpenSsl<SSL> CertificateAuthority::server_session(const Host& host) {
  if (!context_) {
    leaf_key_ = new_key();
    context_ = new_context(TLS_server_method());
    SSL_CTX_set_alpn_select_cb(context_.get(), choose_http11, nullptr);
  }
  if (!leaves_.contains(host.name)) {
    if (leaves_.size() >= kMostCachedLeaves) leaves_.clear();
    auto leaf = new_certificate(host.name.substr(0, ub_common_name), leaf_key_.get());
    sign(leaf.get(), certificate_.get(), key_.get(),
         {{NID_basic_constraints, "critical,CA:FALSE"},
          {NID_key_usage, "critical,digitalSignature"},
          {NID_ext_key_usage, "serverAuth"},
          {NID_subject_alt_name, (host.address ? "IP:" : "DNS:") + host.name}});
    leaves_[host.name] = std::move(leaf);
  }
  auto session = own(SSL_new(context_.get()));
  require(SSL_use_cert_and_key(session.get(), leaves_[host.name].get(), leaf_key_.get(), nullptr, 1) == 1);
  SSL_set_accept_state(session.get());
  return session;
}

SSL_CTX* TrustStore::context() {
  if (!context_) {
    auto made = new_context(TLS_client_method());
    SSL_CTX_set_verify(made.get(), SSL_VERIFY_PEER, nullptr);
    require(SSL_CTX_set_alpn_protos(made.get(), kHttp11.data(), kHttp11.size()) == 0);
    trust_system(made.get());
    trust(made.get(), extra_pem_);
    context_ = std::move(made);
  }
  return context_.get();
}

void TrustStore::identify_with(const std::string& certificate_file, const std::string& key_file) {
  SSL_CTX_set_default_passwd_cb(context(), [](char*, int, int, void*) { return 0; });  // or it asks on the terminal
  if (SSL_CTX_use_certificate_chain_file(context(), certificate_file.c_str()) != 1 ||
      SSL_CTX_use_PrivateKey_file(context(), key_file.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(context()) != 1) {
    throw Error("bad-credential",
                "cannot use the client certificate " + certificate_file + " with " + key_file + ": " + latest_error(),
                "give PEM files that belong together, with a key that has no passphrase");
  }
}

OpenSsl<SSL> TrustStore::client_session(const Host& host) {
  auto session = own(SSL_new(context()));
  X509_VERIFY_PARAM* expected = SSL_get0_param(session.get());
  X509_VERIFY_PARAM_set_flags(expected, X509_V_FLAG_PARTIAL_CHAIN);  // tls_ca may name an intermediate
  if (host.address) {
    require(X509_VERIFY_PARAM_set1_ip_asc(expected, host.name.c_str()) == 1);
  } else {
    X509_VERIFY_PARAM_set_hostflags(expected, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    require(X509_VERIFY_PARAM_set1_host(expected, host.name.data(), host.name.size()) == 1 &&
            SSL_set_tlsext_host_name(session.get(), host.name.c_str()) == 1);
  }
  SSL_set_connect_state(session.get());
  return session;
}

std::string system_certificates() {
  for (const char* path : kSystemBundles) {
    if (auto text = try_read_file(path, kLargestBundle)) return *text + "\n";
  }
  return "";
}

std::string certificates_in(const std::string& path) {
  std::string pem = only_certificates(read_file(path, kLargestBundle));
  if (pem.empty())
    throw Error("bad-ca", path + " holds no certificate", "give a PEM file with BEGIN CERTIFICATE in it");
  return pem;
}

std::string user_certificates(const HostEnv& host) {
  std::set<std::string> seen(kSystemBundles.begin(), kSystemBundles.end());
  std::string pem;
  for (const char* variable : kUserBundleVariables) {
    const std::string path = host.get(variable);
    if (path.empty() || !seen.insert(path).second) continue;
    pem += only_certificates(try_read_file(join_path(host.cwd, path), kLargestBundle).value_or(""));
  }
  for (const std::string& directory : split(host.get("SSL_CERT_DIR"), ':')) {
    const std::string path = canonical_path(join_path(host.cwd, directory));
    // OpenSSL reads only the hashed names.
    for (const std::string& name : path == kHashedDirectory ? Strings{} : list_directory(path)) {
      if (wildcard_match("????????.[0-9]", name))
        pem += only_certificates(try_read_file(join_path(path, name), kLargestBundle).value_or(""));
    }
  }
  return pem;
}

std::string tls_failure(const SSL* session) {
  const long verified = SSL_get_verify_result(session);
  std::string reason = latest_error();
  return verified == X509_V_OK ? reason : X509_verify_cert_error_string(verified);
}

}  // namespace cordon::proxy
