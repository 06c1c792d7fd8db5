#include <fcntl.h>
#include <sys/file.h>

#include "io/crc32c.h"
#include "io/file.h"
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

TEST(Files, OnlyAbandonedWritesAreRemoved) {
  const TemporaryFolder folder;
  for (const char* name : {".lockstep-1-1.partial", ".lockstep-1-2.partial", "mine.partial"})
    write_file(folder / name, "");
  const int writer = ::open((folder / ".lockstep-1-2.partial").c_str(), O_WRONLY);
  ASSERT_EQ(::flock(writer, LOCK_EX), 0);
  remove_abandoned_writes(folder / "");
  ::close(writer);
  EXPECT_FALSE(file_exists(folder / ".lockstep-1-1.partial"));
  EXPECT_EQ(list_folder(folder / "").size(), 2);
}

TEST(Files, StreamsGiveEveryByteWhateverTheSizeOfTheReads) {
  const TemporaryFolder folder;
  Chooser choose(1);
  std::string whole(1'000'000, '\0');
  for (char& byte : whole) byte = static_cast<char>(choose.between(0, 255));
  write_file(folder / "a", whole);
  const auto stream = open_file(folder / "a", 5);
  std::string seen = whole.substr(0, 5);
  while (const uint64_t left = stream->most_remaining())
    seen += stream->read_text(std::min<uint64_t>(left, choose.among<int>({1, 77, 5000, 300'000})));
  EXPECT_TRUE(seen == whole);
  EXPECT_THAT(error_of([&] { open_random(folder / "a")->read_at(999'999, seen.data(), 2); }),
              HasSubstr("cut short"));
}

TEST(Crc32c, MatchesTheValuesOfRfc3720InAnyPieces) {
  std::string rising;
  for (char byte = 0; byte < 32; ++byte) rising += byte;
  EXPECT_EQ(crc32c(std::string(32, '\xff')), 0x62A8AB43);
  for (size_t cut = 0; cut <= rising.size(); ++cut)
    EXPECT_EQ(crc32c(rising.substr(cut), crc32c(rising.substr(0, cut))), 0x46DD794E);
}

}  // namespace
}  // namespace lockstep
