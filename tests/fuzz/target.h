// What a fuzz target defines, and what driver.cc offers it.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace weft::fuzzing {

/// Good inputs to start from. Paths are relative to the project's root.
std::vector<std::string> seeds();

/// Parses `input` and uses the result. To throw `Error` is to refuse it; anything else that goes wrong is a finding.
void try_input(std::string_view input);

/// Makes a finding of a property that does not hold.
void expect(bool holds, std::string_view property);

std::string content_of(const std::filesystem::path& file);

/// One input that holds several files, each under its name alone.
std::string pack(const std::vector<std::filesystem::path>& files);

/// One file of such an input. Several may be joined.
std::string pack(std::string_view name, std::string_view content);

/// Writes the files of a packed input into a folder, which holds nothing else and lasts until the next call.
const std::filesystem::path& unpack(std::string_view input);

/// As `unpack`, for one file. Returns its path.
std::filesystem::path write_file(const std::filesystem::path& name, std::string_view content);

}  // namespace weft::fuzzing
