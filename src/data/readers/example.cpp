#include "data/readers/example.h"

#include <protozero/pbf_reader.hpp>

#include "core/fail.h"
#include "data/readers/image.h"
#include "data/readers/text.h"

namespace lockstep {
namespace {

using protozero::pbf_reader;
using Wire = protozero::pbf_wire_type;

constexpr int kMostTensorAxes = 32;

/// Moves to the next field that holds a message or bytes under this number.
bool next_part(pbf_reader& message, protozero::pbf_tag_type field) {
  return message.next(field, Wire::length_delimited);
}

std::string_view get_text(pbf_reader& message) {
  const protozero::data_view view = message.get_view();
  return {view.data(), view.size()};
}

pbf_reader message_of(std::string_view bytes) { return {bytes.data(), bytes.size()}; }

/// Calls `visit` with the name and the message of each feature.
template <class Visit>
void for_each_feature(std::string_view bytes, const Visit& visit) {
  for (pbf_reader example = message_of(bytes); next_part(example, 1);) {
    for (pbf_reader features = example.get_message(); next_part(features, 1);) {
      const std::string_view entry = get_text(features);
      std::string_view name;
      std::string_view value = entry.substr(0, 0);
      for (pbf_reader fields = message_of(entry); next_part(fields, 1);) name = get_text(fields);
      for (pbf_reader fields = message_of(entry); next_part(fields, 2);) value = get_text(fields);
      visit(name, value);
    }
  }
}

Array from_raw_bytes(std::string_view bytes, DType dtype) {
  require(bytes.size() % size_of(dtype) == 0, "its {} bytes are not a whole number of {} values",
          bytes.size(), dtype);
  return Array::copy_of(bytes.data(), dtype, {static_cast<int64_t>(bytes.size() / size_of(dtype))});
}

// A list of numbers may be packed, or repeat its field.
Array parse_floats(pbf_reader list) {
  std::vector<float> values;
  while (list.next(1)) {
    if (list.wire_type() == Wire::fixed32) {
      values.push_back(list.get_float());
      continue;
    }
    require(list.wire_type() == Wire::length_delimited, "its list of floats is damaged");
    Array packed = from_raw_bytes(get_text(list), DType::Float32);
    if (values.empty() && list.length() == 0) return packed;
    append(values, packed.to_vector());
  }
  return Array(values);
}

Array parse_integers(pbf_reader list) {
  std::vector<int64_t> values;
  while (list.next(1)) {
    if (list.wire_type() == Wire::varint) {
      values.push_back(list.get_int64());
      continue;
    }
    require(list.wire_type() == Wire::length_delimited, "its list of integers is damaged");
    for (const int64_t value : list.get_packed_int64()) values.push_back(value);
  }
  return Array(values);
}

std::optional<DType> tensorflow_dtype(int code) {
  switch (code) {
    case 1: return DType::Float32;
    case 2: return DType::Float64;
    case 3: return DType::Int32;
    case 4: return DType::UInt8;
    case 5: return DType::Int16;
    case 6: return DType::Int8;
    case 9: return DType::Int64;
    case 10: return DType::Bool;
    case 14: return DType::BFloat16;
    case 17: return DType::UInt16;
    case 19: return DType::Float16;
    case 22: return DType::UInt32;
    case 23: return DType::UInt64;
    default: return std::nullopt;
  }
}

/// What tf.io.serialize_tensor writes: a dtype, a shape, and exactly the bytes that those need.
std::optional<Array> parse_serialized_tensor(std::string_view bytes) {
  if (bytes.size() < 4 || bytes[0] != 0x08 || bytes[2] != 0x12) return std::nullopt;
  const std::optional<DType> dtype = tensorflow_dtype(bytes[1]);
  if (!dtype) return std::nullopt;
  try {
    pbf_reader tensor = message_of(bytes.substr(2));
    tensor.next();
    Shape shape;
    auto expected = static_cast<double>(size_of(*dtype));
    for (pbf_reader axes = tensor.get_message(); next_part(axes, 2);) {
      pbf_reader axis = axes.get_message();
      shape.push_back(axis.next(1, Wire::varint) ? axis.get_int64() : 0);
      if (shape.back() < 0 || shape.back() > INT32_MAX || shape.rank() > kMostTensorAxes)
        return std::nullopt;
      expected *= static_cast<double>(shape.back());
    }
    if (expected == 0 && tensor.length() == 0) return Array::zeros(shape, *dtype);
    if (!next_part(tensor, 4)) return std::nullopt;
    const std::string_view content = get_text(tensor);
    if (tensor.length() != 0 || static_cast<double>(content.size()) != expected)
      return std::nullopt;
    return Array::copy_of(content.data(), *dtype, shape);
  } catch (const protozero::exception&) {
    return std::nullopt;
  }
}

Array fit_values(const Array& values, const Shape& shape) {
  require(contains(shape, kUnknown) || values.size() == shape.elements(),
          "it has {} values, which do not fit the shape {}", values.size(), shape);
  return values.reshape(shape);
}

/// Flattening, and axes of size 1, move no value to another row or column.
Array fit_tensor(const Array& tensor, const Shape& wanted) {
  if (wanted == Shape{kUnknown} || compatible(tensor.shape(), wanted)) return tensor;
  const auto long_axes = [](Shape shape) {
    std::erase(shape, 1);
    return shape;
  };
  const Shape own = long_axes(tensor.shape());
  require(tensor.shape().rank() <= 1 || long_axes(wanted).rank() <= 1 ||
              compatible(own, long_axes(wanted)),
          "it is a tensor of shape {}, not {}", tensor.shape(), wanted);
  if (own.rank() != long_axes(wanted).rank()) return fit_values(tensor, wanted);
  Shape shape = wanted;
  auto size = own.begin();
  for (int64_t& axis : shape) axis = axis == 1 ? 1 : *size++;
  return fit_values(tensor, compatible(shape, wanted) ? shape : wanted);
}

/// Raw values may start as a JPEG does, but then they fill the shape and end otherwise.
bool is_image_for(std::string_view bytes, const Feature& feature) {
  const bool fills_shape =
      !contains(feature.shape, kUnknown) && feature.shape.elements() == std::ssize(bytes);
  return !feature.dtype && looks_like_image(bytes) &&
         !(looks_like_jpeg(bytes) && fills_shape && !bytes.ends_with("\xff\xd9"));
}

Array parse_bytes(pbf_reader list, const Feature& feature) {
  require(next_part(list, 1), "its list of bytes is empty");
  const std::string_view bytes = get_text(list);
  require(!next_part(list, 1), "it holds several strings; only one can be read as numbers");
  const Shape& shape = feature.shape;
  if (feature.dtype) return fit_values(from_raw_bytes(bytes, *feature.dtype), shape);
  if (const std::optional<Array> tensor = parse_serialized_tensor(bytes))
    return fit_tensor(*tensor, shape);
  if (is_image_for(bytes, feature)) {
    Array image = decode_image(bytes, shape.rank() == 2 ? shape + Shape{1} : shape);
    return shape.rank() == 2 ? image.reshape(image.shape().axes(0, 2)) : image;
  }
  require(!contains(shape, kUnknown) && shape.elements() == std::ssize(bytes),
          "it holds the {} bytes {}, which are no image or serialized tensor, and do not fill the "
          "shape {} as uint8. For raw values, give their dtype, as in --raw-dtype {}=float32",
          bytes.size(), in_quotes(bytes.substr(0, 20)), shape, feature.name);
  return fit_values(from_raw_bytes(bytes, DType::UInt8), shape);
}

Array parse_feature(std::string_view bytes, const Feature& feature) {
  pbf_reader kind = message_of(bytes);
  if (!kind.next()) return fit_values(Array::zeros({0}), feature.shape);
  require(kind.wire_type() == Wire::length_delimited && kind.tag() <= 3,
          "it is not a list of bytes, floats or integers");
  const protozero::pbf_tag_type field = kind.tag();
  const pbf_reader list = kind.get_message();
  if (field == 1) return parse_bytes(list, feature);
  return fit_values(field == 2 ? parse_floats(list) : parse_integers(list), feature.shape);
}

/// Calls `visit` with the name and the first string of each feature that holds bytes.
template <class Visit>
void for_each_string(std::string_view bytes, const Visit& visit) {
  for_each_feature(bytes, [&](std::string_view name, std::string_view value) {
    pbf_reader kind = message_of(value);
    if (!next_part(kind, 1)) return;
    if (pbf_reader list = kind.get_message(); next_part(list, 1)) visit(name, get_text(list));
  });
}

template <class Parse>
auto parse_protobuf(const Parse& parse) {
  try {
    return parse();
  } catch (const protozero::exception& error) {
    fail("it is not a tf.train.Example: {}", error.what());
  }
}

}  // namespace

Element parse_example(std::string_view bytes, const Labelled<Feature>& features) {
  return parse_protobuf([&] {
    return features.map([&](const Feature& feature) {
      std::optional<std::string_view> found;
      for_each_feature(bytes, [&](std::string_view name, std::string_view value) {
        if (name == feature.name) found = value;
      });
      if (!found) {
        fail("it has no feature \"{}\"; its features are: {}", feature.name,
             list_names(example_features(bytes)));
      }
      try {
        return parse_feature(*found, feature);
      } catch (const Error& error) {
        fail("feature \"{}\": {}", feature.name, error.what());
      }
    });
  });
}

bool check_example_images(std::string_view bytes, const Labelled<Feature>& features) {
  bool has_images = false;
  parse_protobuf([&] {
    for_each_string(bytes, [&](std::string_view name, std::string_view value) {
      features.for_each([&](const Feature& feature) {
        if (feature.name != name || feature.dtype) return;
        if (is_image_for(value, feature)) {
          has_images = true;
          with_context(text("feature \"{}\"", name), [&] { check_image(value); });
        } else {
          // It may be an image of a format that cannot be read.
          parse_example(bytes, {.x = feature});
        }
      });
    });
  });
  return has_images;
}

std::vector<std::string> raw_example_features(std::string_view bytes) {
  std::vector<std::string> names;
  parse_protobuf([&] {
    for_each_string(bytes, [&](std::string_view name, std::string_view value) {
      if (!looks_like_image(value) && !parse_serialized_tensor(value)) names.emplace_back(name);
    });
  });
  return names;
}

std::vector<std::string> example_features(std::string_view bytes) {
  constexpr size_t kMostFeatures = 1 << 16;
  std::vector<std::string> names;
  parse_protobuf([&] {
    for_each_feature(bytes, [&](std::string_view name, std::string_view /*value*/) {
      require(names.size() < kMostFeatures, "it has more than {} features", kMostFeatures);
      names.emplace_back(name);
    });
  });
  std::sort(names.begin(), names.end());
  return names;
}

}  // namespace lockstep
