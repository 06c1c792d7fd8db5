#include <bit>

#include "data/digest.h"
#include "io/crc32c.h"
#include "support/testing.h"

// tests/data/test_readers.py reads what TensorFlow wrote. These need the library's own calls.
namespace lockstep {
namespace {

std::string with_masked_checksum(const std::string& bytes) {
  const uint32_t checksum = std::rotr(crc32c(bytes), 15) + 0xa282ead8U;
  return bytes + std::string(reinterpret_cast<const char*>(&checksum), 4);
}

std::string record_header(uint64_t length) {
  return with_masked_checksum({reinterpret_cast<const char*>(&length), 8});
}

/// An example whose feature "x" is one integer, not packed, and then a field that it doesn't know.
std::string framed_example(int value, bool is_long) {
  const auto field = [](char tag, const std::string& bytes) {
    return std::string{tag, static_cast<char>(bytes.size())} + bytes;
  };
  const std::string feature = field(0x1a, {0x08, static_cast<char>(value)});
  std::string example = field(0x0a, field(0x0a, field(0x0a, "x") + field(0x12, feature)));
  if (is_long) example += "\x7a\x80\x80\x04" + std::string(1 << 16, 'z');
  return record_header(example.size()) + with_masked_checksum(example);
}

TEST(Records, EveryShardCountsForAResume) {
  const TemporaryFolder folder;
  constexpr int kShards = 20;
  const auto write_shard = [&](const char* copy, int shard, int value) {
    write_file(folder / text("{}/part-{:02}", copy, shard), framed_example(value, false));
  };
  const auto digest = [&](const char* copy) {
    return digest_of_contents(
        read_tfrecords(folder / text("{}/part-*", copy), {.x = Feature{"x", {}}}).batch(2));
  };
  for (int shard = 0; shard < kShards; ++shard) {
    for (const char* copy : {"a", "b"}) write_shard(copy, shard, 1);
  }
  EXPECT_EQ(digest("a"), digest("b"));
  for (int shard = 0; shard < kShards; ++shard) {
    write_shard("b", shard, 2);
    EXPECT_NE(digest("a"), digest("b")) << shard;
    write_shard("b", shard, 1);
  }
}

TEST(Records, ShuffledShardsResumeAnywhere) {
  const TemporaryFolder folder;
  for (int shard = 0, value = 0; shard < 4; ++shard) {
    std::string contents;
    for (int i = 0; i < 7 * shard; ++i) contents += framed_example(value++, i % 5 == 1);
    write_file(folder / text("part-{}", shard), contents);
  }
  const Dataset data = read_tfrecords(folder / "part-*", {.x = Feature{"x", {}}},
                                      {.cycle_length = 2, .shuffle = ShuffleOptions()})
                           .shuffle(5)
                           .repeat(3);
  const std::vector<Element> all = data.iterate(1).take(INT64_MAX);
  ASSERT_EQ(all.size(), 3 * 42);
  for (int count = 0; count < count_of(all); ++count) {
    Dataset::Iterator iterator = data.iterate(1);
    ASSERT_EQ(iterator.skip(count), count);
    ASSERT_EQ(iterator.take(1).at(0).x[0].item(), all[count].x[0].item()) << count;
  }
}

TEST(Records, AnIndexGivesTheStreamInAnyOrder) {
  const TemporaryFolder folder;
  // More shards than stay open.
  constexpr int kShards = 140;
  std::vector<int> values;
  for (int shard = 0; shard < kShards; ++shard) {
    std::string contents;
    for (int i = 0; i < shard % 3; ++i)
      contents += framed_example(values.emplace_back(count_of(values) % 127), shard % 50 == 2);
    write_file(folder / text("part-{:03}", shard), contents);
  }
  const auto all = [](const Dataset& rows) {
    const Dataset mixed = rows.shuffle(rows.size(), {.seed = 3});
    return mixed.batch(rows.size()).iterate().take(1).at(0).x[0].to_vector<int>();
  };
  EXPECT_EQ(all(index_tfrecords(folder / "part-*", {.x = Feature{"x", {}}})),
            all(Dataset::from_arrays(Array(values))));

  std::string flipped = framed_example(1, false);
  flipped[20] ^= 1;
  write_file(folder / "bad", framed_example(1, false) + flipped);
  EXPECT_THAT(
      error_of([&] { index_tfrecords(folder / "bad", {.x = Feature{"x"}}).iterate().take(2); }),
      HasSubstr("bad: record 2: its checksum is wrong"));
}

TEST(Records, AFolderHoldsOnePartOfADataSet) {
  const TemporaryFolder folder;
  for (const char* name : {"contest_train_0.tfrec", "contest_train_1.tfrec", "more.tfrec"})
    write_file(folder / name, framed_example(1, false));
  const auto count = [&](const char* pattern) {
    return index_tfrecords(folder / pattern, {.x = Feature{"x"}}).size();
  };
  EXPECT_EQ(count(""), 3);
  write_file(folder / "contest_Validation00.tfrec", framed_example(1, false));
  EXPECT_THAT(error_of([&] { count(""); }),
              AllOf(HasSubstr("contest_train_0"), HasSubstr("contest_Validation00")));
  EXPECT_EQ(count("contest*"), 3);
}

TEST(Records, DamageIsNamedAndClaimsAreNotBelieved) {
  const TemporaryFolder folder;
  const std::string good = framed_example(1, false);
  std::string flipped = good;
  flipped[20] ^= 1;
  const std::vector<std::array<std::string, 2>> cases = {
      {flipped, "its checksum is wrong"},
      {"\1" + good, "the checksum of its length"},
      {good.substr(0, 5), "the file is cut short"},
      {record_header(10 << 20), "the file is cut short"},
      {record_header(UINT64_MAX), "it claims"},
      {record_header(2) + with_masked_checksum("\x0a\x7f"), "it is not a tf.train.Example"}};
  for (const auto& [second, cause] : cases) {
    write_file(folder / "bad", good + second);
    const Dataset data = read_tfrecords(folder / "bad", {.x = Feature{"x"}});
    EXPECT_THAT(error_of([&] { data.iterate().take(9); }), HasSubstr("bad: record 2: " + cause));
  }
}

TEST(Records, AMappedNpyGivesItsRowsInAnyOrderUntilItIsCut) {
  const TemporaryFolder folder;
  const Array x = random_normal({3000, 301}, 1);
  const Array y = random_ids({3000}, 9, 2);
  save_npy(folder / "x.npy", x);
  save_npy(folder / "y.npy", y);
  const Dataset mapped = read_npy({.x = folder / "x.npy", .y = folder / "y.npy"});
  for (const int buffer : {1, 3000}) {
    const auto all = [&](const Dataset& rows) {
      const Element batch = rows.shuffle(buffer, {.seed = 1}).batch(3000).iterate().take(1).at(0);
      return std::vector{batch.x[0], batch.y[0]};
    };
    EXPECT_TRUE(are_identical(all(mapped), all(Dataset::from_arrays(x, y))));
  }
  const Dataset doomed = read_npy({.x = folder / "x.npy"});
  std::filesystem::resize_file(folder / "x.npy", 2 << 20);
  EXPECT_THAT(error_of([&] { doomed.iterate().take(3000); }), HasSubstr("x.npy: it was cut short"));
}

}  // namespace
}  // namespace lockstep
