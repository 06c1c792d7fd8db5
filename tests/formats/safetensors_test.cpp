#include "support/testing.h"

namespace lockstep {
namespace {

std::string safetensors_of(const std::string& header, size_t data_bytes) {
  const uint64_t size = header.size();
  return std::string(reinterpret_cast<const char*>(&size), sizeof(size)) + header +
         std::string(data_bytes, '\0');
}

std::string header_entry(const char* name, const char* dtype, const char* shape, int begin,
                         int end) {
  return text(R"("{}":{{"dtype":"{}","shape":{},"data_offsets":[{},{}]}})", name, dtype, shape,
              begin, end);
}

TEST(Safetensors, KeepEveryDtypeAndShape) {
  const TemporaryFolder folder;
  Arrays arrays = Arrays::named({{"één", Array::full({}, 2)}, {"none", Array::zeros({0, 3})}});
  for (int i = 0; i <= static_cast<int>(DType::Float64); ++i) {
    const auto dtype = static_cast<DType>(i);
    arrays.add(text("{}", dtype), random_ids({3, 1}, 100, i).astype(dtype));
  }
  save_safetensors(folder / "a.safetensors", arrays);
  const Arrays loaded = load_safetensors(folder / "a.safetensors");
  EXPECT_THAT(list_safetensors(folder / "a.safetensors"),
              ::testing::UnorderedElementsAreArray(arrays.names()));
  for (const std::string& name : arrays.names()) {
    EXPECT_EQ(loaded.at(name).dtype(), arrays.at(name).dtype());
    EXPECT_TRUE(are_identical({loaded.at(name)}, {arrays.at(name)})) << name;
  }
}

TEST(Safetensors, ABadFileIsRefusedWithItsCause) {
  const TemporaryFolder folder;
  const std::string pair = header_entry("a", "F32", "[2]", 0, 8);
  const auto alone = [](const std::string& entry, size_t bytes) {
    return safetensors_of("{" + entry + "}", bytes);
  };
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "only 0 bytes"},
      {"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"},
      {"PK\3\4 and so on", "zip archive"},
      {alone(pair, 8).substr(0, 20), "only 12 follow"},
      {alone(pair, 7), "cut short"},
      {alone(pair, 9), "belong to no array"},
      {alone(pair + "," + header_entry("b", "F32", "[1]", 4, 8), 8), "not overlap"},
      {alone(header_entry("a", "F8_E4M3", "[2]", 0, 2), 2), "F8_E4M3"},
      {alone(header_entry("a", "F32", "[3]", 0, 8), 8), "do not take its 8 bytes"},
      {alone(header_entry("a", "F32", "[-1,-2]", 0, 8), 8), "array \"a\""},
      {alone(header_entry("a", "F32", "[4294967296,4294967296]", 0, 0), 0), "array \"a\""}};
  for (const auto& [bytes, cause] : cases) {
    write_file(folder / "bad.safetensors", bytes);
    EXPECT_THAT(error_of([&] { load_safetensors(folder / "bad.safetensors"); }),
                AllOf(HasSubstr("bad.safetensors"), HasSubstr(cause)));
  }
}

TEST(Safetensors, NoVariableChangesUnlessAllFit) {
  const TemporaryFolder folder;
  const std::string path = folder / "w.safetensors";
  const Model model = Sequential({Input({2}), Dense({.units = 3, .name = "d"})});
  const std::vector<Array> before = model.get_weights();
  const auto error_with = [&](const std::string& name, const Array& array) {
    save_safetensors(path, Arrays::named({{"d/kernel", Array::zeros({2, 3})}, {name, array}}));
    return error_of([&] { load_safetensors(path, model.named_weights()); });
  };
  EXPECT_THAT(error_with("d/bias", Array::zeros({4})), HasSubstr("\"d/bias\" has shape (3"));
  EXPECT_THAT(error_with("d/bias", Array::zeros({3}, DType::Int8)), HasSubstr("int8"));
  EXPECT_THAT(error_with("d.bias", Array::zeros({3})), HasSubstr("it lacks d/bias"));
  EXPECT_THAT(error_of([&] { model.load_weights(path); }), HasSubstr("no weight for d.bias"));
  EXPECT_TRUE(are_identical(model.get_weights(), before));
}

}  // namespace
}  // namespace lockstep
