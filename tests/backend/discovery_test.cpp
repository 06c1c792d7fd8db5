#include "backend/pjrt/discovery.h"

#include "support/testing.h"

namespace lockstep {
namespace {

TEST(Discovery, ATpuIsKnownByVendorAndModel) {
  const TemporaryFolder bus;
  for (const auto& [slot, vendor, model] : {std::array{"a", "0x1ae0", "0x0063"},
                                            {"b", "0x1ae0", "0x0042"},
                                            {"c", "0x8086", "0x0063"},
                                            {"d", "0x1ae0", "0x0083"},
                                            {"e", "0x1ae0", "0x007c"}}) {
    write_file(bus / text("{}/vendor", slot), text("{}\n", vendor));
    write_file(bus / text("{}/device", slot), text("{}\n", model));
  }
  EXPECT_THAT(pjrt::find_tpu_chips(bus / ""), testing::UnorderedElementsAre("v5e", "8i", "8t"));
}

TEST(Discovery, AMissingPluginIsAnErrorAndNeverTheCpu) {
  EXPECT_THAT(error_of([] { Strategy::on("pjrt:/no/such/plugin.so"); }),
              HasSubstr("cannot load the PJRT plugin /no/such/plugin.so"));
  EXPECT_THAT(error_of([] { Strategy::on("tpu", {.tpu = "grpc://example:8470"}); }),
              HasSubstr("on the TPU VM itself"));
}

}  // namespace
}  // namespace lockstep
