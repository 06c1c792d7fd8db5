#pragma once

#include "backend/pjrt/client/client.h"

namespace lockstep::pjrt {

/// A buffer on each of this process's replicas.
struct DeviceBuffer : Buffer {
  DeviceBuffer(std::shared_ptr<const Client> owner, Type held)
      : client(std::move(owner)), type(std::move(held)) {}
  Array download() const override { return download_part(0); }
  Array download_part(int replica) const override {
    return client->download(copies[replica].get(), type);
  }

  std::shared_ptr<const Client> client;
  Type type;
  std::vector<Owned<PJRT_Buffer>> copies;
};

/// Runs what the plugin has made of `program`. The checksum is that of its text.
std::unique_ptr<Executable> make_executable(std::shared_ptr<const Client> client,
                                            const Program& program,
                                            Owned<PJRT_LoadedExecutable> loaded, uint32_t checksum);

}  // namespace lockstep::pjrt
