#include "convert.h"

#include <nanobind/ndarray.h>

namespace lockstep::python {
namespace {

Array to_texts(nb::handle array) {
  std::vector<std::string> texts;
  for (const nb::handle bytes : array.attr("flat")) texts.push_back(to_path(bytes));
  const auto sizes = nb::cast<std::vector<std::int64_t>>(array.attr("shape"));
  return Array::of_texts(std::move(texts), Shape(sizes.begin(), sizes.end()));
}

}  // namespace

Array to_array(nb::handle array) {
  if (nb::cast<bool>(array.attr("dtype").attr("hasobject"))) return to_texts(array);
  const auto view = nb::cast<nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>>(array, false);
  return Array::copy_of(view.data(),
                        parse_dtype(nb::cast<std::string>(array.attr("dtype").attr("name"))),
                        Shape(view.shape_ptr(), view.shape_ptr() + view.ndim()));
}

Arrays to_arrays(nb::handle arrays) { return to_group(arrays, to_array); }

Element to_element(nb::handle parts) {
  return {to_arrays(parts[0]), to_arrays(parts[1]), to_arrays(parts[2])};
}

Data to_data(nb::handle parts) {
  if (!nb::isinstance<nb::tuple>(parts)) return to_dataset(parts);
  const Element arrays = to_element(parts);
  return {arrays.x, arrays.y, arrays.sample_weight};
}

Config to_config(nb::handle json) { return Config::parse(nb::cast<std::string>(json)); }

std::string to_path(nb::handle bytes) {
  const auto encoded = nb::cast<nb::bytes>(bytes);
  return {encoded.c_str(), encoded.size()};
}

nb::object from_array(const Array& array) {
  const Array plain = array.dtype() == DType::BFloat16 ? array.astype(DType::Float32) : array;
  const std::vector<std::int64_t>& sizes = plain.shape();
  nb::object copy = nb::module_::import_("numpy").attr("empty")(sizes, to_string(plain.dtype()));
  if (plain.size() > 0)
    std::memcpy(nb::cast<nb::ndarray<>>(copy, false).data(), plain.bytes(), plain.byte_size());
  return copy;
}

nb::object from_arrays(const Arrays& arrays) {
  nb::list listed;
  nb::dict named;
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    if (arrays.names().empty()) {
      listed.append(from_array(arrays[i]));
    } else {
      named[from_text(arrays.names()[i])] = from_array(arrays[i]);
    }
  }
  return arrays.names().empty() ? nb::object(listed) : nb::object(named);
}

nb::str from_text(std::string_view text) {
  PyObject* const decoded = PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "backslashreplace");
  if (decoded == nullptr) throw nb::python_error();
  return nb::steal<nb::str>(decoded);
}

Arrays fetch(const Logs& logs) {
  Arrays values;
  for (const std::string& name : logs.names()) values.add(name, logs.array(name));
  return values;
}

nb::dict from_logs(const Arrays& fetched) {
  nb::dict logs;
  for (std::size_t i = 0; i < fetched.size(); ++i) {
    logs[from_text(fetched.names()[i])] =
        fetched[i].size() == 1 ? nb::cast(fetched[i].item()) : from_array(fetched[i]);
  }
  return logs;
}

void Keywords::refuse(const char* name) const {
  throw nb::type_error(nb::str("{} cannot be {!r}").format(name, given_[name]).c_str());
}

}  // namespace lockstep::python
