#pragma once

#include <curl/curl.h>
#include <openssl/pem.h>

#include "core/shared_library.h"

// With what they depend on, these are some thirty libraries. So only a program that meets a gs://
// path loads them.
namespace lockstep::gcs {

struct Curl {
  SharedLibrary library{{"libcurl.so.4", "libcurl-gnutls.so.4"},
                        "Cloud Storage needs libcurl 7.62 or newer. Install libcurl4"};

  LOCKSTEP_IMPORT(global_init, curl_global_init);
  LOCKSTEP_IMPORT(free, curl_free);
  LOCKSTEP_IMPORT(easy_init, curl_easy_init);
  LOCKSTEP_IMPORT(easy_cleanup, curl_easy_cleanup);
  LOCKSTEP_IMPORT(easy_reset, curl_easy_reset);
  LOCKSTEP_IMPORT(easy_setopt, curl_easy_setopt);
  LOCKSTEP_IMPORT(easy_getinfo, curl_easy_getinfo);
  LOCKSTEP_IMPORT(easy_perform, curl_easy_perform);
  LOCKSTEP_IMPORT(easy_strerror, curl_easy_strerror);
  LOCKSTEP_IMPORT(easy_escape, curl_easy_escape);
  LOCKSTEP_IMPORT(slist_append, curl_slist_append);
  LOCKSTEP_IMPORT(slist_free_all, curl_slist_free_all);
  LOCKSTEP_IMPORT(url, curl_url);
  LOCKSTEP_IMPORT(url_cleanup, curl_url_cleanup);
  LOCKSTEP_IMPORT(url_set, curl_url_set);
  LOCKSTEP_IMPORT(url_get, curl_url_get);

  CURLcode started = global_init(CURL_GLOBAL_DEFAULT);
};

/// Only what is the same in OpenSSL 1.1.1 and 3.
struct Crypto {
  SharedLibrary library{{"libcrypto.so.3", "libcrypto.so.1.1"},
                        "Cloud Storage needs OpenSSL 1.1.1 or 3. Install libssl3"};

  LOCKSTEP_IMPORT(encode_base64, EVP_EncodeBlock);
  LOCKSTEP_IMPORT(decode_base64, EVP_DecodeBlock);
  LOCKSTEP_IMPORT(new_source, BIO_new_mem_buf);
  LOCKSTEP_IMPORT(free_source, BIO_free);
  LOCKSTEP_IMPORT(read_key, PEM_read_bio_PrivateKey);
  LOCKSTEP_IMPORT(free_key, EVP_PKEY_free);
  LOCKSTEP_IMPORT(new_signer, EVP_MD_CTX_new);
  LOCKSTEP_IMPORT(free_signer, EVP_MD_CTX_free);
  LOCKSTEP_IMPORT(sha256, EVP_sha256);
  LOCKSTEP_IMPORT(start_signing, EVP_DigestSignInit);
  LOCKSTEP_IMPORT(sign, EVP_DigestSign);

  /// Version 3 renamed it.
  int (*type_of_key)(const EVP_PKEY*) = reinterpret_cast<int (*)(const EVP_PKEY*)>(library.get(
      library.find("EVP_PKEY_base_id") != nullptr ? "EVP_PKEY_base_id" : "EVP_PKEY_get_base_id"));
};

// Never destroyed, since a thread may still use them while the program exits.

inline const Curl& curl() {
  static const Curl* const loaded = new Curl;
  return *loaded;
}

inline const Crypto& crypto() {
  static const Crypto* const loaded = new Crypto;
  return *loaded;
}

}  // namespace lockstep::gcs
