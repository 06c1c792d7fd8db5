#include "runtime/sharded_value.h"

#include <cstring>

#include "graph/parts.h"
#include "runtime/part_exchange.h"

namespace lockstep {

ShardedValue::ShardedValue(const std::shared_ptr<Device>& device, Type type, const Array& value)
    : type_(std::move(type)), layout_(device->layout()) {
  std::vector<Array> parts;
  for (int replica = layout_.first; replica < layout_.first + layout_.local; ++replica) {
    const Array& part =
        parts.emplace_back(Array::zeros(part_shape(type_.shape, layout_.total), type_.dtype));
    const size_t start = replica * part.byte_size();
    if (value.defined() && start < value.byte_size()) {
      std::memcpy(part.bytes(), value.bytes() + start,
                  std::min(part.byte_size(), value.byte_size() - start));
    }
  }
  parts_ = device->upload_parts(std::move(parts));
  if (layout_.hosts() > 1) number_ = offer_parts(device, parts_, type_);
}

Array ShardedValue::download() const {
  Array whole = Array::uninitialized(type_.shape, type_.dtype);
  if (layout_.hosts() > 1) {
    fetch_parts(number_, whole);
  } else {
    copy_own_parts(*parts_, layout_.local, whole);
  }
  return whole;
}

}  // namespace lockstep
