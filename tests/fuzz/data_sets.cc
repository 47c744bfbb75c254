// Records, token streams, arrays and tables of numbers. An input's first line is its file's extension.
#include <algorithm>
#include <cmath>

#include "tests/fuzz/target.h"
#include "tests/support/npy.h"
#include "tests/support/zip.h"
#include "weft/formats/graph_files.h"
#include "weft/formats/npy.h"
#include "weft/formats/token_stream.h"
#include "weft/runtime/require.h"
#include "weft/tasks/training/job_examples.h"

/// A sparse matrix may stand for a huge one, which is then refused as on a small machine.
extern "C" const char* __asan_default_options() {  // NOLINT(bugprone-reserved-identifier)
  return "allocator_may_return_null=1:max_allocation_size_mb=64";
}

namespace weft::fuzzing {
namespace {

namespace fs = std::filesystem;

constexpr int64_t nodes = 5;  // Of tests/data/graphs/files.
/// In an input of the kind "arrays", it stands before each member's name, which ends with its line.
constexpr std::string_view member_mark = "\n####";

std::pair<std::string_view, std::string_view> split_first_line(std::string_view text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  return {line, text.substr(std::min(line.size() + 1, text.size()))};
}

/// A .npz with right checksums, which changing the bytes of one would never give.
std::string archive_of(std::string_view members) {
  std::map<std::string, std::string> entries;
  for (size_t start = members.find(member_mark), end = 0; start != members.npos; start = end) {
    start += member_mark.size();
    end = members.find(member_mark, start);
    const auto [name, content] = split_first_line(members.substr(start, end - start));
    entries[fmt::format("{}.npy", name)] = content;
  }
  return testing::zip_of(entries);
}

std::string members_of(const std::string& archive) {
  std::string members;
  for (const auto& [name, entry] : read_zip(archive))
    members += fmt::format("{}{}\n{}", member_mark, name.substr(0, name.rfind('.')),
                           entry.deflated ? entry.inflate() : std::string(entry.stored));
  return members;
}

/// One reader's refusal leaves the others their turn.
template <class Read>
void attempt(const fs::path& file, const Read& read) {
  try {
    read();
  } catch (const Error& error) {
    expect(std::string_view(error.what()).starts_with(file.native()), "a refusal starts with the file's name");
  }
}

void read_inputs(const fs::path& file) {
  RecordReader reader(file);
  for (int64_t line = 0; const std::optional<Record> record = reader.next();) {
    expect(std::exchange(line, record->line) < record->line, "records come in order, and once");
    expect(record->error.empty() == (record->text || record->image || record->ids || !record->features.empty()),
           "a record has an input or an error");
    for (const auto* text : {&record->text, &record->text_pair, &record->target}) require_utf8(text->value_or(""));
  }
}

void read_examples(const fs::path& file, size_t choice) {
  constexpr int tasks = static_cast<int>(Task::node_classification) + 1;
  TrainingJob job{.training = {.task = static_cast<Task>(choice % tasks)}, .skip_bad_records = true};
  job.regression = job.training.task == Task::classification && choice / tasks % 2;
  RecordExamples examples(job, {file}, {.on_activity = [](std::string_view) {}});
  const std::vector<std::string> labels = examples.found_labels();
  examples.use_labels(labels);
  expect(examples.fits(labels) == (labels.size() > 1), "a head of the data's own labels fits it");
  for (int64_t i = 0; i < examples.size(); ++i)
    attempt(file, [&] {
      const TrainingExample example = examples.at(i).value_or(TrainingExample());
      expect(example.label.value_or(-1) < std::ssize(labels), "a label is one of those that were found");
      expect(std::isfinite(example.score.value_or(0)), "a score is finite");
    });
}

void read_graph_files(const fs::path& file) {
  attempt(file, [&] {
    const Tensor features = read_node_features(file, 1);
    expect(features.shape.rank() == 2 && features.elements() > 0, "features are a matrix");
  });
  attempt(file, [&] {
    const Adjacency graph = read_graph(file, nodes, false, 1), both = read_graph(file, nodes, true, 1);
    expect(graph.nodes() == nodes && both.edges() <= std::min(2 * graph.edges(), nodes * nodes),
           "an undirected graph has each edge at most once in each direction");
  });
  if (!is_array_file(file)) return;
  attempt(file, [&] { expect(read_node_labels(file, nodes, 1).size() == nodes, "each node has a label"); });
  attempt(file, [&] {
    for (const int32_t node : read_node_split(file, nodes, {"train_mask"}, 1))
      expect(node >= 0 && node < nodes, "a split names nodes of the graph");
  });
}

void read_tokens(const fs::path& file, int id_bytes) {
  const TokenStream stream(file, id_bytes);
  const std::vector<int32_t> all = stream.read(0, stream.size());
  const int64_t half = stream.size() / 2;
  expect(std::ranges::equal(stream.read(half, half), std::span(all).subspan(half, half)), "a part is one of the whole");
}

}  // namespace

std::vector<std::string> seeds() {
  std::vector<std::string> all = {
      "txt\n\uFEFFa line\r\n\r\ncafé\r\n",
      "\n{\"text\": \"a\"}\n{\"ids\": [1, 2]}",
      R"(jsonl
{"text": "a", "text_pair": "b", "target": "c", "label": "Good", "negative": ["x"]}
{"tokens": ["New", "York"], "ner_tags": [1, -100], "node": 3, "label": 2.0}
{"features": [[1, 2.5], [NaN, 4]], "score": 0.5, "image": "a.png", "target_ids": [7]})",
      "csv\nA title\n\nid, text, label, ids\n1, \"a, \"\"b\"\"\nc\", +1, \"[1, 2]\"\n2, d, -1,\n",
      "csv\nsentence;score;node;image\r\na;0,5;1.0;a.png\r\nb;1,234;2;b.png\r\n",
      "tsv\ntext\ttags\ttarget\tfeatures\n\"open a\t[1 2]\tb\t[[1]]\n[\"a\"]\tO\tc\t\n",
      "table\n# Nodes: 5\n# FromNodeId\tToNodeId\n0\t1\n4\t3\n",
      "table\nEdges;\n;\nTarget;Source;x\n1;0;0,5\n3;4.0;\"1,250\"\n",
      "table\n,0,1\n1,0,1e3\n0,+2,.5\n",
      "table\nid x label\n0  1.250 a\n1  -2 b\n",
      "bin\n" + std::string(64, '\1'),
      "bin\n" + testing::bytes_of<int32_t>({20240520, 1, 2}) + std::string(1012, '\0') + "abcd"};
  for (const fs::directory_entry& entry : fs::directory_iterator("tests/data/graphs/files")) {
    const std::string kind = entry.path().extension().native().substr(1), content = content_of(entry);
    if (kind == "npy" || kind == "npz") all.push_back(fmt::format("{}\n{}", kind, content));
    if (kind == "npz") all.push_back("arrays\n" + members_of(content));
  }
  for (const std::string type : {"|b1", "<u1", "<i2", "<u4", "<u8", "<f8"})
    all.push_back("npy\n" + testing::npy_header(type, "(5,)") + std::string(nodes * (type[2] - '0'), '\0'));
  return all;
}

void try_input(std::string_view input) {
  std::string_view kind, content;
  std::tie(kind, content) = split_first_line(input);
  const auto written = [&] { return write_file(kind.empty() ? "data" : fmt::format("data.{}", kind), content); };
  if (kind == "arrays") return read_graph_files(write_file("data.npz", archive_of(content)));
  if (kind == "npz" || kind == "table") return read_graph_files(written());
  if (kind == "npy" || kind == "bin") {
    const fs::path file = written();
    for (const int id_bytes : {2, 4}) attempt(file, [&] { read_tokens(file, id_bytes); });
    if (kind == "npy") read_graph_files(file);
  } else if (kind.empty() || kind == "txt" || kind == "jsonl" || kind == "csv" || kind == "tsv") {
    const fs::path file = written();
    attempt(file, [&] { read_inputs(file); });
    attempt(file, [&] { read_examples(file, content.size()); });
  }
}

}  // namespace weft::fuzzing
