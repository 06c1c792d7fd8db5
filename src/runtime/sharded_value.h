#pragma once

#include "backend/device.h"

namespace lockstep {

/// A value of which each replica holds a part.
class ShardedValue : public Buffer {
 public:
  /// Keeps this process's parts of `value`, or of zeros if that is undefined. Every host must make
  /// the same ones in the same order.
  ShardedValue(const std::shared_ptr<Device>& device, Type type, const Array& value);

  /// The whole. One host may ask alone, since the others answer before their next step.
  Array download() const override;
  Buffer* parts() const { return parts_.get(); }

 private:
  std::shared_ptr<Buffer> parts_;
  Type type_;
  ReplicaLayout layout_;
  /// By which the hosts know it.
  int32_t number_ = 0;
};

}  // namespace lockstep
