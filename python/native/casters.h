#pragma once

#include <nanobind/stl/function.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>

#include "convert.h"

namespace lockstep::python {

/// A tensor or a Python number.
struct Either {
  Operand operand = 0;
  operator const Operand&() const { return operand; }
};

}  // namespace lockstep::python

namespace nanobind::detail {

template <>
struct type_caster<lockstep::Shape> : list_caster<lockstep::Shape, std::int64_t> {};

/// Dtypes are their names.
template <>
struct type_caster<lockstep::DType> {
  NB_TYPE_CASTER(lockstep::DType, const_name("str"))

  bool from_python(handle name, std::uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    try {
      value = lockstep::parse_dtype(cast<std::string>(name));
      return true;
    } catch (const std::exception&) {
      return false;
    }
  }
  static handle from_cpp(lockstep::DType dtype, rv_policy /*policy*/, cleanup_list* /*cleanup*/) {
    return PyUnicode_InternFromString(to_string(dtype).c_str());
  }
};

template <>
struct type_caster<lockstep::python::Either> {
  NB_TYPE_CASTER(lockstep::python::Either, const_name("Tensor | int | float"))

  bool from_python(handle given, std::uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    std::int64_t integer = 0;
    double number = 0;
    if (isinstance<lockstep::Tensor>(given)) {
      value.operand = *inst_ptr<lockstep::Tensor>(given);
    } else if (PyLong_Check(given.ptr()) && try_cast(given, integer)) {
      value.operand = integer;
    } else if ((PyLong_Check(given.ptr()) || PyFloat_Check(given.ptr())) &&
               try_cast(given, number)) {
      value.operand = number;
    } else {
      return false;
    }
    return true;
  }
};

}  // namespace nanobind::detail
