#include "support/testing.h"

namespace lockstep {
namespace {

NamedRows csv_of(const std::string& contents, const CsvOptions& options) {
  const TemporaryFolder folder;
  write_file(folder / "table.csv", contents);
  return read_csv(folder / "table.csv", options);
}

/// Each row's x, then its y.
std::vector<float> cells_of(const NamedRows& table) {
  std::vector<float> cells;
  for (const Element& row : table.rows)
    row.for_each([&](const Array& array) { append(cells, array.to_vector()); });
  return cells;
}

std::string as_utf16(std::u16string_view text, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : text) {
    bytes += static_cast<char>(big_endian ? unit >> 8U : unit);
    bytes += static_cast<char>(big_endian ? unit : unit >> 8U);
  }
  return bytes;
}

TEST(Csv, EachFormGivesTheCleanFilesResult) {
  const std::string clean = "a,b,kind\n1234.5,-2,thé\n0.25,3,café\n";
  const std::u16string wide = u"a\tb\tkind\r\n1234.5\t-2\tthé\r\n0.25\t3\tcafé\r\n";
  const std::map<std::string, std::string> forms = {
      {"clean", clean},
      {"BOM", "\ufeff" + clean},
      {"CRLF", "a,b,kind\r\n1234.5,-2,thé\r\n0.25,3,café\r\n"},
      {"CR, and no last line end", "a,b,kind\r1234.5,-2,thé\r0.25,3,café"},
      {"UTF-16LE", as_utf16(u"\ufeff" + wide, false)},
      {"UTF-16BE", as_utf16(u"\ufeff" + wide, true)},
      {"combining accents", "a,b,kind\n1234.5,-2,the\u0301\n0.25,3,cafe\u0301\n"},
      {"semicolons", "a;b;kind\n1234.5;-2;thé\n0.25;3;café\n"},
      {"decimal commas", "a;b;kind\n1234,5;-2;thé\n0,25;3;café\n"},
      {"quoted decimal commas", "a,b,kind\n\"1234,5\",-2,thé\n\"0,25\",3,café\n"},
      {"tabs", "a\tb\tkind\n1234,5\t-2\tthé\n0,25\t3\tcafé\n"},
      {"bars", "a|b|kind\n1234.5|-2|thé\n0.25|3|café\n"},
      {"sep line", "sep=:\na:b:kind\n1234.5:-2:thé\n0.25:3:café\n"},
      {"quotes", "\"a\",\"b\",\"kind\"\n\"1234.5\", \"-2\" ,\"thé\"\n0.25,3,\"café\"\n"},
      {"blank rows", "\n,,\na,b,kind\n\n1234.5,-2,thé\n , ,\n0.25,3,café\n\n\n"},
      {"title", "Drinks, by kind\nExported,2024\n\n" + clean},
      {"padded title", "kind,,\n\"Drinks\" of 2024,,\n" + clean},
      {"letter case", "A,B,KIND\n1234.5,-2,thé\n0.25,3,café\n"},
      {"trailing separators", "a,b,kind,,\n1234.5,-2,thé,,\n0.25,3,café,\n"},
      {"padded cells", " a , b , kind \n 1234.5 ,\t-2,\u00a0thé \n0.25 , 3 , café\n"},
      {"thousands", "a,b,kind\n\"1,234.50\",-2,thé\n0.25,3,café\n"},
      {"thousands with points", "a;b;kind\n1.234,5;-2;thé\n0,25;3;café\n"},
      {"thousands with spaces", "a;b;kind\n1\u202f234,5;\u22122;thé\n2,5E-1;+3;café\n"},
      {"currency and percent", "a,b,kind\n\"$1,234.50\",(2),thé\n25%,3 €,café\n"},
      {"row numbers", ",a,b,kind\n0,1234.5,-2,thé\n1,0.25,3,café\n"},
      {"an empty column", "a,,b,kind\n1234.5,,-2,thé\n0.25,,3,café\n"},
      {"target first", "kind,a,b\nthé,1234.5,-2\ncafé,0.25,3\n"},
      {"joined files", "a,b,kind\n1234.5,-2,thé\n\ufeffa,b,kind\n0.25,3,café\n"},
      {"notes", "a,note,b,kind\n1234.5,\"x;\"\"y\"\",\nz\",-2,thé\n0.25,5\" cup,3,café\n"},
  };
  for (const auto& [form, contents] : forms) {
    SCOPED_TRACE(form);
    const NamedRows table = csv_of(contents, {.targets = {"kind"}, .ignored = {"note"}});
    EXPECT_THAT(cells_of(table), ElementsAre(1234.5, -2, 1, 0.25, 3, 0));
    EXPECT_THAT(table.labels, ElementsAre("café", "thé"));
  }
}

TEST(Csv, WhatIsAmbiguousOrWrongNamesItsLineAndColumn) {
  const std::vector<std::array<std::string, 3>> cases = {
      {"a,y\n1,0\n\"1,234\",1\n", "line 3, column 1", "decimals or thousands"},
      {"a;y\n1.234;0\n", "line 2, column 1", "decimals or thousands"},
      {"a\ty\n987\t0\n1.234\t1\n", "line 3, column 1", "decimals or thousands"},
      {"a;y\n1,5;0\n2.5;1\n", "line 3, column 1", "decimal comma of line 2"},
      {"a,y\n1,5,0\n", "line 2, column 3", "3 cells"},
      {"a,b,y\n1,2,0\n1,0\n", "line 3, column 3", "2 cells"},
      {"a,b,y\n1,,0\n", "line 2, column 2", "missing"},
      {"a,b,y\n1,NaN,0\n", "line 2, column 2", "missing"},
      {"a,y\n1,cat\n2,\n", "line 3, column 2", "missing"},
      {"a,y\n1,\n2,3\n", "line 2, column 2", "missing"},
      {"a,a,y\n1,2,0\n", "line 1, column 2", "also that of column 1"},
      {"id,a,y\nr1,2,0\n", "line 2, column 1 (\"id\")", "not a number"},
      {"a,y\n2024-01-02,0\n", "line 2, column 1", "not a number"},
      {"a,y\n1,0\n2,1\n3,l\n", "line 4, column 2", "not a number"},
      {"a,y\n1,cat\n2,Cat\n", "line 3, column 2", "may or may not be \"cat\""},
      {"a,y\n1e39,0\n", "line 2, column 1", "too large"},
      {"a,y\n1,\"cat\n2,dog\n", "line 2, column 2", "never closed"},
      {"a,y\n1,\"cat\n2,\"dog\"\n", "line 2, column 2", "closing quote"},
      {"a,,y\n1,2,0\n", "line 2, column 2", "without a name"},
      {"y,a\ncat,1\ndog,2\nTotal,3\n", "line 4, column 1", "totals"},
      {"1,2,0\na,b,y\n3,4,1\n", "line 1, column 1", "looks like data"},
      {"a,b\n1,2\n", "line 1", "the columns are: \"a\", \"b\""},
      {"a,y\n", "line 1", "empty"},
      {"a,y\n1," + std::string(17 << 20, '1'), "line 2, column 2", "limit of 16777216 bytes"},
      {std::string(1 << 19, ',') + "1", "line 1", "limit of 262144 columns"},
  };
  for (const auto& entry : cases) {
    EXPECT_THAT(error_of([&] { csv_of(entry[0], {.targets = {"y"}}); }),
                AllOf(HasSubstr("table.csv"), HasSubstr(entry[1]), HasSubstr(entry[2])));
  }
}

TEST(Csv, ALaterCellOrAnOptionSettlesADoubt) {
  EXPECT_THAT(cells_of(csv_of("a\tb\n1.234\t1\n2\t0,5\n", {})), ElementsAre(1234, 1, 2, 0.5));
  EXPECT_THAT(cells_of(csv_of("a;b\n1.250;1\n", {.decimal_mark = '.'})), ElementsAre(1.25, 1));
  EXPECT_THAT(cells_of(csv_of("a,b\n,TRUE\n", {.missing_value = -1})), ElementsAre(-1, 1));
  const std::string cased = "a,y\n1,b\n2,B\n3,a\n";
  EXPECT_THAT(cells_of(csv_of(cased, {.targets = {"y"}, .class_count = 2})),
              ElementsAre(1, 1, 2, 1, 3, 0));
  EXPECT_THAT(csv_of(cased, {.targets = {"y"}, .class_count = 3}).labels,
              ElementsAre("a", "B", "b"));
  EXPECT_THAT(csv_of("a,y\n1,3\n2,4+\n", {.targets = {"y"}, .class_count = 2}).labels,
              ElementsAre("3", "4+"));
  EXPECT_THAT(error_of([] {
                csv_of("a,y\n1,on\n1,off\n1,of\n1,on\n1,off\n",
                       {.targets = {"y"}, .class_count = 2});
              }),
              HasSubstr("line 4, column 2 (\"y\"): \"of\" is the rarest of 3 labels"));
}

TEST(Csv, AFileWithoutAHeaderKeepsItsFirstRow) {
  EXPECT_THAT(cells_of(csv_of("1,2,b\n3,4,a\n", {.targets = {"3"}})),
              ElementsAre(1, 2, 1, 3, 4, 0));
  EXPECT_THAT(cells_of(csv_of("Title\n1,2\n3,4\n", {})), ElementsAre(1, 2, 3, 4));
  const std::string numbered = "0,1,2\n5,6,7\n";
  EXPECT_THAT(error_of([&] { csv_of(numbered, {}); }), HasSubstr("header or data"));
  EXPECT_THAT(cells_of(csv_of(numbered, {.header_line = 1})), ElementsAre(5, 6, 7));
  EXPECT_THAT(cells_of(csv_of(numbered, {.header_line = 0})), ElementsAre(0, 1, 2, 5, 6, 7));
}

TEST(Csv, AHeaderOfNumbersIsNoRow) {
  for (const char* contents :
       {"2019,2020\n1.5,2.5\n0.5,3.5\n", "0,1\n7,3\n4,4\n", "0\n5\n3\n", ",0,1\n0,5,6\n1,7,8\n",
        "1,2,3\n4,1,9\n", "400,405,420\n3,1,2\n2,2,1\n", "10;20;30\n15;2;31\n"}) {
    EXPECT_THAT(error_of([&] { csv_of(contents, {}); }),
                AllOf(HasSubstr("line 1"), HasSubstr("--header-line")))
        << contents;
  }
  const std::string years = "2019,2020\n2018,2021\n";
  EXPECT_THAT(cells_of(csv_of(years, {.features = {"2020", "2019"}})), ElementsAre(2021, 2018));
  EXPECT_TRUE(csv_of(years, {}).lacks_header);
  EXPECT_FALSE(csv_of(years, {.header_line = 0}).lacks_header);
}

TEST(Csv, WithoutTargetsNoRowIsDropped) {
  const std::vector<std::tuple<std::string, std::string, std::vector<float>>> cases = {
      {"a;b\n1;2\n;\n\n3;4\n\n", "line 3", {1, 2, 9, 9, 3, 4}},
      {"a,b\n1,2\n,\n", "line 3", {1, 2, 9, 9}},
      {"a,b\nNA,?\n1,2\n", "line 2", {9, 9, 1, 2}},
      {",\n5,2\n3,4\n", "line 1", {9, 9, 5, 2, 3, 4}},
      {"a\n1\n\n\n2\n\n", "line 3", {1, 9, 9, 2}},
      {"a\n1\n\"\"\n", "line 3", {1, 9}}};
  for (const auto& entry : cases) {
    const std::string& contents = std::get<0>(entry);
    EXPECT_THAT(error_of([&] { csv_of(contents, {}); }),
                AllOf(HasSubstr(std::get<1>(entry)), HasSubstr("missing")));
    EXPECT_EQ(cells_of(csv_of(contents, {.missing_value = 9})), std::get<2>(entry)) << contents;
  }
}

TEST(Csv, AnEncodingIsGivenAndNeverGuessed) {
  // The bad byte lies beyond the first piece that is read, and a letter lies across its end.
  std::string filler;
  for (int i = 0; i < 30'000; ++i) filler += "1,é\r\n";
  const std::vector<std::array<std::string, 2>> cases = {
      {"a,y\n1,no\n2,\xe4\xe0\n", "line 3 "},
      {"a,y\r1,no\r2,\xc3", "line 3 "},
      {as_utf16(u"a,y\n1,no\n", false), "line 1 "},
      {"a,y\r\n" + filler + "2,\xe9\r\n", "line 30002 "}};
  for (const auto& entry : cases) {
    EXPECT_THAT(error_of([&] { csv_of(entry[0], {.targets = {"y"}}); }),
                AllOf(HasSubstr(entry[1]), HasSubstr("--encoding windows-1252")));
  }
  const auto labels = [](const std::string& contents, const char* encoding) {
    return csv_of(contents, {.targets = {"y"}, .encoding = encoding}).labels;
  };
  EXPECT_THAT(labels(cases[0][0], "windows-1251"), ElementsAre("no", "да"));
  EXPECT_THAT(labels(cases[2][0], "utf-16le"), ElementsAre("no"));
  EXPECT_THAT(labels("a,y\n1,no", "windows-1258"), ElementsAre("no"));
  EXPECT_THAT(labels("\ufeffa,y\n1,да\n", "windows-1252"), ElementsAre("да"));
  EXPECT_THAT(error_of([&] { labels("a,y\n1,no\n", "runes"); }),
              HasSubstr("no encoding \"runes\""));
}

TEST(Csv, LabelsThatAreTheSameTextAreOne) {
  const std::string contents = "a,y\n1,\u00c5r\n2,A\u030ar\n3,\u212br\n4,b\n";
  const NamedRows table = csv_of(contents, {.targets = {"y"}});
  EXPECT_THAT(table.labels, ElementsAre("b", "\u00c5r"));
  EXPECT_THAT(cells_of(table), ElementsAre(1, 1, 2, 1, 3, 1, 4, 0));
  EXPECT_THAT(cells_of(csv_of(contents, {.targets = {"y"}, .labels = {"A\u030ar", "b"}})),
              ElementsAre(1, 0, 2, 0, 3, 0, 4, 1));
}

TEST(Csv, KnownNamesDecideTheOrder) {
  const CsvOptions known{.targets = {"y"}, .features = {"Größe", "b_1"}, .labels = {"x", "y", "z"}};
  EXPECT_THAT(cells_of(csv_of("id,B 1,Y,GRÖßE\nr,1,Z,2\n", known)), ElementsAre(2, 1, 2));
  EXPECT_THAT(error_of([&] { csv_of("Größe,b_1,y\n1,2,w\n", known); }),
              HasSubstr("line 2, column 3 (\"y\"): \"w\" is not among the labels"));
}

TEST(Csv, OneErrorListsAllProblems) {
  const std::string contents = "name,a,b,y\nann,1,,0\nbo,1e39,2,1\ncy,1,2\ndi,x,NA,\n";
  EXPECT_THAT(error_of([&] { csv_of(contents, {.targets = {"y"}, .inputs = {{.columns = 2}}}); }),
              AllOf(HasSubstr("7 problems"), HasSubstr("3 columns of features"),
                    HasSubstr("\"ann\" is not a number"), HasSubstr("Likewise in line 3, line 5"),
                    HasSubstr("line 2, column 3"), HasSubstr("too large"), HasSubstr("3 cells"),
                    HasSubstr("line 5, column 2"), HasSubstr("line 5, column 4")));
  EXPECT_THAT(error_of([&] {
                csv_of(contents, {.targets = {"z"}, .features = {"a", "c"}});
              }),
              HasSubstr("is named \"z\", \"c\";"));
}

TEST(Csv, InputsTakeTheColumnsOfTheirNames) {
  const std::string contents = "u,Town,v,user,note\n1, Co\u0301rdoba ,2,9007199254740993, a  b \n";
  const CsvInput town{"town", DType::String};
  const CsvInput user{"user", DType::Int64};
  const CsvInput note{"note", DType::String, 1, true};
  const NamedRows table = csv_of(contents, {.inputs = {note, {.columns = 2}, user, town}});
  EXPECT_THAT(table.features, ElementsAre("note", "u", "v", "user", "Town"));
  const Arrays x = table.rows.iterate().take(1)[0].x;
  EXPECT_EQ(*x[0].texts(), " a  b ");
  EXPECT_THAT(x[1].to_vector(), ElementsAre(1, 2));
  EXPECT_EQ(*x[2].data<int64_t>(), 9007199254740993);
  EXPECT_EQ(*x[3].texts(), "C\u00f3rdoba");

  EXPECT_THAT(csv_of(contents, {.inputs = {town, user}, .kept = {"u"}}).unused,
              ElementsAre("v", "note"));
  const std::vector<CsvInput> misspelt = {town, {"w"}};
  EXPECT_THAT(error_of([&] { csv_of("town,id\nx,1\n", {.inputs = misspelt}); }),
              HasSubstr("no column is named as the input \"w\""));
  EXPECT_THAT(csv_of(contents, {.features = {"v", "town"}, .inputs = misspelt}).features,
              ElementsAre("Town", "v"));
  EXPECT_THAT(error_of([&] { csv_of("user\n1.5\n", {.inputs = {user}}); }),
              HasSubstr("whole number"));
}

TEST(Csv, ASingleColumnOfTextsKeepsEveryRow) {
  const NamedRows table =
      csv_of("text\na; b\n\ntext\nc; d\ne; f\ntotal\n", {.inputs = {{"text", DType::String}}});
  const Array texts = table.rows.batch(9).iterate().take(1)[0].x;
  EXPECT_THAT(std::vector(texts.texts(), texts.texts() + texts.size()),
              ElementsAre("a; b", "", "text", "c; d", "e; f", "total"));
}

TEST(Csv, AMedianIsThatOfTheSortedValues) {
  for (int seed = 0; seed < 20; ++seed) {
    Chooser choose(seed);
    std::vector<float> values = choose.normal({choose.between(1, 40)}).to_vector();
    std::string contents = "a,b\n,1\n";
    for (float& value : values) {
      if (seed % 2 == 0) value = std::round(3 * value);
      contents += text("{:.9e},1\n", value);
    }
    std::ranges::sort(values);
    const double median = (double{values[(values.size() - 1) / 2]} + values[values.size() / 2]) / 2;
    const NamedRows table = csv_of(contents, {.missing_statistic = "median"});
    EXPECT_THAT(table.missing_values, ElementsAre(median, 1)) << seed;
    EXPECT_EQ(cells_of(table)[0], static_cast<float>(median));
  }
  EXPECT_THAT(error_of([] { csv_of("a,b\n,1\n", {.missing_statistic = "mean"}); }),
              HasSubstr("its column has no mean"));
}

TEST(Csv, IdsAreUniqueWholeNumbersUnderSuchAName) {
  const std::string contents =
      "id,PassengerId,shop_id,row,paid\n1,8,1,0.5,1\n2,5,1,1,2\n3,9,2,2,3\n";
  EXPECT_THAT(csv_of(contents, {}).ids, ElementsAre("id", "PassengerId"));
  EXPECT_TRUE(csv_of(contents, {.features = {"id"}}).ids.empty());
}

TEST(Csv, RowsBeyondMemoryComeBackInAnyOrder) {
  constexpr int kRows = 40'000;
  std::string contents = "a,b,c,d,e,f,g,h,y\r\n";
  for (int i = 0; i < kRows; ++i) contents += text("{},0,0,0,0,0,0,\"{}\",{}\r\n", i, i + 1, -i);
  const Dataset rows = csv_of(contents, {.targets = {"y"}}).rows;
  for (const Dataset& data : {rows, rows.shuffle(kRows)}) {
    std::vector<bool> seen(kRows);
    for (const Element& row : data) {
      const float* x = row.x[0].data<float>();
      ASSERT_TRUE(x[7] == x[0] + 1 && row.y[0].item() == -x[0]);
      seen.at(static_cast<size_t>(x[0])) = true;
    }
    EXPECT_FALSE(contains(seen, false));
  }
}

}  // namespace
}  // namespace lockstep
