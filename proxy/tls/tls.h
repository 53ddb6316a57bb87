#pragma once

#include <openssl/types.h>

#include <map>
#include <memory>
#include <string>

#include "base/host_env.h"
#include "policy/rules/host.h"

namespace cordon::proxy {

struct OpenSslFree {
  void operator()(SSL* session) const;
  void operator()(SSL_CTX* context) const;
  void operator()(X509* certificate) const;
  void operator()(EVP_PKEY* key) const;
  void operator()(BIO* bio) const;
};

template <typename T>
using OpenSsl = std::unique_ptr<T, OpenSslFree>;

// Signs certificates for intercepted hosts. Its key is never written anywhere.
class CertificateAuthority {
 public:
  CertificateAuthority();

  const std::string& pem() const { return pem_; }
  OpenSsl<SSL> server_session(const Host& host);  // on the loop's thread only

 private:
  OpenSsl<EVP_PKEY> key_;
  OpenSsl<X509> certificate_;
  std::string pem_;
  OpenSsl<EVP_PKEY> leaf_key_;
  OpenSsl<SSL_CTX> context_;
  std::map<std::string, OpenSsl<X509>> leaves_;
};

// The authorities that an upstream is checked against: the system's, and those in `extra_pem`.
class TrustStore {
 public:
  explicit TrustStore(std::string extra_pem) : extra_pem_(std::move(extra_pem)) {}

  // The certificate chain and key that it shows to upstreams. Throws Error.
  void identify_with(const std::string& certificate_file, const std::string& key_file);

  OpenSsl<SSL> client_session(const Host& host);  // on the loop's thread only

 private:
  SSL_CTX* context();

  std::string extra_pem_;
  OpenSsl<SSL_CTX> context_;  // made at first use, because loading certificates is slow
};

std::string system_certificates();

// The certificates in a file, and nothing else that it holds. Throws Error if it cannot be read.
std::string certificates_in(const std::string& path);

// Those that SSL_CERT_FILE and its like add on this host.
std::string user_certificates(const HostEnv& host);

// Why the latest call on `session` failed.
std::string tls_failure(const SSL* session);

}  // namespace cordon::proxy
