#include "io/gcs/credentials.h"

#include "core/environment.h"
#include "io/gcs/http.h"
#include "support/testing.h"

// Finding credentials opens no connection, so these tests can leave the environment bare.
namespace lockstep::gcs {
namespace {

class FindCredentials : public ::testing::Test {
 protected:
  void SetUp() override {
    for (const char* name :
         {"GOOGLE_APPLICATION_CREDENTIALS", "GCE_METADATA_HOST", "CLOUDSDK_CONFIG", "NO_GCE_CHECK",
          "K_SERVICE", "CLOUD_RUN_JOB", "CLOUD_RUN_WORKER_POOL", "GAE_INSTANCE"}) {
      before_.emplace(name, environment_value(name));
      unsetenv(name);
    }
    setenv("CLOUDSDK_CONFIG", (folder_ / "gcloud").c_str(), 1);
  }
  void TearDown() override {
    for (const auto& [name, value] : before_)
      value.empty() ? unsetenv(name) : setenv(name, value.c_str(), 1);
  }

  std::optional<Credentials> find_on(const std::string& product, bool for_emulator) {
    write_file(folder_ / "product_name", product + "\n");
    return find_credentials(for_emulator, folder_ / "product_name");
  }
  void write_login(const std::string& json) {
    write_file(folder_ / "gcloud/application_default_credentials.json", json);
  }
  void log_in(const std::string& more) {
    write_login(
        R"({"type": "authorized_user", "client_id": "a", "client_secret": "b",
                   "refresh_token": "c")" +
        more + "}");
  }

 private:
  TemporaryFolder folder_;
  std::map<const char*, std::string> before_;
};

TEST_F(FindCredentials, OnlyGooglesMachinesHaveAMetadataServer) {
  EXPECT_THAT(
      error_of([&] { find_on("Standard PC", false); }),
      ::testing::AllOf(HasSubstr("no Google Cloud credentials"), HasSubstr("GCE_METADATA_HOST")));
  EXPECT_THAT(find_on("Google Compute Engine", false).value_or(Credentials()).token_url,
              HasSubstr("/computeMetadata/v1/"));
}

TEST_F(FindCredentials, CloudRunHasAMetadataServerButNoDmi) {
  setenv("CLOUD_RUN_JOB", "train", 1);
  EXPECT_THAT(find_on("", false).value_or(Credentials()).token_url,
              HasSubstr("/computeMetadata/v1/"));
  setenv("NO_GCE_CHECK", "true", 1);
  EXPECT_THAT(error_of([&] { find_on("Google", false); }),
              HasSubstr("no Google Cloud credentials"));
}

TEST_F(FindCredentials, EveryAddressOfAnImpersonationCounts) {
  const auto impersonate = [&](const char* account, const char* source) {
    write_login(text(R"({{"type": "impersonated_service_account",
        "service_account_impersonation_url": "{}", "source_credentials": {{
        "type": "service_account", "client_email": "a", "private_key": "b", "token_uri": "{}"}}}})",
                     account, source));
  };
  impersonate("http://localhost/a", "http://localhost/b");
  EXPECT_TRUE(find_on("", true));
  for (const bool is_first : {true, false}) {
    const char* const far = "http://tokens.invalid/";
    impersonate(is_first ? far : "http://localhost/a", is_first ? "http://localhost/b" : far);
    EXPECT_FALSE(find_on("", true));
    EXPECT_THAT(error_of([&] { find_on("", false); }), HasSubstr("must start with https://"));
  }
}

TEST_F(FindCredentials, AnEmulatorNeverGetsARealToken) {
  EXPECT_FALSE(find_on("Google Compute Engine", true));
  log_in("");
  EXPECT_TRUE(find_on("Standard PC", false));
  EXPECT_FALSE(find_on("Standard PC", true));
}

TEST_F(FindCredentials, SecretsLeaveThisMachineOnlyEncrypted) {
  for (const char* host : {"tokens.invalid", "127.0.0.1.invalid", "localhost@tokens.invalid"}) {
    log_in(text(R"(, "token_uri": "http://{}/token")", host));
    EXPECT_THAT(error_of([&] { find_on("", false); }), HasSubstr("must start with https://"));
  }
}

}  // namespace
}  // namespace lockstep::gcs
