#include "io/gcs/credentials.h"

#include "support/testing.h"

// Finding credentials opens no connection, so these tests can leave the environment bare.
namespace lockstep::gcs {
namespace {

class FindCredentials : public ::testing::Test {
 protected:
  void SetUp() override {
    for (const char* name :
         {"GOOGLE_APPLICATION_CREDENTIALS", "GCE_METADATA_HOST", "CLOUDSDK_CONFIG"}) {
      before_.emplace(name, environment(name));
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
  void log_in(const std::string& more) {
    write_file(folder_ / "gcloud/application_default_credentials.json",
               R"({"type": "authorized_user", "client_id": "a", "client_secret": "b",
                   "refresh_token": "c")" +
                   more + "}");
  }

 private:
  TemporaryFolder folder_;
  std::map<const char*, std::string> before_;
};

TEST_F(FindCredentials, OnlyGooglesMachinesHaveAMetadataServer) {
  EXPECT_THAT(error_of([&] { find_on("Standard PC", false); }),
              HasSubstr("no Google Cloud credentials"));
  EXPECT_THAT(find_on("Google Compute Engine", false).value_or(Credentials()).token_url,
              HasSubstr("/computeMetadata/v1/"));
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
