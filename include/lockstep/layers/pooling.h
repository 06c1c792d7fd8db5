#pragma once

#include "lockstep/layers/values.h"

namespace lockstep {

template <class Size>
struct PoolingOptions {
  Size pool_size = 2;
  /// By default, the pool's size.
  std::optional<Size> strides{};
  std::string padding = "valid";
  std::string data_format = "channels_last";
  std::string name{};
  void fields(Fields& field);
};
struct MaxPooling1D : Layer {
  using Options = PoolingOptions<Size1>;
  explicit MaxPooling1D(const Options& options = {});
};
struct MaxPooling2D : Layer {
  using Options = PoolingOptions<Size2>;
  explicit MaxPooling2D(const Options& options = {});
};
struct MaxPooling3D : Layer {
  using Options = PoolingOptions<Size3>;
  explicit MaxPooling3D(const Options& options = {});
};
struct AveragePooling1D : Layer {
  using Options = PoolingOptions<Size1>;
  explicit AveragePooling1D(const Options& options = {});
};
struct AveragePooling2D : Layer {
  using Options = PoolingOptions<Size2>;
  explicit AveragePooling2D(const Options& options = {});
};
struct AveragePooling3D : Layer {
  using Options = PoolingOptions<Size3>;
  explicit AveragePooling3D(const Options& options = {});
};

struct GlobalPoolingOptions {
  std::string data_format = "channels_last";
  bool keepdims = false;
  std::string name{};
  void fields(Fields& field);
};
struct GlobalMaxPooling1D : Layer {
  using Options = GlobalPoolingOptions;
  explicit GlobalMaxPooling1D(const Options& options = {});
};
struct GlobalMaxPooling2D : Layer {
  using Options = GlobalPoolingOptions;
  explicit GlobalMaxPooling2D(const Options& options = {});
};
struct GlobalMaxPooling3D : Layer {
  using Options = GlobalPoolingOptions;
  explicit GlobalMaxPooling3D(const Options& options = {});
};
/// Masked steps do not count.
struct GlobalAveragePooling1D : Layer {
  using Options = GlobalPoolingOptions;
  explicit GlobalAveragePooling1D(const Options& options = {});
};
struct GlobalAveragePooling2D : Layer {
  using Options = GlobalPoolingOptions;
  explicit GlobalAveragePooling2D(const Options& options = {});
};
struct GlobalAveragePooling3D : Layer {
  using Options = GlobalPoolingOptions;
  explicit GlobalAveragePooling3D(const Options& options = {});
};

}  // namespace lockstep
