#include "runtime/host_exchange.h"

#include <bit>

#include "core/fail.h"
#include "lockstep/fields.h"
#include "lockstep/ops.h"

namespace lockstep {
namespace {

constexpr std::array kRoles = {&Element::x, &Element::y, &Element::sample_weight};

/// A line of JSON that describes the arrays, then their bytes.
std::string serialize(const Element& element) {
  Config header = Config::list();
  std::string bytes;
  for (size_t role = 0; role < kRoles.size(); ++role) {
    const Arrays& arrays = element.*kRoles[role];
    for (size_t i = 0; i < arrays.size(); ++i) {
      header.push_back(
          Config::list({static_cast<int>(role), arrays.names().empty() ? "" : arrays.names()[i],
                        to_string(arrays[i].dtype()), detail::encode(arrays[i].shape())}));
      bytes.append(reinterpret_cast<const char*>(arrays[i].bytes()), arrays[i].byte_size());
    }
  }
  return header.dump() + "\n" + bytes;
}

Element deserialize(std::string_view bytes) {
  const Config header = Config::parse(bytes.substr(0, bytes.find('\n')));
  bytes.remove_prefix(bytes.find('\n') + 1);
  Element element;
  for (const Config& entry : header.items()) {
    const Array array = Array::copy_of(bytes.data(), parse_dtype(entry.at(2).text()),
                                       detail::decode<Shape>(entry.at(3)));
    bytes.remove_prefix(array.byte_size());
    Arrays& arrays = element.*kRoles.at(entry.at(0).integer());
    entry.at(1).text().empty() ? arrays.add(array) : arrays.add(entry.at(1).text(), array);
  }
  return element;
}

}  // namespace

HostExchange::HostExchange(const Strategy& strategy)
    : layout_(state_of(strategy)->device->layout()),
      step_(strategy,
            [](const Batch& batch) {
              return Logs{{"rows", batch.x}};
            },
            {.steps_per_execution = 1}),
      summing_step_(strategy,
                    [](const Batch& batch) {
                      return Logs{{"sum", sum(batch.x, {0})}};
                    },
                    {.steps_per_execution = 1}) {}

// A step that returns its batch gives every host all the rows.
std::vector<HostExchange::Words> HostExchange::gather(const Words& words) {
  if (layout_.hosts() == 1) return {words};
  const Element own{concatenate(std::vector(layout_.local, Array(words, {1, -1})))};
  const Array rows = step_.run(step_.stage({&own, 1}, layout_.total)).array("rows");
  std::vector<Words> all;
  for (int replica = 0; replica < layout_.total; replica += layout_.local)
    all.push_back(rows.row(replica).to_vector<int32_t>());
  return all;
}

int32_t HostExchange::smallest(int32_t value) {
  for (const Words& words : gather({value})) value = std::min(value, words[0]);
  return value;
}

bool HostExchange::agree(const Words& words) {
  return gather(words) == std::vector(layout_.hosts(), words);
}

// A sum to which the others add zeros, in pieces of few sizes, so that little is compiled.
std::string HostExchange::broadcast(std::string bytes, int from) {
  if (layout_.hosts() == 1) return bytes;
  constexpr size_t kPiece = size_t{4} << 20U;
  const Words size = gather({static_cast<int32_t>(bytes.size() / kPiece),
                             static_cast<int32_t>(bytes.size() % kPiece)})[from];
  bytes.resize(size[0] * kPiece + size[1]);
  const auto words = static_cast<int64_t>(std::bit_ceil(std::min(bytes.size(), kPiece) + 3) / 4);
  for (size_t first = 0; first < bytes.size(); first += kPiece) {
    const size_t count = std::min(kPiece, bytes.size() - first);
    const Element own{
        Array::zeros({layout_.local, std::min<int64_t>(words, kPiece / 4)}, DType::Int32)};
    if (layout_.host_index() == from) std::memcpy(own.x[0].bytes(), &bytes[first], count);
    const Array sum = summing_step_.run(summing_step_.stage({&own, 1}, layout_.total)).array("sum");
    std::memcpy(&bytes[first], sum.bytes(), count);
  }
  return bytes;
}

Element HostExchange::join_rows(const Element* own) {
  const std::string bytes = own != nullptr ? serialize(*own) : "";
  // A power of two, so that few sizes are compiled.
  Words words(
      std::bit_ceil<uint32_t>(-smallest(-static_cast<int32_t>(ceil_div(std::ssize(bytes), 4)))));
  std::copy(bytes.begin(), bytes.end(), reinterpret_cast<char*>(words.data()));
  std::vector<Element> parts;
  for (const Words& part : gather(words)) {
    if (part[0] != 0)
      parts.push_back(
          deserialize({reinterpret_cast<const char*>(part.data()), part.size() * sizeof(int32_t)}));
  }
  return concatenate_rows(parts);
}

Element concatenate_rows(const std::vector<Element>& parts) {
  Element whole;
  for (const auto role : kRoles) {
    size_t index = 0;
    whole.*role = (parts.at(0).*role).map([&](const Array& /*first*/) {
      std::vector<Array> pieces;
      for (const Element& part : parts) pieces.push_back((part.*role)[index]);
      ++index;
      return concatenate(pieces);
    });
  }
  return whole;
}

}  // namespace lockstep
