#include "support/testing.h"

namespace lockstep {
namespace {

TEST(Files, ArraysSurviveARoundTrip) {
  const TemporaryFolder folder;
  const Array ids = random_ids({3, 1, 4}, 100, 1).astype(DType::Int16);
  save_npy(folder / "new/folder/ids.npy", ids);
  save_npz(folder / "both.npz", Arrays::named({{"ids", ids}, {"x/one", Array::full({}, 2.5)}}));
  EXPECT_EQ(load_npy(folder / "new/folder/ids.npy").dtype(), DType::Int16);
  const Arrays both = load_npz(folder / "both.npz");
  EXPECT_TRUE(
      are_identical({load_npy(folder / "new/folder/ids.npy"), both.at("ids"), both.at("x/one")},
                    {ids, ids, Array::full({}, 2.5)}));
}

TEST(Files, ReadIdx) {
  const TemporaryFolder folder;
  write_file(folder / "a.idx", std::string("\0\0\x0b\x02\0\0\0\x01\0\0\0\x02\x01\x00\xff\xfe", 16));
  EXPECT_TRUE(are_identical({load_idx(folder / "a.idx")}, {floats({256, -2}, {1, 2})}));
  write_file(folder / "huge.idx", std::string("\0\0\x08\x01\x7f\xff\xff\xff", 8));
  EXPECT_THAT(error_of([&] { load_idx(folder / "huge.idx"); }),
              AllOf(HasSubstr("huge.idx"), HasSubstr("cut short")));
}

TEST(Files, EveryCutIsAnErrorThatNamesTheFile) {
  const TemporaryFolder folder;
  save_npy(folder / "a.npy", floats({1, 2, 3}));
  save_npz(folder / "a.npz", Arrays::named({{"x", floats({1, 2, 3})}}));
  for (const bool archive : {false, true}) {
    const std::string whole = contents_of(folder / (archive ? "a.npz" : "a.npy"));
    for (size_t size = 0; size < whole.size(); size += 7) {
      write_file(folder / "cut", whole.substr(0, size));
      EXPECT_THAT(
          error_of([&] { archive ? load_npz(folder / "cut") : Arrays(load_npy(folder / "cut")); }),
          HasSubstr(folder / "cut"))
          << size;
    }
  }
}

TEST(Files, AFlippedBitInAnArchiveIsNoticed) {
  const TemporaryFolder folder;
  save_npz(folder / "a.npz", Arrays::named({{"x", Array::zeros({500})}}));
  std::string bytes = contents_of(folder / "a.npz");
  bytes[1000] = 1;
  write_file(folder / "a.npz", bytes);
  EXPECT_THAT(error_of([&] { load_npz(folder / "a.npz"); }), HasSubstr("damaged"));
}

TEST(Files, ARefusedWriteSaysWhyAndLeavesNothing) {
  const TemporaryFolder folder;
  write_file(folder / "file", "kept");
  check_writable(folder / "file");
  EXPECT_THAT(error_of([&] { check_writable(folder / "file/below"); }),
              HasSubstr("folder cannot be made"));
  EXPECT_THAT(error_of([&] { write_file(folder / "", "text"); }), HasSubstr("it is a folder"));
  EXPECT_EQ(contents_of(folder / "file"), "kept");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder / ""), {}), 1);
}

}  // namespace
}  // namespace lockstep
