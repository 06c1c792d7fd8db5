#pragma once

#include <lockstep/lockstep.h>
#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

// Values between Python and the library. All but `fetch` need the GIL.
namespace lockstep::python {

namespace nb = nanobind;

/// Copies a row-major NumPy array, of numbers or of `bytes` objects.
Array to_array(nb::handle array);
/// From a list or a dict of those.
Arrays to_arrays(nb::handle arrays);
/// From x, y and sample_weight.
Element to_element(nb::handle parts);
/// From a `Source`, which is read ahead on another thread.
Dataset to_dataset(nb::handle source);
/// From either of those.
Data to_data(nb::handle parts);
/// From JSON.
Config to_config(nb::handle json);
/// From what `os.fsencode` gives.
std::string to_path(nb::handle bytes);

template <class T>
Group<T> to_group(nb::handle members, T (*convert)(nb::handle)) {
  Group<T> group;
  if (nb::isinstance<nb::dict>(members)) {
    for (const auto& [name, member] : nb::borrow<nb::dict>(members))
      group.add(nb::cast<std::string>(name), convert(member));
  } else {
    for (const nb::handle member : members) group.add(convert(member));
  }
  return group;
}

/// A copy that Python may change.
nb::object from_array(const Array& array);
/// A dict if they have names, else a list.
nb::object from_arrays(const Arrays& arrays);
/// Messages may quote a file, so bytes that are not UTF-8 are escaped.
nb::str from_text(std::string_view text);

/// The values of logs, which may have to wait for the device.
Arrays fetch(const Logs& logs);
/// A dict in which single numbers are floats.
nb::dict from_logs(const Arrays& fetched);

/// Keyword arguments, which fill the fields of an options struct.
class Keywords {
 public:
  explicit Keywords(const nb::dict& given) : given_(given) {}

  nb::object operator[](const char* name) const { return given_[name]; }

  /// Leaves `field` at the library's default if the argument is None.
  template <class T>
  const Keywords& operator()(const char* name, T& field) const {
    const nb::object value = given_[name];
    if (!value.is_none() && !nb::try_cast(value, field)) refuse(name);
    return *this;
  }

 private:
  [[noreturn]] void refuse(const char* name) const;

  nb::dict given_;
};

}  // namespace lockstep::python
