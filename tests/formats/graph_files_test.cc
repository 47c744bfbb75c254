// Graphs and features in the files of tests/reference/graphs.py, and in tables as people save them.
#include "weft/formats/graph_files.h"

#include <random>

#include "tests/support/errors.h"
#include "tests/support/npy.h"
#include "tests/support/scratch.h"
#include "weft/formats/checksum.h"
#include "weft/formats/json.h"
#include "weft/formats/mapped_file.h"
#include "weft/formats/npy.h"
#include "weft/formats/table.h"

namespace weft::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::UnorderedElementsAreArray;
using EdgeList = std::vector<std::pair<int32_t, int32_t>>;

EdgeList edges_of(const Adjacency& graph) {
  EdgeList edges;
  for (int32_t node = 0; node < graph.nodes(); ++node)
    for (int32_t edge = graph.offsets()[node]; edge < graph.offsets()[node + 1]; ++edge)
      edges.emplace_back(graph.sources().span<int32_t>()[edge], node);
  return edges;
}

class GraphFiles : public ::testing::Test {
 protected:
  void expect_edges(const std::filesystem::path& path) const {
    EXPECT_THAT(edges_of(read_graph(path, 5)), UnorderedElementsAreArray(expected["edges"].get<EdgeList>()));
  }

  void expect_features(const std::filesystem::path& path) const {
    const Tensor features = read_node_features(path);
    ASSERT_EQ(features.shape, (Shape{5, 2}));
    for (int i = 0; i < 10; ++i) EXPECT_EQ(features.span<float>()[i], expected["features"][i / 2][i % 2]);
  }

  const std::filesystem::path folder = "tests/data/graphs/files";
  const Json expected = read_json(folder / "expected.json");
  Scratch scratch;
};

TEST_F(GraphFiles, EveryFormOfNumPyAndSciPyGivesTheSame) {
  for (const char* form :
       {"coo.npz", "csr.npz", "csc.npz", "named.npz", "rows.npy", "columns.npy", "dense.npy", "savetxt.txt"}) {
    SCOPED_TRACE(form);
    expect_edges(folder / (std::string("edges-") + form));
  }
  for (const char* form : {"fortran.npy", "half.npz", "half.npz:arr_0", "sparse.npz"}) {
    SCOPED_TRACE(form);
    expect_features(folder / (std::string("features-") + form));
  }
  EXPECT_THAT(edges_of(read_graph(folder / "edges-coo.npz", 5, true)),
              UnorderedElementsAreArray(expected["undirected"].get<EdgeList>()));
}

TEST_F(GraphFiles, TablesAsPeopleSaveThemGiveTheSame) {
  for (const char* text :
       {"0,1\n0,3\n3,1\n4,4", "\uFEFFEdges of 2024;\r\n;\r\nTarget;Source\r\n1;0\r\n3;0\r\n;\r\n1;3\r\n4;4\r\n",
        "# Nodes: 5 Edges: 4\n# FromNodeId\tToNodeId\n0\t1\n0\t3\n3\t1\n4\t4\n", ",0,1\n0,0,1\n1,0,3\n2,3,1\n3,4,4\n",
        "paper  cites\n 0  1\n 0  3\n 3  1\n 4  4\n",
        "Type,Source,Target,Weight\na,0,1,1\nb,\"0\",3,\nc,3,1,1\nd,4.0,4,2.5\n"}) {
    SCOPED_TRACE(text);
    expect_edges(scratch.write("edges.csv", text));
  }
  for (const char* text :
       {"0,.5\n-1,0\n0,0\n+2,3\n0,4e4\n", "a;b\n0;0,5\n-1;0\n0;0\n2;3\n0;40000\n",
        "ID,x,label,y\n4,0,a,40000\n0,0,b,0.5\n1,-1,a,0\n3,2,b,3\n2,0,a,0\n",
        "a,b,Class\n0,.5,1\n-1,0,0\n0,0,2\n2,3,1\n0,4e4,0\n", ",0,1\n0,0,0.5\n1,-1,0\n2,0,0\n3,2,3\n4,0,40000\n"}) {
    SCOPED_TRACE(text);
    expect_features(scratch.write("features.csv", text));
  }
}

TEST_F(GraphFiles, FaultsAreNamedWithTheirPlace) {
  const auto edges = [&](const char* text) { return [&, text] { read_graph(scratch.write("e.csv", text), 5); }; };
  EXPECT_THAT(edges("0,1\n1,5\n"), fails_with("e.csv:2", "node 5", "0 to 4"));
  EXPECT_THAT(edges("0,x\n1,2\n"), fails_with("e.csv:1"));
  EXPECT_THAT(edges("0,1\n1,2.5\n"), fails_with("e.csv:2", "whole number"));
  EXPECT_THAT(edges("0,1\n2\n"), fails_with("e.csv:2", "empty"));
  EXPECT_THAT(edges("0,1\n#N/A,2\n"), fails_with("e.csv:2", "#N/A"));
  EXPECT_THAT(edges("0,1,1\n"), fails_with("3 columns", "header"));
  EXPECT_THAT(edges("source,target\n"), fails_with("no edge"));
  const auto features = [&](const char* text) {
    return [&, text] { read_node_features(scratch.write("x.csv", text)); };
  };
  EXPECT_THAT(features("1,2\nnan,3\n"), fails_with("x.csv:2", "finite"));
  EXPECT_THAT(features("1,2\n3,1e60\n"), fails_with("feature 1 of node 1"));
  EXPECT_THAT(features("id,x\n1,2\n2,3\n"), fails_with("node 2", "0 to 1"));
  EXPECT_THAT(features("id,x\n0,2\n0,3\n"), fails_with("two rows for node 0"));

  EXPECT_THAT([&] { read_graph(folder / "edges-csr.npz", 6); }, fails_with("edges-csr.npz", "6 nodes"));
  EXPECT_THAT([&] { read_graph(folder / "edges-rows.npy", 4); }, fails_with("node 4"));
  EXPECT_THAT([&] { read_node_features(folder / "objects.npy"); }, fails_with("Python objects"));
  EXPECT_THAT([&] { read_node_features(folder / "edges-named.npz"); }, fails_with("dst, src", "FILE.npz:NAME"));
  EXPECT_THAT([&] { read_node_features(folder / "edges-named.npz:x"); }, fails_with("no array 'x'"));
}

TEST_F(GraphFiles, AMarkIsDecimalOnlyIfTheTableShowsIt) {
  const auto features = [&](const char* text) {
    return read_node_features(scratch.write("x.csv", text)).values<float>();
  };
  EXPECT_THAT(features("a,b\n1.250,2\n"), ElementsAre(1.25f, 2));
  EXPECT_THAT(features("a;b\n1,250;0,5\n"), ElementsAre(1.25f, 0.5f));
  EXPECT_THAT(features("a;b\n1.250;0.500\n"), ElementsAre(1.25f, 0.5f));
  EXPECT_THAT([&] { features("a,b\n1,2\n\"1,250\",2\n"); }, fails_with("x.csv:3: 1,250 may be thousands"));
  EXPECT_THAT([&] { features("a;b\n1.250;2\n"); }, fails_with("x.csv:2: 1.250 may be thousands"));
  EXPECT_THAT([&] { features("a\tb\n1,250\t2\n0.5\t3\n"); }, fails_with("x.csv:2", "line 3 has a point"));
}

TEST_F(GraphFiles, WhatIsTooLargeIsRefused) {
  EXPECT_THAT([&] { read_graph(scratch.write("e.csv", "0,1\n1" + std::string(max_columns, ',')), 5); },
              fails_with("e.csv:2", "more than 1000000 columns"));
  const auto huge = scratch.write("x.npy", npy_header("<u8", "(1, 1)") + bytes_of<uint64_t>({UINT64_MAX}));
  EXPECT_THAT([&] { read_node_features(huge); }, fails_with("x.npy", "18446744073709551615"));
}

TEST_F(GraphFiles, DamagedFilesAreReadOrRefused) {
  std::minstd_rand random;
  for (const std::string name : {"edges-csc.npz", "edges-coo.npz", "edges-rows.npy"}) {
    const std::string whole(MappedFile(folder / name).bytes());
    EXPECT_THAT([&] { read_graph(scratch.write(name, whole.substr(0, whole.size() - 30)), 5); },
                fails_with(name, "cut short"));
    for (int round = 0; round < 100; ++round) {
      std::string damaged = whole;
      damaged[random() % whole.size()] = static_cast<char>(random());
      try {
        for (const auto& [source, target] : edges_of(read_graph(scratch.write(name, damaged), 5)))
          EXPECT_TRUE(source >= 0 && source < 5);
      } catch (const Error& error) {
        EXPECT_THAT(error.what(), ::testing::HasSubstr(name));
      }
    }
  }
}

TEST_F(GraphFiles, AChangedNumberInAnArchiveIsRefused) {
  std::string bytes(MappedFile(folder / "edges-named.npz").bytes());
  const size_t array = bytes.find(npy_magic);
  bytes.at(array + NpyHeader(bytes.substr(array)).start) ^= 1;
  EXPECT_THAT([&] { read_graph(scratch.write("changed.npz", bytes), 5); }, fails_with("changed.npz", "checksum"));
}

TEST(Checksum, IsTheSameInParallel) {
  EXPECT_EQ(checksum_in_parallel(std::as_bytes(std::span("123456789", 9))), 0xcbf43926);  // The standard's own check.
  std::vector<uint32_t> words(3'000'001);
  std::ranges::generate(words, std::minstd_rand());
  EXPECT_EQ(checksum_in_parallel(std::as_bytes(std::span(words))), checksum_of(std::as_bytes(std::span(words))));
}

TEST_F(GraphFiles, SplitsAreMasksOrLists) {
  const std::string small = "tests/data/graphs/small.npz";
  const std::vector<int32_t> even = read_node_split(small, 60, {"train_mask"});
  EXPECT_EQ(even.size(), 30);
  EXPECT_EQ(even.back(), 58);
  EXPECT_EQ(read_node_split(small + ":val_mask", 60, {"train_mask"}).back(), 59);
  EXPECT_THAT([&] { read_node_split(small, 61, {"train_mask"}); }, fails_with("60 entries"));
  EXPECT_THAT([&] { read_node_split(small + ":y", 60, {}); }, fails_with("twice"));
  EXPECT_THAT(read_node_labels(folder / "edges-named.npz:dst", 4), ElementsAre(1, 3, 1, 4));
}

}  // namespace
}  // namespace weft::testing
