#include "operator/certificates/certificates.h"

#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include <ctime>
#include <memory>

namespace whichrank::op {
namespace {

constexpr Seconds kClockSkew = 1h;

template <auto Free>
struct Deleter {
  template <typename T>
  void operator()(T* object) const {
    Free(object);
  }
};

using Bio = std::unique_ptr<BIO, Deleter<BIO_free>>;
using Certificate = std::unique_ptr<X509, Deleter<X509_free>>;
using Key = std::unique_ptr<EVP_PKEY, Deleter<EVP_PKEY_free>>;

struct Pair {
  std::string certificate;
  std::string key;
};

Bio reader(const std::string& pem) { return Bio(::BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size()))); }

Certificate parse_certificate(const std::string& pem) {
  return Certificate(::PEM_read_bio_X509(reader(pem).get(), nullptr, nullptr, nullptr));
}

template <typename Write>
std::string to_pem(const Write& write) {
  const Bio memory(::BIO_new(::BIO_s_mem()));
  char* text = nullptr;
  if (!memory || write(memory.get()) != 1) return "";
  const long size = BIO_get_mem_data(memory.get(), &text);
  return {text, static_cast<std::size_t>(size)};
}

WallTime time_of(const ASN1_TIME* time) {
  std::tm parts{};
  ::ASN1_TIME_to_tm(time, &parts);
  return from_unix_seconds(static_cast<double>(::timegm(&parts)));
}

// How much of its life has passed; more than 1 if it is no certificate.
double age_of(const std::string& pem, WallTime now) {
  const Certificate certificate = parse_certificate(pem);
  if (!certificate) return 2;
  const WallTime issued = time_of(::X509_get0_notBefore(certificate.get())) + kClockSkew;
  return (now - issued) / (time_of(::X509_get0_notAfter(certificate.get())) - issued);
}

bool add_extension(X509* certificate, X509* issuer, int nid, const std::string& value) {
  X509V3_CTX context{};
  ::X509V3_set_ctx(&context, issuer, certificate, nullptr, nullptr, 0);
  const std::unique_ptr<X509_EXTENSION, Deleter<X509_EXTENSION_free>> extension(
      ::X509V3_EXT_conf_nid(nullptr, &context, nid, value.c_str()));
  return extension && ::X509_add_ext(certificate, extension.get(), -1) == 1;
}

bool set_identity(X509* certificate, const std::string& common_name) {
  const std::unique_ptr<BIGNUM, Deleter<BN_free>> serial(::BN_new());
  return ::X509_set_version(certificate, X509_VERSION_3) == 1 && serial && ::BN_rand(serial.get(), 127, 0, 0) == 1 &&
         ::BN_to_ASN1_INTEGER(serial.get(), ::X509_get_serialNumber(certificate)) != nullptr &&
         ::X509_NAME_add_entry_by_txt(::X509_get_subject_name(certificate), "CN", MBSTRING_ASC,
                                      reinterpret_cast<const unsigned char*>(common_name.c_str()), -1, -1, 0) == 1;
}

// With no signer, a root.
Result<Pair> issue(const Pair* signer, const std::string& dns_name, Seconds lifetime, WallTime now) {
  const Key key(::EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"));
  const Certificate made(::X509_new());
  const Certificate parent = signer != nullptr ? parse_certificate(signer->certificate) : nullptr;
  const Key parent_key(
      signer != nullptr ? ::PEM_read_bio_PrivateKey(reader(signer->key).get(), nullptr, nullptr, nullptr) : nullptr);
  X509* issuer = signer != nullptr ? parent.get() : made.get();
  EVP_PKEY* issuer_key = signer != nullptr ? parent_key.get() : key.get();
  const auto extend = [&](int nid, const std::string& value) { return add_extension(made.get(), issuer, nid, value); };
  const auto stamp = static_cast<std::time_t>(unix_seconds(now));

  bool good =
      key && made && issuer != nullptr && issuer_key != nullptr &&
      set_identity(made.get(), signer != nullptr ? "whichrank" : "whichrank authority " + std::to_string(stamp)) &&
      ::X509_set_issuer_name(made.get(), ::X509_get_subject_name(issuer)) == 1 &&
      ::X509_set_pubkey(made.get(), key.get()) == 1 &&
      ::ASN1_TIME_set(::X509_getm_notBefore(made.get()), stamp - static_cast<std::time_t>(kClockSkew.count())) !=
          nullptr &&
      ::ASN1_TIME_set(::X509_getm_notAfter(made.get()), stamp + static_cast<std::time_t>(lifetime.count())) !=
          nullptr &&
      extend(NID_subject_key_identifier, "hash");
  if (signer == nullptr) {
    good = good && extend(NID_basic_constraints, "critical,CA:TRUE,pathlen:0") &&
           extend(NID_key_usage, "critical,keyCertSign");
  } else {
    good = good && extend(NID_authority_key_identifier, "keyid") && extend(NID_ext_key_usage, "serverAuth") &&
           extend(NID_key_usage, "critical,digitalSignature") && extend(NID_subject_alt_name, "DNS:" + dns_name);
  }
  if (!good || ::X509_sign(made.get(), issuer_key, ::EVP_sha256()) <= 0) return Error{"cannot issue a certificate"};
  return Pair{to_pem([&](BIO* out) { return ::PEM_write_bio_X509(out, made.get()); }), to_pem([&](BIO* out) {
                return ::PEM_write_bio_PrivateKey(out, key.get(), nullptr, nullptr, 0, nullptr, nullptr);
              })};
}

bool is_signed_for(const std::string& leaf_pem, const std::string& signer_pem, const std::string& dns_name) {
  const Certificate leaf = parse_certificate(leaf_pem);
  const Certificate signer = parse_certificate(signer_pem);
  return leaf && signer && ::X509_verify(leaf.get(), ::X509_get0_pubkey(signer.get())) == 1 &&
         ::X509_check_host(leaf.get(), dns_name.c_str(), 0, 0, nullptr) == 1;
}

}  // namespace

Result<SecretData> rotate_authority(SecretData authority, WallTime now) {
  const double age = age_of(authority["signer.crt"], now);
  if (age >= 2.0 / 3 && age_of(authority["next.crt"], now) >= 1) {
    const Result<Pair> next = issue(nullptr, "", kAuthorityLifetime, now);
    if (!next) return next.error();
    authority["next.crt"] = next->certificate;
    authority["next.key"] = next->key;
  }
  if (age >= 5.0 / 6) {
    authority["previous.crt"] = std::exchange(authority["signer.crt"], std::exchange(authority["next.crt"], ""));
    authority["signer.key"] = std::exchange(authority["next.key"], "");
  }
  if (age_of(authority["previous.crt"], now) >= 1) authority["previous.crt"] = "";
  authority["ca.crt"] = authority["signer.crt"] + authority["next.crt"] + authority["previous.crt"];
  return authority;
}

Result<SecretData> rotate_leaf(SecretData leaf, const SecretData& authority, const std::string& dns_name,
                               Seconds lifetime, WallTime now) {
  const Pair signer{authority.at("signer.crt"), authority.at("signer.key")};
  leaf["ca.crt"] = authority.at("ca.crt");
  const bool outlives_setting = expiry_of(leaf["tls.crt"]) > now + lifetime + 1min;
  if (age_of(leaf["tls.crt"], now) < 2.0 / 3 && !outlives_setting &&
      is_signed_for(leaf["tls.crt"], signer.certificate, dns_name)) {
    return leaf;
  }
  const Result<Pair> fresh = issue(&signer, dns_name, lifetime, now);
  if (!fresh) return fresh.error();
  leaf["tls.crt"] = fresh->certificate;
  leaf["tls.key"] = fresh->key;
  return leaf;
}

std::optional<WallTime> expiry_of(const std::string& certificate_pem) {
  const Certificate certificate = parse_certificate(certificate_pem);
  if (!certificate) return std::nullopt;
  return time_of(::X509_get0_notAfter(certificate.get()));
}

}  // namespace whichrank::op
